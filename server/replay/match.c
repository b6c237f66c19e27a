/* Whether two requests are the same, but for how their values happened to be numbered. */
#include "replay/internal.h"

void remember(replay_t *replay, map_t *map, str_t key, str_t value)
{
    str_t *kept = map_get(map, key);
    if (!kept) {
        kept = ARENA_NEW(&replay->arena, str_t);
        map_put(map, arena_str(&replay->arena, key), kept);
    }
    if (!kept->ptr || !str_eq(*kept, value))
        *kept = arena_str(&replay->arena, value);
}

static bool is_unmatched(str_t placeholder)
{
    int64_t number;
    return str_to_int(str_slice(placeholder, str_find(placeholder, STR(":")) + 1, placeholder.len - 1), &number) &&
           number > UNMATCHED_NUMBERS;
}

static void note_new_values(replay_t *replay)
{
    const scrub_t *scrub = tape_normalizer_scrub(replay->normalizer);
    for (; replay->bindings_seen < scrub_binding_count(scrub); replay->bindings_seen++) {
        const scrub_binding_t *binding = scrub_binding_at(scrub, replay->bindings_seen);
        if (binding->value.ptr && is_unmatched(binding->placeholder))
            remember(replay, &replay->unmatched_values, binding->placeholder, binding->value);
    }
}

/* `trial` holds the pairs that this comparison has assumed so far. */
static bool numbers_agree(replay_t *replay, const form_t *want, const form_t *got, map_t *trial)
{
    if (want->numbered.count != got->numbered.count)
        return false;
    for (size_t i = 0; i < got->numbered.count; i++) {
        str_t *wanted = &want->numbered.items[i], ours = got->numbered.items[i];
        if (str_eq(*wanted, ours))
            continue;
        const str_t *known = map_get(&replay->matched, ours);
        known = known ? known : map_get(trial, ours);
        if (known ? !str_eq(*known, *wanted) : !is_unmatched(ours))
            return false;
        if (!known)
            map_put(trial, ours, wanted);
    }
    return true;
}

bool pieces_alike(const piece_t *a, const piece_t *b, form_kind_t kind)
{
    return tape_id_eq(a->loose->forms[kind].id, b->loose->forms[kind].id) && str_eq(a->key, b->key);
}

static bool all_match(replay_t *replay, const pieces_t *want, const pieces_t *got, form_kind_t kind, map_t *trial)
{
    if (want->count != got->count)
        return false;
    for (size_t i = 0; i < got->count; i++) {
        const piece_t *wanted = &want->items[i], *ours = &got->items[i];
        form_kind_t closest = pieces_alike(wanted, ours, FORM_WHOLE) ? FORM_WHOLE : kind;
        if (!pieces_alike(wanted, ours, closest) ||
            !numbers_agree(replay, &wanted->loose->forms[closest], &ours->loose->forms[closest], trial))
            return false;
    }
    return true;
}

bool sides_match(attempt_t *attempt, const side_t *want, form_kind_t kind, bool adopt)
{
    replay_t *replay = attempt->replay;
    map_t trial = {0};
    bool same = all_match(replay, &want->items, &attempt->got.items, kind, &trial) &&
                all_match(replay, &want->fields, &attempt->got.fields, kind, &trial);
    size_t cursor = 0;
    note_new_values(replay);
    for (const map_entry_t *pair; same && adopt && (pair = map_next(&trial, &cursor));) {
        const str_t *wanted = pair->value, *value = map_get(&replay->unmatched_values, pair->key);
        remember(replay, &replay->matched, pair->key, *wanted);
        if (value)
            remember(replay, &replay->values, *wanted, *value);
    }
    map_free(&trial);
    return same;
}

size_t items_in_common(const side_t *a, const side_t *b, form_kind_t kind)
{
    size_t count = 0;
    while (count < a->items.count && count < b->items.count &&
           pieces_alike(&a->items.items[count], &b->items.items[count], kind))
        count++;
    return count;
}
