/* The inside of a bundle. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "rules/rules.h"
#include "rules/sandbox.h"

#define BUNDLE_MAX_IDLE 16

/* How any Lua state finds a function: by names, since the order of `pairs` differs from one state to the next. */
typedef struct {
    const source_t *source;
    const char *owner, *key;
    bool in_api;
} function_place_t;

struct rules_bundle {
    atomic_size_t references;
    arena_t arena;
    sources_t sources;
    bool is_as_built; /* its sources are the shipped ones, with nothing changed or added */
    rules_t rules;
    LIST(pattern_t *) patterns;
    LIST(function_place_t) functions; /* a rules_function_t is a place here, from 1 */

    pthread_mutex_t lock;
    sandbox_t *idle[BUNDLE_MAX_IDLE];
    size_t idle_count;
};

/* A Lua state from the bundle's pool. One whose script failed is freed, and not given back. */
sandbox_t *bundle_borrow(rules_bundle_t *bundle, err_t *err);
void bundle_give_back(rules_bundle_t *bundle, sandbox_t *sandbox);

/* rules_call, with budgets that grow with the `bytes` that the function has to go through. */
bool bundle_call_sized(rules_bundle_t *bundle, const rules_head_t *rule, rules_function_t function,
                       const json_t *const *args, size_t count, size_t bytes, arena_t *arena, json_t **result,
                       err_t *err);

/* Scripts see requests before redaction, and an error goes to the log. So it keeps only short or plain words, and
 * those that the rules' own text holds. */
void bundle_mask_message(const sources_t *sources, err_t *err);
