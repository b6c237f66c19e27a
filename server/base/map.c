/* Open addressing with linear probing, at most three quarters full. */
#include "base/map.h"

#include "base/mem.h"

static map_entry_t *slot_for(const map_t *map, str_t key, uint64_t hash)
{
    size_t mask = map->capacity - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        map_entry_t *slot = &map->slots[i];
        if (!slot->value || (slot->hash == hash && str_eq(slot->key, key)))
            return slot;
    }
}

static void grow(map_t *map)
{
    map_t old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->slots = mem_zeroed(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *slot_for(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *map_get(const map_t *map, str_t key)
{
    return map->count ? slot_for(map, key, str_hash(key))->value : NULL;
}

void map_put(map_t *map, str_t key, void *value)
{
    if (!value) {
        map_remove(map, key);
        return;
    }
    if (4 * (map->count + 1) > 3 * map->capacity)
        grow(map);
    uint64_t hash = str_hash(key);
    map_entry_t *slot = slot_for(map, key, hash);
    map->count += !slot->value;
    *slot = (map_entry_t){.key = key, .value = value, .hash = hash};
}

void *map_remove(map_t *map, str_t key)
{
    if (map->count == 0)
        return NULL;
    map_entry_t *slot = slot_for(map, key, str_hash(key));
    void *value = slot->value;
    if (!value)
        return NULL;
    /* Later entries of the run move back into the hole, unless that would put them before their own slot. */
    size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map->slots[i].hash) & mask) < ((i - hole) & mask))
            continue;
        map->slots[hole] = map->slots[i];
        hole = i;
    }
    map->slots[hole] = (map_entry_t){0};
    map->count--;
    return value;
}

const map_entry_t *map_next(const map_t *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        const map_entry_t *slot = &map->slots[(*cursor)++];
        if (slot->value)
            return slot;
    }
    return NULL;
}

void map_free(map_t *map)
{
    free(map->slots);
    *map = (map_t){0};
}
