#include "replay/plan.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/fs.h"
#include "base/pattern.h"
#include "store/runs.h"
#include "tape/reader.h"

#define MAX_PATTERNS 64
#define MAX_PATTERN_BYTES 4096

static bool check_patterns(const str_list_t *patterns, err_t *err)
{
    if (patterns->count > MAX_PATTERNS)
        return err_set(err, ERR_USAGE, "--from-tape (from_tape in the API) takes at most %d patterns", MAX_PATTERNS);
    for (size_t i = 0; i < patterns->count; i++) {
        str_t source = patterns->items[i];
        if (source.len == 0 || source.len > MAX_PATTERN_BYTES)
            return err_set(err, ERR_USAGE, "a pattern of --from-tape (from_tape in the API) has 1 to %d bytes",
                           MAX_PATTERN_BYTES);
        pattern_t *pattern = pattern_compile_search(source, false, false, err);
        if (!pattern)
            return err_wrap(err, "--from-tape (from_tape in the API) takes a regular expression");
        pattern_free(pattern);
    }
    return true;
}

static bool check_options(const replay_options_t *options, const json_t *index, size_t steps, err_t *err)
{
    const json_t *first_gap = json_at(json_get(index, "gaps"), 0);
    int64_t gap_after = json_as_int(json_get(first_gap, "after"), 0);
    if (!json_is(json_get(index, "final"), JSON_TRUE))
        return err_set(err, ERR_CONFLICT, "the run is still open; finish it first");
    if (options->fork && options->at_seq > steps)
        return err_set(err, ERR_USAGE, "at_seq is %zu, and the tape has %zu steps", options->at_seq, steps);
    if (!options->fork && (options->model || options->say || options->live_on_divergence))
        return err_set(err, ERR_USAGE,
                       "only a fork goes live: give at_seq with a model, a message or on_divergence live");
    if (first_gap && !options->past_gaps && (!options->fork || (int64_t)options->at_seq > gap_after))
        return err_set(
            err, ERR_CONFLICT,
            "a call is missing from the tape after step %lld; fork at or before that step, or go on all the same "
            "with --past-gaps (past_gaps in the API)",
            (long long)gap_after);
    return check_patterns(&options->from_tape, err);
}

static const char *random_text(arena_t *arena, const char *prefix, size_t digits)
{
    char hex[33];
    crypto_random_hex(hex, digits);
    return arena_printf(arena, "%s%s", prefix, hex);
}

replay_plan_t *replay_plan_new(arena_t *arena, const replay_options_t *options, const json_t **index, err_t *err)
{
    size_t steps;
    *index = tape_read_index(arena, options->folder, err);
    if (!*index || !tape_verify(options->folder, &steps, err)) {
        err_prepend(err, "the tape does not verify, and is not replayed");
        return NULL;
    }
    if (!check_options(options, *index, steps, err))
        return NULL;

    replay_plan_t *plan = ARENA_NEW(arena, replay_plan_t);
    *plan = (replay_plan_t){.id = random_text(arena, "rpl-", 12),
                            .run = json_as_cstr(arena, json_get(*index, "run")),
                            .harness = options->harness,
                            .model = options->model,
                            .mode = !options->fork         ? REPLAY_STRICT
                                    : options->live_at > 0 ? REPLAY_FORK
                                                           : REPLAY_PREFIX,
                            .steps = steps,
                            .at_seq = options->at_seq,
                            .live_at = options->live_at,
                            .tolerates_tools = options->tolerate_tools,
                            .live_on_divergence = options->live_on_divergence,
                            .strict = options->strict,
                            .from_tape = options->from_tape,
                            .created_at = clock_now()};
    plan->private = (replay_private_t){.in_data = options->in_data,
                                       .folder = options->in_data ? NULL : options->folder,
                                       .head = json_as_cstr(arena, json_get(*index, "head")),
                                       .rules = json_as_cstr(arena, json_get(*index, "rules")),
                                       .seed = random_text(arena, "", 32),
                                       .cwd = options->cwd,
                                       .home = options->home,
                                       .other_checkout = options->other_checkout,
                                       .say = options->say};
    return plan;
}

const char *replay_plan_folder(arena_t *arena, const char *data, const replay_plan_t *plan)
{
    if (plan->private.in_data && fs_name_is_safe(str_of(plan->run)))
        return store_run_folder(arena, data, plan->run);
    return arena_printf(arena, "%s", plan->private.folder ? plan->private.folder : "");
}

bool replay_plan_write(db_t *db, const replay_plan_t *plan, err_t *err)
{
    arena_t arena = {0};
    bool ok = store_replay_write(db, plan->id, json_text(&arena, replay_plan_stored(&arena, plan)), err);
    arena_free(&arena);
    return ok;
}

replay_plan_t *replay_plan_of(arena_t *arena, const char *id, const store_replay_t *stored, err_t *err)
{
    const json_t *whole = json_parse(arena, stored->plan, err);
    replay_plan_t *plan = whole ? replay_plan_parse(arena, whole, err) : NULL;
    if (plan && strcmp(plan->id, id) == 0)
        return replay_plan_catch_up(arena, plan, &stored->changes, err) ? plan : NULL;
    if (plan)
        err_format(err, ERR_BROKEN, "it is another replay's");
    err_prepend(err, "the plan of %s is not a " REPLAY_SCHEMA " plan", id);
    err->kind = ERR_BROKEN;
    return NULL;
}

replay_plan_t *replay_plan_read(arena_t *arena, db_t *db, const char *id, err_t *err)
{
    store_replay_t stored;
    return store_replay_read(db, arena, id, &stored, err) ? replay_plan_of(arena, id, &stored, err) : NULL;
}

bool replay_seqs_have(const replay_seqs_t *seqs, size_t seq)
{
    for (size_t i = 0; i < seqs->count; i++) {
        if (seqs->items[i] == seq)
            return true;
    }
    return false;
}

size_t replay_difference_seq(const json_t *difference)
{
    return (size_t)json_as_int(json_get(difference, "seq"), 0);
}
