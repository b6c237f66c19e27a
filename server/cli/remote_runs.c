#include "cli/remote_runs.h"

#include "base/fs.h"
#include "cli/tapes.h"
#include "store/data_folder.h"

#define PAGE 200

const char *cli_with_query(arena_t *arena, const char *path, const char *name, const char *value)
{
    return value
               ? arena_printf(arena, "%s%c%s=%s", path, strchr(path, '?') ? '&' : '?', name, cli_escaped(arena, value))
               : path;
}

/* `*next` is NULL for the first page, and again after the last. */
static const json_t *next_runs(cli_t *cli, const char *path, size_t limit, const char **next, err_t *err)
{
    arena_t *arena = cli->arena;
    path =
        cli_with_query(arena, cli_with_query(arena, path, "after", *next), "limit", arena_printf(arena, "%zu", limit));
    const json_t *page = cli_remote(cli, "GET", path, NULL, err), *runs = json_get(page, "runs");
    *next = json_as_cstr(arena, json_get(page, "next"));
    if (page && !runs)
        err_format(err, ERR_FAILED, "the server's answer is no list of runs (see TAPEGATE_ADMIN_URL)");
    return runs;
}

json_t *cli_remote_runs(cli_t *cli, const char *path, size_t limit, bool *more, err_t *err)
{
    json_t *all = json_array(cli->arena);
    const char *next = NULL;
    do {
        size_t left = limit - all->count;
        const json_t *runs = next_runs(cli, path, left < STORE_RUNS_MAX_PAGE ? left : STORE_RUNS_MAX_PAGE, &next, err);
        if (!runs)
            return NULL;
        for (size_t i = 0; i < json_count(runs); i++)
            json_push(cli->arena, all, json_at(runs, i));
    } while (next && all->count < limit);
    if (more)
        *more = next != NULL;
    return all;
}

static const char *find_last(cli_t *cli, err_t *err)
{
    const char *next = NULL;
    do {
        const json_t *runs = next_runs(cli, "/api/runs", PAGE, &next, err);
        if (!runs)
            return NULL;
        for (size_t i = 0; i < json_count(runs); i++) {
            const json_t *run = json_at(runs, i);
            if (json_as_int(json_get(run, "steps"), 0) > 0 || json_as_int(json_get(run, "gaps"), 0) > 0)
                return json_as_cstr(cli->arena, json_get(run, "run"));
        }
    } while (next);
    err_format(err, ERR_NOT_FOUND, "the server has recorded nothing that this token may see");
    return NULL;
}

static const char *find_by_prefix(cli_t *cli, const char *prefix, err_t *err)
{
    const char *path = cli_with_query(cli->arena, "/api/runs", "search", prefix), *next = NULL, *found = NULL;
    do {
        const json_t *runs = next_runs(cli, path, PAGE, &next, err);
        if (!runs)
            return NULL;
        for (size_t i = 0; i < json_count(runs); i++) {
            const char *name = json_as_cstr(cli->arena, json_get(json_at(runs, i), "run"));
            if (!str_starts(str_of(name), str_of(prefix)))
                continue;
            if (found) {
                err_format(err, ERR_USAGE, "several runs start with %s, such as %s and %s; type more of the name",
                           prefix, found, name);
                return NULL;
            }
            found = name;
        }
    } while (next);
    if (!found)
        err_format(err, ERR_NOT_FOUND, "no run is called %s; `tapegate ls --remote` lists them", prefix);
    return found;
}

const char *cli_remote_run_name(cli_t *cli, const char *run, err_t *err)
{
    if (str_eq_nocase(str_of(run), STR("last")))
        return find_last(cli, err);
    if (!fs_name_is_safe(str_of(run))) {
        err_format(err, ERR_USAGE, "with --remote, RUN is a run's name, a unique prefix or `last`, and not a path");
        return NULL;
    }
    if (cli_remote(cli, "GET", arena_printf(cli->arena, "/api/runs/%s", run), NULL, err))
        return run;
    return err->kind == ERR_NOT_FOUND ? find_by_prefix(cli, run, err) : NULL;
}

void cli_hint_at_remote(cli_t *cli)
{
    const char *data = config_text(cli->config, "data");
    const cli_flag_t *flag = cli->command->flags;
    while (flag && flag->name && strcmp(flag->name, "remote") != 0)
        flag++;
    if (!flag || !flag->name || cli_flag(cli, "remote") || config_text(cli->config, "database.url"))
        return;
    store_runs_t runs = {0};
    err_t err;
    if (data_folder_lacks_database(data) ||
        (cli_store(cli, &err) &&
         store_runs_list(cli->db, cli->arena, &(store_runs_page_t){.limit = 1}, &runs, &(const char *){0}, &err) &&
         runs.count == 0))
        cli_note("this read the data folder %s, which has no runs. To read the server at %s, add --remote", data,
                 config_text(cli->config, "admin_url"));
}
