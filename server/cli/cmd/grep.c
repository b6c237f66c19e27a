#include "cli/remote_runs.h"
#include "cli/render.h"
#include "cli/rules.h"
#include "cli/seals.h"
#include "cli/tapes.h"
#include "view/search.h"

#include <stdio.h>

typedef struct {
    cli_t *cli;
    search_query_t query;
    bool found, failed;
} grep_t;

static void print_match(void *context, arena_t *arena, const json_t *match)
{
    grep_t *grep = context;
    render_t render = {.fd = CLI_NO_COLOUR};
    if (grep->cli->json)
        buf_printf(&render.out, "%s\n", json_text(arena, match).ptr);
    else
        render_match(&render, arena, match);
    cli_print(buf_finish(&render.out, arena));
    grep->found = true;
}

/* A tape that cannot be searched is told, and the others still are. */
static void note_failure(grep_t *grep, const char *tape, const char *why)
{
    cli_note("%s was not searched to its end: %s", tape, why);
    grep->failed = true;
}

static void search_one(grep_t *grep, const cli_tape_t *tape)
{
    err_t err;
    arena_t arena = {0};
    /* Also where nothing matches, since a match may be what was taken out. */
    cli_warn_of_seal(&arena, tape, NULL);
    arena_free(&arena);
    if (!search_tape(&grep->query, tape->folder, 0, &err))
        note_failure(grep, tape->folder, err.message);
}

static bool search_all(grep_t *grep, err_t *err)
{
    const char *next = NULL;
    arena_t *arena = grep->cli->arena;
    db_t *db = cli_store(grep->cli, err);
    do {
        store_runs_t runs = {0};
        if (!db ||
            !store_runs_list(db, arena, &(store_runs_page_t){next, .limit = STORE_RUNS_MAX_PAGE}, &runs, &next, err))
            return false;
        for (size_t i = 0; i < runs.count && !ferror(stdout); i++) {
            const char *folder = cli_fetch_tape(grep->cli, arena, runs.items[i].name, err);
            if (!folder)
                return false;
            /* A run that has made no call may have no tape yet. */
            if (runs.items[i].finished_at > 0 || tape_find_folder(arena, folder))
                search_one(grep, &(cli_tape_t){folder, runs.items[i]});
        }
    } while (next);
    return true;
}

/* With no `run`, it searches all that the token may see. */
static bool search_server(grep_t *grep, const char *run, err_t *err)
{
    cli_t *cli = grep->cli;
    arena_t *arena = cli->arena;
    const char *next = NULL, *path = cli_with_query(arena, "/api/search?limit=1000", "pattern", cli->args[0]);
    path = cli_with_query(arena, path, "fixed_strings", cli_flag(cli, "fixed-strings") ? "true" : NULL);
    path = cli_with_query(arena, path, "ignore_case", cli_flag(cli, "ignore-case") ? "true" : NULL);
    path = cli_with_query(arena, path, "run", run);
    do {
        const json_t *page = cli_remote(cli, "GET", cli_with_query(arena, path, "after", next), NULL, err);
        const json_t *matches = json_get(page, "matches"), *failures = json_get(page, "failures");
        if (!page)
            return false;
        cli_warn_of_searched_seals(arena, page);
        for (size_t i = 0; i < json_count(matches); i++)
            print_match(grep, arena, json_at(matches, i));
        for (size_t i = 0; i < json_count(failures); i++)
            note_failure(grep, json_as_cstr(arena, json_get(json_at(failures, i), "run")),
                         json_as_cstr(arena, json_get(json_at(failures, i), "error")));
        next = json_as_cstr(arena, json_get(page, "next"));
    } while (next && !ferror(stdout));
    return true;
}

static bool grep_server(cli_t *cli, err_t *err)
{
    grep_t grep = {.cli = cli};
    bool ok = cli->arg_count > 1 || search_server(&grep, NULL, err);
    for (size_t i = 1; ok && i < cli->arg_count; i++) {
        const char *run = cli_remote_run_name(cli, cli->args[i], err);
        ok = run && search_server(&grep, run, err);
    }
    cli->status = grep.found && !grep.failed ? 0 : CLI_EXIT_FAILED;
    return ok;
}

static bool run_grep(cli_t *cli, err_t *err)
{
    if (cli_flag(cli, "remote"))
        return grep_server(cli, err);
    pattern_t *pattern =
        pattern_compile_search(str_of(cli->args[0]), cli_flag(cli, "fixed-strings"), cli_flag(cli, "ignore-case"), err);
    grep_t grep = {cli, .query = {pattern, .found = print_match, .context = &grep}};
    bool ok =
        pattern && (grep.query.bundle = rules_cli_load(cli, err)) && (cli->arg_count > 1 || search_all(&grep, err));
    archive_tape_t tape;
    for (size_t i = 1; ok && i < cli->arg_count && (ok = cli_find_tape(cli, cli->args[i], &tape, err)); i++)
        search_one(&grep, &tape);
    cli->status = grep.found && !grep.failed ? 0 : CLI_EXIT_FAILED;
    if (ok && !grep.found && cli->arg_count == 1)
        cli_hint_at_remote(cli);
    rules_release(grep.query.bundle);
    pattern_free(pattern);
    return ok;
}

const cli_command_t cli_command_grep = {
    .name = "grep",
    .summary = "Search what was said in runs",
    .usage = "PATTERN [RUN]...",
    .description = "PATTERN is a PCRE2 pattern, tried on each line of what each step added. With no RUN, every run is "
                   "searched, newest first. It exits with 1 if nothing matches. With --json, one match a line.",
    .examples = "tapegate grep 'rm -rf'\ntapegate grep -i 'permission denied' last",
    .flags =
        (const cli_flag_t[]){{.name = "ignore-case", .letter = 'i', .help = "Take upper and lower case as the same."},
                             {.name = "fixed-strings", .letter = 'F', .help = "PATTERN is plain text."},
                             CLI_REMOTE_FLAG,
                             {0}},
    .min_args = 1,
    .max_args = CLI_ANY,
    .json = true,
    .run = run_grep,
};
