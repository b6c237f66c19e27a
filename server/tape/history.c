#include "tape/history.h"

#include "base/mem.h"

#include <stdlib.h>

typedef struct {
    str_t key;
    tape_id_t id;
    bool outer; /* the request's own field, not the body's */
} field_t;

typedef LIST(field_t) fields_t;

/* One allocation, with its names after its fields. */
struct tape_past {
    tape_past_t *older;
    size_t seq, bytes;
    str_t list;
    size_t item_count;
    tape_id_t list_id;
    bool has_midstate;
    tape_midstate_t midstate;
    size_t field_count;
    field_t fields[];
};

static tape_id_t id_of(arena_t *arena, const json_t *value)
{
    const tape_part_t *part = tape_part_of(value);
    return part ? part->id : tape_id_of(json_text(arena, value));
}

static const field_t *find_field(const tape_past_t *past, str_t key, bool outer)
{
    for (size_t i = 0; i < past->field_count; i++) {
        if (past->fields[i].outer == outer && str_eq(past->fields[i].key, key))
            return &past->fields[i];
    }
    return NULL;
}

static size_t unchanged_bytes(const tape_past_t *past, const json_t *body)
{
    size_t bytes = 0;
    for (size_t i = 0; i < past->field_count; i++) {
        const tape_part_t *part = past->fields[i].outer ? NULL : tape_part_of(json_get_str(body, past->fields[i].key));
        bytes += part && tape_id_eq(part->id, past->fields[i].id) ? part->json.text.len : 0;
    }
    return bytes;
}

/* The longest list that this one extends; of equals, the one that shares most else, and then the newest. */
static const tape_past_t *find_base(const tape_history_t *history, size_t seq, const tape_normal_request_t *request)
{
    const json_t *body = json_get(request->request, "body");
    size_t count = json_count(json_get(body, request->delta->list));
    const tape_past_t *best = NULL;
    for (const tape_past_t *past = history->newest; past && seq - past->seq <= request->delta->lookback;
         past = past->older) {
        if (past->item_count > count || (best && past->item_count < best->item_count) ||
            !str_is(past->list, request->delta->list) || !tape_id_eq(past->list_id, request->lists[past->item_count]))
            continue;
        if (!best || past->item_count > best->item_count || unchanged_bytes(past, body) > unchanged_bytes(best, body))
            best = past;
    }
    return best;
}

static json_t *changed_members(arena_t *arena, const tape_past_t *base, const json_t *object, bool outer)
{
    json_t *changed = json_object(arena);
    for (size_t i = 0; i < object->count; i++) {
        json_member_t member = object->members[i];
        const tape_part_t *part = tape_part_of(member.value);
        const field_t *before = find_field(base, member.key, outer);
        if (part && !(before && tape_id_eq(before->id, part->id)))
            json_set_str(arena, changed, member.key, member.value);
    }
    return changed->count > 0 ? changed : NULL;
}

static json_t *delta_from(arena_t *arena, const tape_past_t *base, const json_t *request, const char *usual_list)
{
    const json_t *body = json_get(request, "body"), *items = json_get_str(body, base->list);
    json_t *delta = json_object(arena), *unset = json_array(arena);
    json_t *append = json_set(arena, delta, "append", json_array(arena));
    for (size_t i = base->item_count; i < items->count; i++)
        json_push(arena, append, items->items[i]);
    for (size_t i = 0; i < base->field_count; i++) {
        if (!base->fields[i].outer && !json_get_str(body, base->fields[i].key))
            json_push(arena, unset, json_string(arena, base->fields[i].key));
    }
    json_set(arena, delta, "base", json_int(arena, (int64_t)base->seq));
    json_set(arena, delta, "field", str_is(base->list, usual_list) ? NULL : json_string(arena, base->list));
    json_set(arena, delta, "outer", changed_members(arena, base, request, true));
    json_set(arena, delta, "set", changed_members(arena, base, body, false));
    json_set(arena, delta, "unset", unset->count > 0 ? unset : NULL);
    return delta;
}

tape_stored_request_t tape_history_compress(const tape_history_t *history, arena_t *arena, size_t seq,
                                            const tape_normal_request_t *request)
{
    const char *list = request->delta ? request->delta->list : NULL;
    const tape_past_t *base = list ? find_base(history, seq, request) : NULL;
    tape_stored_request_t stored = {0};
    if (base) {
        stored.delta = delta_from(arena, base, request->request, history->usual_list);
    } else {
        stored.delta = json_object(arena);
        json_set(arena, stored.delta, "full", request->request);
    }
    bool resumes = base && base->has_midstate && tape_delta_keeps_start(stored.delta, list);
    stored.hash = tape_hash_request(request->request, list, resumes ? &base->midstate : NULL, &stored.midstate);
    return stored;
}

static void add_fields(arena_t *arena, fields_t *fields, const json_t *object, str_t except, bool outer)
{
    for (size_t i = 0; json_is(object, JSON_OBJECT) && i < object->count; i++) {
        json_member_t member = object->members[i];
        if (!str_eq(member.key, except))
            LIST_PUSH(arena, fields, (field_t){member.key, id_of(arena, member.value), outer});
    }
}

static bool is_replaced(const json_t *delta, const field_t *field)
{
    const json_t *unset = json_get(delta, "unset");
    for (size_t i = 0; !field->outer && i < json_count(unset); i++) {
        if (str_eq(json_as_str(json_at(unset, i)), field->key))
            return true;
    }
    return json_get_str(json_get(delta, field->outer ? "outer" : "set"), field->key) != NULL;
}

static str_t place_name(char **at, str_t name)
{
    str_t placed = {*at, name.len};
    if (name.len > 0)
        memcpy(*at, name.ptr, name.len);
    *at += name.len;
    return placed;
}

static tape_past_t *new_past(str_t list, const fields_t *fields)
{
    size_t bytes = sizeof(tape_past_t) + fields->count * sizeof(field_t) + list.len;
    for (size_t i = 0; i < fields->count; i++)
        bytes += fields->items[i].key.len;
    tape_past_t *past = mem_zeroed(1, bytes);
    char *names = (char *)&past->fields[fields->count];
    past->bytes = bytes;
    past->list = place_name(&names, list);
    past->field_count = fields->count;
    for (size_t i = 0; i < fields->count; i++) {
        past->fields[i] = fields->items[i];
        past->fields[i].key = place_name(&names, fields->items[i].key);
    }
    return past;
}

static void extend(arena_t *arena, tape_past_t *past, const json_t *items)
{
    for (size_t i = 0; json_is(items, JSON_ARRAY) && i < items->count; i++, past->item_count++)
        past->list_id = tape_id_extend(past->list_id, id_of(arena, items->items[i]));
}

static tape_past_t *past_of_full(arena_t *arena, const json_t *request, const char *list)
{
    const json_t *body = json_get(request, "body"), *items = list ? json_get(body, list) : NULL;
    fields_t fields = {0};
    if (!json_is(items, JSON_ARRAY))
        return NULL;
    add_fields(arena, &fields, request, STR("body"), true);
    add_fields(arena, &fields, body, str_of(list), false);
    tape_past_t *past = new_past(str_of(list), &fields);
    extend(arena, past, items);
    return past;
}

static tape_past_t *past_of_delta(const tape_history_t *history, arena_t *arena, const json_t *delta)
{
    size_t base_seq = (size_t)json_as_int(json_get(delta, "base"), 0);
    const tape_past_t *base = history->newest;
    fields_t fields = {0};
    while (base && base->seq != base_seq)
        base = base->older;
    if (!base)
        return NULL;
    for (size_t i = 0; i < base->field_count; i++) {
        if (!is_replaced(delta, &base->fields[i]))
            LIST_PUSH(arena, &fields, base->fields[i]);
    }
    add_fields(arena, &fields, json_get(delta, "outer"), STR("body"), true);
    add_fields(arena, &fields, json_get(delta, "set"), base->list, false);
    tape_past_t *past = new_past(base->list, &fields);
    past->item_count = base->item_count;
    past->list_id = base->list_id;
    /* Hashing can resume where it could for the base, so a node does not begin anew after each step of another. */
    past->has_midstate = base->has_midstate && tape_delta_keeps_start(delta, arena_cstr(arena, base->list));
    past->midstate = base->midstate;
    extend(arena, past, json_get(delta, "append"));
    return past;
}

static void drop_from(tape_history_t *history, tape_past_t **link)
{
    while (*link) {
        tape_past_t *past = *link;
        *link = past->older;
        history->bytes -= past->bytes;
        free(past);
    }
}

void tape_history_add(tape_history_t *history, arena_t *arena, size_t seq, const json_t *delta, const char *list,
                      const tape_midstate_t *midstate)
{
    const json_t *full = json_get(delta, "full");
    tape_past_t *past = full ? past_of_full(arena, full, list) : past_of_delta(history, arena, delta);
    if (!past)
        return;
    past->seq = seq;
    past->has_midstate |= midstate != NULL;
    if (midstate)
        past->midstate = *midstate;
    past->older = history->newest;
    history->newest = past;
    history->bytes += past->bytes;

    tape_past_t **link = &past->older;
    while (*link && seq - (*link)->seq < history->depth)
        link = &(*link)->older;
    drop_from(history, link);
}

void tape_history_free(tape_history_t *history)
{
    drop_from(history, &history->newest);
}
