/* Members of an index's fields that are stored ahead of the index, so that each costs one short write and not a new
 * index. They are lines of a file beside a tape's folder, each [field, key, value]. tape_read_index lays them over an
 * open index, and whoever next writes the index takes them in and removes the file. A line has its key, so taking it in
 * twice does no harm.
 *
 * `folder` is the tape's. A tape in a fleet's database has rows instead (shared_index.h). */
#pragma once

#include "json/json.h"

#define TAPE_UNINDEXED_FILE "unindexed.v1.jsonl" /* with the format's version */

const char *tape_unindexed_path(arena_t *arena, const char *folder);

/* As {field: {key: value}}, which is empty if there is no file. */
json_t *tape_unindexed_read(arena_t *arena, const char *folder, err_t *err);

/* The key of the field's last line, or an absent one. It parses no line before that one. */
bool tape_unindexed_last_key(arena_t *arena, const char *folder, const char *field, str_t *key, err_t *err);

/* The tape must be held. */
bool tape_unindexed_add(arena_t *arena, const char *folder, const char *field, const char *key, const json_t *value);
