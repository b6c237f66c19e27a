/* One replay at work. It is a cache of its plan and its tape, so it can be closed at any time and opened again, and
 * must be after an error. One thread uses it at a time. */
#pragma once

#include "normalize/call.h"
#include "replay/plan.h"
#include "scrub/scrub.h"

typedef struct replay replay_t;

/* What is in force now, which may change from one call to the next. */
typedef struct {
    rules_bundle_t *bundle;
    const scrub_redactor_t *redactor;
    arena_t *arena;          /* for results */
    const char *tree_folder; /* where this replay's own snapshots are; may be NULL */
    const char *tree_root;   /* its working tree, on this machine; may be NULL */
    const char *provider;    /* that the call being decided is for; may be NULL */
} replay_today_t;

/* `recorded` is the bundle that the tape is normalized with, of which it takes a reference. `is_shared` says that
 * other processes may serve its calls at the same time. */
replay_t *replay_open(db_t *db, bool is_shared, const replay_plan_t *plan, rules_bundle_t *recorded,
                      const replay_today_t *today, err_t *err);
void replay_close(replay_t *replay);

typedef enum {
    REPLAY_MISS, /* also after any error: only REPLAY_FORWARD lets a call reach the provider */
    REPLAY_SERVE,
    REPLAY_FORWARD,
} replay_verdict_t;

typedef struct {
    replay_verdict_t verdict;
    size_t seq;            /* the step that is served; 0 for a turn of a fork's warm-up */
    tape_answer_t answer;  /* to serve */
    bool retried;          /* it is an error that the agent then tried again */
    const char *message;   /* of a miss */
    const json_t *refusal; /* of a miss that is no divergence, since a policy refused a call here in the recording */
    json_t *as_sent;       /* for the entry of a call that was rewritten: how to undo that; may be NULL */
    str_t tree;            /* the digest of the working tree, which an output from the tape changes */
} replay_outcome_t;

/* Decides on a call, and saves the plan. It may rewrite `request`. `tree` (may be absent) is the digest of the working
 * tree that the call was sent from.
 *
 * If this, replay_repeat_outcome or replay_finish fails, close the replay, since it may be ahead of its stored plan. */
bool replay_call(replay_t *replay, const replay_today_t *today, tape_request_t *request, str_t tree,
                 replay_outcome_t *outcome, err_t *err);

/* Whether the answer that replay_call served for this step is to be kept back for now. Ask again until it is not. */
bool replay_answer_waits(replay_t *replay, size_t seq);

const char *replay_id(const replay_t *replay);
const char *replay_tape_folder(const replay_t *replay);
size_t replay_served_count(const replay_t *replay);
bool replay_is_fork(const replay_t *replay);
bool replay_is_live(const replay_t *replay);

/* What the recording's hook answered to this tool call of the step that was just served, or NULL. Each is given once,
 * and none to a live fork. `id` may be absent. */
bool replay_repeat_outcome(replay_t *replay, const replay_today_t *today, str_t tool, str_t args_hash, str_t id,
                           const json_t **outcome, err_t *err);

/* The turn has ended. `index` is that of the replay's own run, with the trees that were reported and the last. */
bool replay_finish(replay_t *replay, const replay_today_t *today, const json_t *index, err_t *err);
