#include "cli/local.h"

#include "cli/tapes.h"
#include "tape/reader.h"
#include "tape/wire.h"

#include <limits.h>
#include <stdlib.h>

bool cli_local_open(cli_local_t *local, const config_t *config, const char *unix_path, err_t *err)
{
    *local = (cli_local_t){.gateway = gateway_open(config, err)};
    if (!local->gateway)
        return false;
    local->setup = gateway_setup(local->gateway);
    local->api = api_open(local->gateway, err);
    http_options_t options = {.config = config,
                              .gateway = local->gateway,
                              .api = local->api,
                              .listen = "127.0.0.1:0",
                              .unix_path = unix_path,
                              .plain = true};
    local->server = local->api ? http_server_start(&options, err) : NULL;
    return local->server != NULL;
}

void cli_local_close(cli_local_t *local)
{
    if (local->server)
        http_server_stop(local->server, 0);
    if (local->api)
        api_close(local->api);
    gateway_setup_release(local->setup);
    if (local->gateway)
        gateway_close(local->gateway);
    *local = (cli_local_t){0};
}

bool cli_local_prepare(const cli_local_t *local, arena_t *arena, const gateway_granted_t *granted, char *const *command,
                       const char *gateway_url, bool hook, harness_launch_t *launch, err_t *err)
{
    const gateway_setup_t *setup = local->setup;
    const store_grant_t *grant = &granted->grant;
    harness_launch_request_t request = {
        .registry = setup->registry,
        .harness = grant->harness ? harness_find(setup->registry, str_of(grant->harness), err) : NULL,
        .provider = rules_find_provider(setup->bundle, str_of(grant->provider)),
        .command = command,
        .gateway_url = gateway_url,
        .token = granted->token,
        .secrets = setup->secrets,
        .hidden = setup->key_names,
        .hook = hook,
    };
    if (!harness_launch_prepare(arena, &request, launch, err))
        return false;
    if (launch->warning)
        cli_note("%s", launch->warning);
    return true;
}

const char *cli_local_summary(const cli_local_t *local, arena_t *arena, const json_t *index)
{
    const char *run = json_as_cstr(arena, json_get(index, "run"));
    tape_tokens_t tokens = tape_tokens_read(json_get(index, "tokens"));
    size_t gaps = tape_count_gaps(index);
    return arena_printf(arena, "%s: %s%s, %s; tape in %s", run,
                        cli_plural(arena, json_as_int(json_get(index, "entries"), 0), "step"),
                        gaps > 0 ? arena_printf(arena, " and %s", cli_plural(arena, (int64_t)gaps, "gap")) : "",
                        cli_plural(arena, tokens.input + tokens.output, "token"),
                        store_run_folder(arena, config_text(gateway_config(local->gateway), "data"), run));
}

const char *cli_real_path(arena_t *arena, const char *path)
{
    char resolved[PATH_MAX];
    return path && realpath(path, resolved) ? arena_cstr(arena, str_of(resolved)) : NULL;
}
