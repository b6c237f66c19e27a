#include "view/diff.h"

#include "base/crypto.h"
#include "base/map.h"
#include "json/path.h"

typedef struct {
    arena_t *arena;
    buf_t pointer;
    diff_changes_t changes;
    size_t limit;
} walk_t;

static void compare(walk_t *walk, const json_t *want, const json_t *got);

static bool is_full(const walk_t *walk)
{
    return walk->changes.count >= walk->limit;
}

static void compare_members(walk_t *walk, const json_t *want, const json_t *got)
{
    size_t length = walk->pointer.len;
    for (size_t x = 0, y = 0; (x < want->count || y < got->count) && !is_full(walk);) {
        int order = x == want->count  ? 1
                    : y == got->count ? -1
                                      : str_compare(want->members[x].key, got->members[y].key);
        json_pointer_add_key(&walk->pointer, order <= 0 ? want->members[x].key : got->members[y].key);
        compare(walk, order <= 0 ? want->members[x].value : NULL, order >= 0 ? got->members[y].value : NULL);
        walk->pointer.len = length;
        x += order <= 0;
        y += order >= 0;
    }
}

static str_list_t digest_items(arena_t *arena, const json_t *array, size_t from)
{
    str_list_t digests = {0};
    buf_t text = {0};
    for (size_t i = from; i < json_count(array); i++) {
        text.len = 0;
        json_write(&text, array->items[i]);
        uint8_t *digest = arena_alloc(arena, SHA256_BYTES);
        sha256_bytes(buf_str(&text), digest);
        LIST_PUSH(arena, &digests, (str_t){(const char *)digest, SHA256_BYTES});
    }
    buf_free(&text);
    return digests;
}

static void compare_items(walk_t *walk, const json_t *want, const json_t *got)
{
    size_t skipped = 0, length = walk->pointer.len;
    while (skipped < want->count && skipped < got->count && json_equal(want->items[skipped], got->items[skipped]))
        skipped++;
    str_list_t want_digests = digest_items(walk->arena, want, skipped);
    str_list_t got_digests = digest_items(walk->arena, got, skipped);
    diff_lines_t lines = diff_lists(walk->arena, &want_digests, &got_digests);
    diff_pairs_t pairs = diff_pair_up(walk->arena, &lines);
    for (size_t i = 0; i < pairs.count && !is_full(walk); i++) {
        diff_pair_t pair = pairs.items[i];
        if (pair.same)
            continue;
        json_pointer_add_index(&walk->pointer, skipped + (pair.want == DIFF_NONE ? pair.got : pair.want));
        compare(walk, pair.want == DIFF_NONE ? NULL : want->items[skipped + pair.want],
                pair.got == DIFF_NONE ? NULL : got->items[skipped + pair.got]);
        walk->pointer.len = length;
    }
}

static void compare(walk_t *walk, const json_t *want, const json_t *got)
{
    if (want == got || is_full(walk))
        return;
    if (json_is(want, JSON_OBJECT) && json_is(got, JSON_OBJECT))
        compare_members(walk, want, got);
    else if (json_is(want, JSON_ARRAY) && json_is(got, JSON_ARRAY))
        compare_items(walk, want, got);
    else if (!want || !got || !json_equal(want, got))
        LIST_PUSH(walk->arena, &walk->changes,
                  (diff_change_t){arena_str(walk->arena, buf_str(&walk->pointer)), want, got});
}

diff_changes_t diff_values(arena_t *arena, const json_t *want, const json_t *got, size_t limit)
{
    walk_t walk = {.arena = arena, .limit = limit};
    compare(&walk, want, got);
    buf_free(&walk.pointer);
    return walk.changes;
}

static str_t kind_of(arena_t *arena, const json_t *item)
{
    return str_of(arena_printf(arena, "%.*s %.*s", STR_FMT(json_as_str(json_get(item, "type"))),
                               STR_FMT(json_as_str(json_get(item, "name")))));
}

/* An item's digest while the other array has a copy of it left, and else its kind. */
static str_list_t keys_by_kind(arena_t *arena, const json_t *array, const str_list_t *ours, const str_list_t *theirs)
{
    str_list_t keys = {0};
    map_t copies = {0};
    for (size_t i = 0; i < theirs->count; i++) {
        size_t *count = map_get(&copies, theirs->items[i]);
        if (!count)
            map_put(&copies, theirs->items[i], count = ARENA_NEW(arena, size_t));
        ++*count;
    }
    for (size_t i = 0; i < ours->count; i++) {
        size_t *count = map_get(&copies, ours->items[i]);
        bool is_shared = count && *count > 0;
        if (is_shared)
            --*count;
        LIST_PUSH(arena, &keys, is_shared ? ours->items[i] : kind_of(arena, array->items[i]));
    }
    map_free(&copies);
    return keys;
}

diff_pairs_t diff_pair_by_kind(arena_t *arena, const json_t *want, const json_t *got)
{
    str_list_t want_digests = digest_items(arena, want, 0), got_digests = digest_items(arena, got, 0);
    str_list_t want_keys = keys_by_kind(arena, want, &want_digests, &got_digests),
               got_keys = keys_by_kind(arena, got, &got_digests, &want_digests);
    diff_lines_t lines = diff_lists(arena, &want_keys, &got_keys);
    diff_pairs_t pairs = {0};
    for (size_t i = 0; i < lines.count; i++) {
        const diff_line_t *line = &lines.items[i];
        diff_pair_t pair = {line->op == DIFF_ADDED ? DIFF_NONE : line->want_at,
                            line->op == DIFF_REMOVED ? DIFF_NONE : line->got_at, false};
        pair.same = line->op == DIFF_SAME && json_equal(json_at(want, pair.want), json_at(got, pair.got));
        LIST_PUSH(arena, &pairs, pair);
    }
    return pairs;
}

static str_t indented(arena_t *arena, const json_t *value)
{
    if (!value)
        return STR_NONE;
    buf_t text = {0};
    json_write_pretty(&text, value);
    return str_trim(buf_finish(&text, arena));
}

diff_lines_t diff_change_lines(arena_t *arena, const diff_change_t *change)
{
    if (json_is(change->want, JSON_STRING) && json_is(change->got, JSON_STRING))
        return diff_texts(arena, change->want->text, change->got->text);
    return diff_texts(arena, indented(arena, change->want), indented(arena, change->got));
}
