/* A hash table from bytes to a pointer. A zeroed map is ready. Keys are not copied: each must outlive its entry. */
#pragma once

#include "base/str.h"

typedef struct {
    str_t key;
    void *value; /* never NULL in a used slot */
    uint64_t hash;
} map_entry_t;

typedef struct {
    map_entry_t *slots;
    size_t count, capacity;
} map_t;

void *map_get(const map_t *map, str_t key);
void map_put(map_t *map, str_t key, void *value);

/* Gives the value that was there, or NULL. */
void *map_remove(map_t *map, str_t key);

/* Each entry in turn, from a cursor of 0, then NULL. The map must not change meanwhile. */
const map_entry_t *map_next(const map_t *map, size_t *cursor);
void map_free(map_t *map);
