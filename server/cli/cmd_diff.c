#include "cli/render.h"
#include "cli/rules.h"
#include "cli/tapes.h"
#include "tape/conversation.h"

#include <unistd.h>

#define MAX_CHANGES 10
#define CONTEXT_LINES 3

typedef struct {
    const char *name;
    conversation_t *conversation;
    tape_step_t step;
    bool ended;
} side_t;

static bool advance(side_t *side, arena_t *arena, err_t *err)
{
    tape_read_t read = conversation_next(side->conversation, arena, &side->step, err);
    side->ended = read == TAPE_READ_END;
    return read != TAPE_READ_BROKEN || err_wrap(err, "%s is broken", side->name);
}

/* What was said, and not how it was cut into events or what it cost. */
static json_t *answer_of(const side_t *side, arena_t *arena)
{
    const json_t *view = conversation_view(side->conversation, arena, &side->step, CONVERSATION_NEW);
    json_t *answer = json_object(arena);
    json_set(arena, answer, "status", json_get(view, "status"));
    json_set(arena, answer, "truncated", json_get(view, "truncated"));
    json_set(arena, answer, "parts", json_get(json_get(view, "answer"), "parts"));
    return answer;
}

static bool same_hash(const side_t sides[2], const char *name)
{
    return str_eq(json_as_str(json_get(sides[0].step.entry, name)), json_as_str(json_get(sides[1].step.entry, name)));
}

static json_t *difference(arena_t *arena, size_t seq, const char *where, diff_changes_t changes)
{
    json_t *report = json_object(arena), *list = json_set(arena, report, "changes", json_array(arena));
    json_set(arena, report, "step", json_int(arena, (int64_t)seq));
    json_set(arena, report, "in", json_cstr(arena, where));
    for (size_t i = 0; i < changes.count; i++) {
        json_t *change = json_push(arena, list, json_object(arena));
        diff_lines_t lines = diff_change_lines(arena, &changes.items[i]);
        json_set(arena, change, "pointer", json_string_ref(arena, changes.items[i].pointer));
        json_set(arena, change, "hunks", diff_hunks_json(arena, &lines, CONTEXT_LINES));
    }
    return report;
}

/* NULL if the steps are the same. */
static json_t *compare_step(const side_t sides[2], arena_t *arena, size_t seq)
{
    diff_changes_t changes = {0};
    if (sides[0].ended || sides[1].ended)
        return difference(arena, seq, "length", changes);
    if (!same_hash(sides, "req_hash"))
        return difference(arena, seq, "request",
                          diff_values(arena, sides[0].step.request, sides[1].step.request, MAX_CHANGES));
    if (!same_hash(sides, "resp_hash"))
        changes = diff_values(arena, answer_of(&sides[0], arena), answer_of(&sides[1], arena), MAX_CHANGES);
    return changes.count > 0 ? difference(arena, seq, "answer", changes) : NULL;
}

static void print_difference(arena_t *arena, const side_t sides[2], size_t seq, const json_t *found)
{
    render_t render = {.fd = STDOUT_FILENO};
    const json_t *changes = json_get(found, "changes");
    const char *same = cli_plural(arena, (int64_t)seq - 1, "step");
    if (!found)
        buf_printf(&render.out, "The same, in %s.\n", same);
    else if (sides[0].ended || sides[1].ended)
        buf_printf(&render.out, "The same for %s; then only %s goes on.\n", same, sides[sides[0].ended].name);
    else
        buf_printf(&render.out, "Step %zu is the first to differ, in its %s (- %s, + %s)\n", seq,
                   json_as_cstr(arena, json_get(found, "in")), sides[0].name, sides[1].name);
    for (size_t i = 0; i < json_count(changes); i++) {
        buf_printf(&render.out, "%s\n", cli_printable(arena, json_as_str(json_get(json_at(changes, i), "pointer"))));
        render_hunks(&render, arena, json_get(json_at(changes, i), "hunks"));
    }
    cli_print(buf_finish(&render.out, arena));
}

static bool compare(cli_t *cli, side_t sides[2], arena_t *arena, err_t *err)
{
    json_t *found = NULL;
    size_t seq = 1;
    for (;; seq++, arena_reset(arena)) {
        if (!advance(&sides[0], arena, err) || !advance(&sides[1], arena, err))
            return false;
        if ((sides[0].ended && sides[1].ended) || (found = compare_step(sides, arena, seq)))
            break;
    }
    json_t *report = json_object(arena);
    json_set(arena, report, "same_steps", json_int(arena, (int64_t)seq - 1));
    json_set(arena, report, "difference", found);
    if (cli->json)
        cli_print_json(report);
    else
        print_difference(arena, sides, seq, found);
    cli->status = found ? CLI_EXIT_DIVERGED : 0;
    return true;
}

static bool open_side(cli_t *cli, rules_bundle_t *bundle, const char *run, side_t *side, err_t *err)
{
    cli_tape_t tape;
    side->name = cli_printable(cli->arena, str_of(run));
    return cli_find_tape(cli, run, &tape, err) &&
           (side->conversation = conversation_open(tape.folder, bundle, TAPE_CHECK_ALL, err));
}

static bool diff(cli_t *cli, err_t *err)
{
    side_t sides[2] = {0};
    arena_t arena = {0};
    rules_bundle_t *bundle = rules_cli_load(cli, err);
    bool ok = bundle && open_side(cli, bundle, cli->args[0], &sides[0], err) &&
              open_side(cli, bundle, cli->args[1], &sides[1], err) && compare(cli, sides, &arena, err);
    arena_free(&arena);
    conversation_close(sides[0].conversation);
    conversation_close(sides[1].conversation);
    rules_release(bundle);
    return ok;
}

const cli_command_t cli_command_diff = {
    .name = "diff",
    .summary = "Name the first step at which two runs differ",
    .usage = "RUN RUN",
    .description = "Requests are compared as recorded, with their placeholders; answers by what they say. It shows up "
                   "to ten changes of that step, and exits with 3 if there is one.",
    .examples = "tapegate diff nightly.41 nightly.42\ntapegate diff tapes/smoke last --json",
    .min_args = 2,
    .max_args = 2,
    .json = true,
    .run = diff,
};
