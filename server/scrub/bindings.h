/* A run's numbered placeholders, and the values that they stand for. */
#pragma once

#include "base/map.h"
#include "scrub/scrub.h"

/* Zeroed, with `rules` set, it is ready. */
typedef struct {
    const rules_t *rules;
    arena_t arena;
    LIST(scrub_binding_t) list;
    map_t kinds;  /* kind -> its numbers and values */
    map_t newest; /* placeholder -> its newest value */
} bindings_t;

bool bindings_has_kind(const bindings_t *bindings, str_t kind);

/* The placeholder of a value that has one; else absent. */
str_t bindings_find(bindings_t *bindings, str_t kind, str_t value);

/* Gives a value that has none the next number of its kind. */
str_t bindings_add(bindings_t *bindings, str_t kind, str_t value);

/* As scrub_bind. */
void bindings_bind(bindings_t *bindings, str_t placeholder, str_t value, str_t fingerprint);
str_t bindings_value_of(const bindings_t *bindings, str_t placeholder);
size_t bindings_bytes(const bindings_t *bindings);
void bindings_free(bindings_t *bindings);
