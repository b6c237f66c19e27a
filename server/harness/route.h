/* A harness's route, with every token expanded: all that is needed to provision it, before anything is written. */
#pragma once

#include "harness/tokens.h"

#define HARNESS_HOOK_SCRIPT "conf/hook.sh"            /* as shipped */
#define HARNESS_HOOK_PATH "${HOME}/.tapegate/hook.sh" /* as provisioned */

typedef struct {
    const char *path; /* absolute */
    str_t content;
    unsigned mode;
} harness_file_t;

typedef struct {
    json_t *env;
    LIST(harness_file_t) files;
    str_list_t secrets; /* the values that went into `env` */
} harness_route_t;

/* `model` may be NULL. ERR_USAGE names the key. */
bool harness_route_resolve(arena_t *arena, const harness_t *harness, const secrets_t *secrets, const char *home,
                           const char *model, harness_route_t *route, err_t *err);
