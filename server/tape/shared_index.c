#include "tape/shared_index.h"

/* A field is copied before it grows, since a recorder's index shares its fields with the recorder. */
static bool add_members(arena_t *arena, json_t *index, const store_unindexed_list_t *members, err_t *err)
{
    json_t *all = NULL;
    for (size_t i = 0; i < members->count; i++) {
        store_unindexed_t member = members->items[i];
        const json_t *stored = json_get_str(index, member.field);
        json_t *value = json_parse(arena, member.value, err);
        if (!value)
            return err_wrap(err, "a member of the index's `%.*s`", STR_FMT(member.field));
        if (!all || stored != all)
            all = json_set_str(arena, index, member.field,
                               json_is(stored, JSON_OBJECT) ? json_copy_shallow(arena, stored) : json_object(arena));
        json_set(arena, all, arena_printf(arena, "%05zu", (size_t)all->count + 1), value);
    }
    return true;
}

bool tape_shared_read_index(db_t *db, arena_t *arena, const char *run, store_tape_t *tape, err_t *err)
{
    store_unindexed_list_t members;
    if (!store_tape_read_index(db, arena, run, tape, &members, err))
        return false;
    if (members.count == 0 || !tape->index.ptr || tape->seal.ptr)
        return true;
    json_t *index = json_parse(arena, tape->index, err);
    if (!index || !add_members(arena, index, &members, err))
        return false;
    tape->index = json_text(arena, index);
    return true;
}

bool tape_shared_complete_index(db_t *db, arena_t *arena, const char *run, json_t *index, err_t *err)
{
    store_unindexed_list_t members;
    return store_tape_read_index(db, arena, run, &(store_tape_t){0}, &members, err) &&
           add_members(arena, index, &members, err);
}
