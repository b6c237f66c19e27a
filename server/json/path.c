#include "json/path.h"

#define MAX_STEPS 63

/* A path runs as a set of positions, one bit each, so every value is visited once however many `**` it has. */
typedef struct {
    str_t steps[MAX_STEPS];
    size_t count;
    uint64_t any_child, any_depth, done;
} path_t;

static bool read_path(path_t *path, str_t text)
{
    path->count = path->any_child = path->any_depth = 0;
    for (str_t rest = text.len ? text : STR_NONE, step; str_split(&rest, '.', &step); path->count++) {
        if (path->count == MAX_STEPS)
            return false;
        path->steps[path->count] = step;
        path->any_child |= (uint64_t)str_eq(step, STR("*")) << path->count;
        path->any_depth |= (uint64_t)str_eq(step, STR("**")) << path->count;
    }
    path->done = (uint64_t)1 << path->count;
    return true;
}

static uint64_t with_skips(const path_t *path, uint64_t positions)
{
    for (uint64_t before = 0; before != positions; positions |= (positions & path->any_depth) << 1)
        before = positions;
    return positions;
}

static bool step_names(str_t step, const json_t *parent, size_t index)
{
    int64_t number;
    return parent->type == JSON_OBJECT ? str_eq(step, parent->members[index].key)
                                       : str_to_int(step, &number) && number == (int64_t)index;
}

static uint64_t enter_child(const path_t *path, uint64_t positions, const json_t *parent, size_t index)
{
    uint64_t next = (positions & path->any_depth) | (positions & path->any_child) << 1;
    for (uint64_t named = positions & ~(path->any_depth | path->any_child | path->done); named; named &= named - 1)
        if (step_names(path->steps[__builtin_ctzll(named)], parent, index))
            next |= (named & -named) << 1;
    return with_skips(path, next);
}

static json_t *child_at(const json_t *parent, size_t index)
{
    return parent->type == JSON_OBJECT ? parent->members[index].value : parent->items[index];
}

/* Adds every place to `places` or, without it, stops at the first and gives its value. */
static json_t *find(const path_t *path, uint64_t positions, json_place_t place, arena_t *arena, json_places_t *places)
{
    if ((positions & path->done) && !places)
        return place.value;
    if (positions & path->done)
        LIST_PUSH(arena, places, place);
    for (size_t i = 0; (positions & ~path->done) && i < json_count(place.value); i++) {
        uint64_t next = enter_child(path, positions, place.value, i);
        json_t *first =
            next ? find(path, next, (json_place_t){child_at(place.value, i), place.value, i}, arena, places) : NULL;
        if (first)
            return first;
    }
    return NULL;
}

/* Every event of a stream is tried against many paths, and nearly all are plain keys, or end at a missing one. Follows
 * the keys at the start of `path`, and leaves there what remains. */
static json_place_t follow_keys(const json_t *root, str_t *path)
{
    json_place_t place = {.value = (json_t *)root};
    while (path->len > 0 && *path->ptr != '*' && path->ptr[path->len - 1] != '.' && json_is(place.value, JSON_OBJECT)) {
        size_t end = 0, index;
        while (end < path->len && path->ptr[end] != '.')
            end++;
        json_t *object = place.value;
        place = json_find_member(object, (str_t){path->ptr, end}, &index)
                    ? (json_place_t){object->members[index].value, object, index}
                    : (json_place_t){0};
        *path = str_slice(*path, end + 1, path->len);
    }
    return place;
}

void json_path_find(arena_t *arena, const json_t *root, str_t path, json_places_t *places)
{
    path_t steps;
    json_place_t start = follow_keys(root, &path);
    if (start.value && path.len == 0)
        LIST_PUSH(arena, places, start);
    else if (start.value && read_path(&steps, path))
        find(&steps, with_skips(&steps, 1), start, arena, places);
}

void json_paths_find(arena_t *arena, json_t *const *roots, size_t count, const str_list_t *paths, json_places_t *places)
{
    const json_t **candidates = arena_alloc(arena, count * sizeof(json_t *));
    size_t candidate_count = 0;
    str_t shared = STR_NONE;
    for (const str_t *path = paths->items; path < paths->items + paths->count; path++) {
        str_t first = str_slice(*path, 0, str_find(*path, STR(".")));
        if (!shared.ptr || !str_eq(first, shared)) {
            shared = first;
            candidate_count = 0;
            for (size_t i = 0; i < count; i++) {
                if (follow_keys(roots[i], &(str_t){first.ptr, first.len}).value)
                    candidates[candidate_count++] = roots[i];
            }
        }
        for (size_t i = 0; i < candidate_count; i++)
            json_path_find(arena, candidates[i], *path, places);
    }
}

json_t *json_path_get(const json_t *root, str_t path)
{
    path_t steps;
    json_place_t start = follow_keys(root, &path);
    if (!start.value || path.len == 0)
        return start.value;
    return read_path(&steps, path) ? find(&steps, with_skips(&steps, 1), start, NULL, NULL) : NULL;
}

static size_t remove_below(const path_t *path, uint64_t positions, json_t *parent)
{
    size_t count = json_count(parent), removed = 0;
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t next = enter_child(path, positions, parent, i);
        if (next & path->done) {
            removed++;
            continue;
        }
        if (next)
            removed += remove_below(path, next, child_at(parent, i));
        if (parent->type == JSON_OBJECT)
            parent->members[kept++] = parent->members[i];
        else
            parent->items[kept++] = parent->items[i];
    }
    if (count > 0)
        parent->count = kept;
    return removed;
}

size_t json_path_remove(json_t *root, str_t path)
{
    path_t steps;
    return read_path(&steps, path) ? remove_below(&steps, with_skips(&steps, 1), root) : 0;
}

str_t json_pointer_key(buf_t *scratch, str_t token)
{
    if (!str_contains(token, STR("~")))
        return token;
    scratch->len = 0;
    for (size_t i = 0; i < token.len; i++) {
        bool is_escape = token.ptr[i] == '~' && i + 1 < token.len;
        buf_add_char(scratch, (char)(!is_escape ? token.ptr[i] : token.ptr[++i] == '1' ? '/' : '~'));
    }
    return buf_str(scratch);
}

json_t *json_pointer_get(const json_t *root, str_t pointer)
{
    str_t token;
    if (str_split(&pointer, '/', &token) && token.len > 0)
        return NULL;
    json_t *value = (json_t *)root;
    buf_t scratch = {0};
    while (value && str_split(&pointer, '/', &token)) {
        int64_t index;
        if (value->type == JSON_ARRAY)
            value = str_to_int(token, &index) ? json_at(value, (size_t)index) : NULL;
        else
            value = json_get_str(value, json_pointer_key(&scratch, token));
    }
    buf_free(&scratch);
    return value;
}

void json_pointer_add_key(buf_t *pointer, str_t key)
{
    buf_add_char(pointer, '/');
    for (size_t i = 0; i < key.len; i++)
        buf_add(pointer, key.ptr[i] == '~' ? STR("~0") : key.ptr[i] == '/' ? STR("~1") : (str_t){key.ptr + i, 1});
}

void json_pointer_add_index(buf_t *pointer, size_t index)
{
    buf_printf(pointer, "/%zu", index);
}
