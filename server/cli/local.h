/* A gateway that is private to one command, and the agent that the command runs through it. */
#pragma once

#include "api/api.h"
#include "cli/cli.h"
#include "harness/launch.h"
#include "harness/process.h"
#include "http/server.h"

typedef struct {
    gateway_t *gateway;
    api_t *api;
    http_server_t *server;
    const gateway_setup_t *setup;
} cli_local_t;

/* Listens on a free port of the loopback, and on `unix_path` (may be NULL). Close it also when this fails. */
bool cli_local_open(cli_local_t *local, const config_t *config, const char *unix_path, err_t *err);
void cli_local_close(cli_local_t *local);

/* What starts `command` so that it calls through a grant. Afterwards call harness_launch_clean. */
bool cli_local_prepare(const cli_local_t *local, arena_t *arena, const gateway_granted_t *granted, char *const *command,
                       const char *gateway_url, bool hook, harness_launch_t *launch, err_t *err);

/* "RUN: 3 steps, 1,200 tokens; tape in FOLDER" */
const char *cli_local_summary(const cli_local_t *local, arena_t *arena, const json_t *index);

/* With links resolved; NULL if there is no such folder. */
const char *cli_real_path(arena_t *arena, const char *path);
