/* Runs a Lua program that is trusted, such as the runner of specs, with all of Lua and no budget. Never a rule. */
#pragma once

#include "json/json.h"

/* A function that the program may call. `args` is an array, with null for nil; a failure is raised as a Lua error. */
typedef struct {
    const char *name;
    bool (*call)(void *context, arena_t *arena, const json_t *args, json_t **result, err_t *err);
} rules_export_t;

typedef struct {
    const char *path;
    const json_t *argument;        /* the program's `...`, as plain tables */
    const rules_export_t *exports; /* the module "tapegate.engine", which also has `null` and `array`; ended by {0} */
    void *context;
} rules_program_t;

/* `*status` gets the integer that the program returns. */
bool rules_run_program(const rules_program_t *program, int *status, err_t *err);
