/* What the `rules` commands share. */
#pragma once

#include "cli/cli.h"
#include "scrub/scrub.h"

rules_bundle_t *rules_cli_load(const cli_t *cli, err_t *err);

/* The operator's own folder: the site, else a tree that a setting names. NULL if there is neither. */
const char *rules_cli_own_folder(const cli_t *cli);

/* {name, type, file, line, site, priority, description, declared} for each, in the order in which they apply. */
json_t *rules_cli_describe_all(arena_t *arena, const rules_bundle_t *bundle);

bool rules_cli_try(cli_t *cli, err_t *err);
bool rules_cli_new(cli_t *cli, err_t *err);
bool rules_cli_test(cli_t *cli, err_t *err);

/* Texts of one imagined run, put through the rules as a recording would. */
typedef struct {
    rules_bundle_t *bundle;
    scrub_redactor_t *redactor;
    scrub_t *scrub;
    const char *api, *harness;
    bool is_tool_output; /* for the looseners that forgive nothing else */
} trial_t;

/* `run` is {api?, harness?, cwd?, home?, tool_output?}. Close it also when this fails. */
bool trial_open(trial_t *trial, arena_t *arena, rules_bundle_t *bundle, const json_t *run, const str_list_t *secrets,
                err_t *err);
void trial_close(trial_t *trial);

/* Gives {text, loosened, matches}: as it is stored, and as a replay compares it. A match is {rule, type, file, line,
 * start, end, text, replacement}; a secret has no `text`, a stored one no `rule`, and a loosener only `text` of the
 * rest. */
json_t *trial_text(trial_t *trial, arena_t *arena, str_t text, scrub_mode_t mode, err_t *err);

/* Gives {body, matches}. */
json_t *trial_loosen_body(const trial_t *trial, arena_t *arena, const json_t *body, err_t *err);
