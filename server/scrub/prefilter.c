#include "scrub/prefilter.h"

#include <ctype.h>

/* The share of a text's pairs, in millionths, past which a pattern is quicker run by itself. */
#define MAX_PAIR_FREQUENCY 50000

struct prefilter_entry {
    size_t target, length;
    size_t offset; /* of the pair */
    byteset_t sets[];
};

/* Roughly, in thousandths of prose and source code. A poor guess costs time, never a match. */
static size_t byte_frequency(int byte)
{
    if (byte == ' ')
        return 150;
    if (islower(byte))
        return strchr("etaoinsr", byte) ? 55 : strchr("jkqvwxyz", byte) ? 6 : 20;
    if (byte && strchr("\n.,\"()_", byte))
        return 10;
    return byte < 0x80 && isgraph(byte) ? 3 : 1;
}

static uint8_t frequencies[256];

__attribute__((constructor)) static void list_frequencies(void)
{
    for (int byte = 0; byte < 256; byte++)
        frequencies[byte] = (uint8_t)byte_frequency(byte);
}

static size_t set_frequency(const byteset_t *set)
{
    size_t sum = 0;
    for (int word = 0; word < 4; word++)
        for (uint64_t bits = set->bits[word]; bits; bits &= bits - 1)
            sum += frequencies[word * 64 + __builtin_ctzll(bits)];
    return sum;
}

static size_t rarest_pair(const lead_t *lead)
{
    size_t best = STR_NOT_FOUND, least = MAX_PAIR_FREQUENCY, previous = 0;
    for (size_t i = 0; i < lead->length; i++) {
        size_t frequency = set_frequency(lead->sets[i]);
        if (i > 0 && previous * frequency < least) {
            least = previous * frequency;
            best = i - 1;
        }
        previous = frequency;
    }
    return best;
}

static uint16_t pair_at(const void *bytes)
{
    uint16_t pair;
    memcpy(&pair, bytes, sizeof(pair));
    return pair;
}

static prefilter_bucket_t *bucket_of(const prefilter_t *filter, uint16_t pair)
{
    return &filter->buckets[(uint32_t)(pair * 0x9e3779b1U) >> filter->bucket_shift];
}

/* A bit for each member, by its remainder; `width` is 8 or 32. */
static uint32_t folded(const byteset_t *set, unsigned width)
{
    uint64_t bits = set->bits[0] | set->bits[1] | set->bits[2] | set->bits[3];
    for (unsigned half = 32; half >= width; half /= 2)
        bits = (bits | bits >> half) & ((UINT64_C(1) << half) - 1);
    return (uint32_t)bits;
}

/* Outside the pair, if the lead is longer than that. */
static size_t rarest_place(const prefilter_entry_t *entry)
{
    size_t best = entry->offset, least = SIZE_MAX;
    for (size_t i = 0; i < entry->length; i++) {
        size_t frequency = set_frequency(&entry->sets[i]);
        if (i != entry->offset && i != entry->offset + 1 && frequency < least) {
            least = frequency;
            best = i;
        }
    }
    return best;
}

static size_t list_members(const byteset_t *set, uint8_t *members)
{
    size_t count = 0;
    for (int word = 0; word < 4; word++)
        for (uint64_t bits = set->bits[word]; bits; bits &= bits - 1)
            members[count++] = (uint8_t)(word * 64 + __builtin_ctzll(bits));
    return count;
}

static void add_lead(prefilter_t *filter, arena_t *arena, const lead_t *lead, size_t target)
{
    prefilter_entry_t *entry = arena_alloc(arena, sizeof(*entry) + lead->length * sizeof(byteset_t));
    *entry = (prefilter_entry_t){.target = target, .length = lead->length, .offset = rarest_pair(lead)};
    for (size_t i = 0; i < lead->length; i++)
        entry->sets[i] = *lead->sets[i];
    const byteset_t *pair = &entry->sets[entry->offset];
    uint8_t firsts[256], seconds[256];
    size_t first_count = list_members(&pair[0], firsts), second_count = list_members(&pair[1], seconds);
    size_t probe = rarest_place(entry);
    prefilter_item_t item = {entry, 0, (int16_t)((int)probe - (int)entry->offset), folded(&entry->sets[probe], 32)};
    uint8_t followers = entry->offset + 2 < entry->length ? (uint8_t)folded(&pair[2], 8) : UINT8_MAX;
    for (size_t i = 0; i < first_count; i++) {
        for (size_t j = 0; j < second_count; j++) {
            item.pair = pair_at((uint8_t[]){firsts[i], seconds[j]});
            prefilter_bucket_t *bucket = bucket_of(filter, item.pair);
            filter->pairs[item.pair & filter->mask] |= followers;
            LIST_PUSH(arena, bucket, item);
        }
    }
}

/* Whether another lead is the start of the one at `index`, and so offers all of its places. Of equals, the first stays.
 */
static bool is_covered(const leads_t *leads, size_t index)
{
    const lead_t *lead = &leads->items[index];
    for (size_t i = 0; i < leads->count; i++) {
        const lead_t *other = &leads->items[i];
        if ((other->length < lead->length || (other->length == lead->length && i < index)) &&
            memcmp(other->sets, lead->sets, other->length * sizeof(const byteset_t *)) == 0)
            return true;
    }
    return false;
}

void prefilter_init(prefilter_t *filter, arena_t *arena, bool small)
{
    filter->mask = small ? 0xfff : 0xffff;
    filter->bucket_shift = small ? 27 : 23;
    filter->pairs = ARENA_ARRAY(arena, uint8_t, filter->mask + 1);
    filter->buckets = ARENA_ARRAY(arena, prefilter_bucket_t, (size_t)1 << (32 - filter->bucket_shift));
}

bool prefilter_add(prefilter_t *filter, arena_t *arena, const leads_t *leads, size_t target)
{
    for (size_t i = 0; i < leads->count; i++)
        if (rarest_pair(&leads->items[i]) == STR_NOT_FOUND)
            return false;
    for (size_t i = 0; i < leads->count; i++)
        if (!is_covered(leads, i))
            add_lead(filter, arena, &leads->items[i], target);
    return true;
}

static bool entry_is_at(const prefilter_entry_t *entry, str_t text, size_t pair)
{
    if (pair < entry->offset || text.len - (pair - entry->offset) < entry->length)
        return false;
    const char *start = text.ptr + (pair - entry->offset);
    for (size_t i = 0; i < entry->length; i++)
        if (!byteset_has(&entry->sets[i], (uint8_t)start[i]))
            return false;
    return true;
}

static unsigned may_be_at(const uint8_t *pairs, unsigned mask, const char *at)
{
    return (unsigned)pairs[pair_at(at) & mask] >> (at[2] & 7);
}

/* The last pair of a text is always given, since no byte follows it. */
static size_t next_pair(const prefilter_t *filter, str_t text, size_t at)
{
    const uint8_t *pairs = filter->pairs;
    const unsigned mask = filter->mask;
    for (; at + 5 < text.len; at += 4) {
        const char *p = text.ptr + at;
        unsigned first = may_be_at(pairs, mask, p), second = may_be_at(pairs, mask, p + 1);
        unsigned third = may_be_at(pairs, mask, p + 2), fourth = may_be_at(pairs, mask, p + 3);
        if ((first | second | third | fourth) & 1)
            return at + (size_t)__builtin_ctz((first & 1) | (second & 1) << 1 | (third & 1) << 2 | 8);
    }
    while (at + 2 < text.len && !(may_be_at(pairs, mask, text.ptr + at) & 1))
        at++;
    return at;
}

void prefilter_scan(const prefilter_t *filter, str_t text, prefilter_visit_t *visit, void *context)
{
    for (size_t at = 0; (at = next_pair(filter, text, at)) + 1 < text.len; at++) {
        uint16_t pair = pair_at(text.ptr + at);
        const prefilter_bucket_t *bucket = bucket_of(filter, pair);
        for (size_t i = 0; filter->pairs[pair & filter->mask] && i < bucket->count; i++) {
            const prefilter_item_t *item = &bucket->items[i];
            size_t probe = at + (size_t)item->probe;
            if (item->pair == pair && probe < text.len && (item->probe_bits >> (text.ptr[probe] & 31) & 1) &&
                entry_is_at(item->entry, text, at))
                visit(context, item->entry->target, at - item->entry->offset);
        }
    }
}
