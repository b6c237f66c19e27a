/* Naming places in a value.
 *
 * A path, which rules write, may name many: keys or array indexes (from 0) joined by dots, where `*` is any one child
 * and `**` is any depth, none included. It has at most 63 steps. A pointer (RFC 6901), which tapes store, names exactly
 * one. */
#pragma once

#include "json/json.h"

typedef struct {
    json_t *value;
    json_t *parent; /* NULL for the root */
    size_t index;   /* among the parent's items or members */
} json_place_t;

typedef LIST(json_place_t) json_places_t;

/* Appends every place that `path` names, in document order. */
void json_path_find(arena_t *arena, const json_t *root, str_t path, json_places_t *places);

/* The same for many roots and paths, path by path. Paths that start alike cost least side by side. */
void json_paths_find(arena_t *arena, json_t *const *roots, size_t count, const str_list_t *paths,
                     json_places_t *places);

/* The first value that `path` names, or NULL. */
json_t *json_path_get(const json_t *root, str_t path);

/* Removes everything that `path` names, and gives how many. */
size_t json_path_remove(json_t *root, str_t path);

json_t *json_pointer_get(const json_t *root, str_t pointer);
str_t json_pointer_key(buf_t *scratch, str_t token); /* what one step of a pointer spells */
void json_pointer_add_key(buf_t *pointer, str_t key);
void json_pointer_add_index(buf_t *pointer, size_t index);
