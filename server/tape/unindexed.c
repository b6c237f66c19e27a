#include "tape/unindexed.h"

#include "base/fault.h"
#include "base/fs.h"
#include "tape/reader.h"

const char *tape_unindexed_path(arena_t *arena, const char *folder)
{
    return fs_join(arena, folder, "../" TAPE_UNINDEXED_FILE);
}

static bool read_text(arena_t *arena, const char *folder, str_t *text, err_t *err)
{
    if (fs_read(arena, tape_unindexed_path(arena, folder), TAPE_MAX_FILE_BYTES, text, err))
        return true;
    *text = STR_NONE;
    return err->kind == ERR_NOT_FOUND;
}

/* NULL for a line that a dying process left unfinished. Its writer was never told that it was stored. */
static const json_t *parse_line(arena_t *arena, str_t text)
{
    const json_t *line = text.len > 0 ? json_parse(arena, text, &(err_t){0}) : NULL;
    return json_is(json_at(line, 0), JSON_STRING) && json_is(json_at(line, 1), JSON_STRING) && json_at(line, 2) ? line
                                                                                                                : NULL;
}

json_t *tape_unindexed_read(arena_t *arena, const char *folder, err_t *err)
{
    str_t rest, text;
    if (!read_text(arena, folder, &rest, err))
        return NULL;
    json_t *fields = json_object(arena);
    while (str_split(&rest, '\n', &text)) {
        const json_t *line = parse_line(arena, text);
        if (!line)
            continue;
        json_t *members = json_get_str(fields, line->items[0]->text);
        members = members ? members : json_set_str(arena, fields, line->items[0]->text, json_object(arena));
        json_set_str(arena, members, line->items[1]->text, line->items[2]);
    }
    return fields;
}

bool tape_unindexed_last_key(arena_t *arena, const char *folder, const char *field, str_t *key, err_t *err)
{
    str_t text;
    *key = STR_NONE;
    if (!read_text(arena, folder, &text, err))
        return false;
    for (const char *feed; !key->ptr && text.len > 0 && (feed = memrchr(text.ptr, '\n', text.len));) {
        size_t at = (size_t)(feed - text.ptr);
        const json_t *line = parse_line(arena, str_slice(text, at + 1, text.len));
        if (line && str_is(line->items[0]->text, field))
            *key = line->items[1]->text;
        text.len = at;
    }
    return true;
}

/* A line starts with its line end, which parts it from one that was left unfinished. */
bool tape_unindexed_add(arena_t *arena, const char *folder, const char *field, const char *key, const json_t *value)
{
    json_t *member = json_array(arena);
    json_push(arena, member, json_cstr(arena, field));
    json_push(arena, member, json_cstr(arena, key));
    json_push(arena, member, (json_t *)value);
    const char *line = arena_printf(arena, "\n%s", json_text(arena, member).ptr);
    return !fault_point("fs.write") && fs_append(tape_unindexed_path(arena, folder), str_of(line), &(err_t){0});
}
