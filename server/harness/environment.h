/* The environment of a program that we start, as a JSON object of strings while it is put together. */
#pragma once

#include "harness/registry.h"

/* Shorter secrets are too likely to be part of a value by chance. */
#define HARNESS_SHORTEST_SECRET 8

/* Ours, less the registry's provider variables, those in `names`, and any that holds one of `values`. */
json_t *harness_env_without(arena_t *arena, const harness_registry_t *registry, const str_list_t *names,
                            const str_list_t *values);

/* NAME=VALUE texts, ended by NULL. */
char **harness_env_list(arena_t *arena, const json_t *env);
