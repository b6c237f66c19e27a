/* A row for each run: what its recorder needs, and a summary of its index, which lags an open tape by up to a second.
 * Texts that are not set are NULL. */
#pragma once

#include "store/db.h"
#include "store/scopes.h"

typedef struct {
    const char *name, *session_id, *run_id, *sandbox_id, *provider, *harness, *harness_digest, *cwd, *home;
    const char *rules;               /* the digest of the bundle that it began with */
    const json_t *extra;             /* more fields for its index */
    const json_t *untrusted_reasons; /* an array of strings */
    const json_t *labels;            /* those of the grant that began it */
    const char *stopped;             /* why its calls are refused */
    const char *model;
    const json_t *models; /* the tokens that each was paid for */
    int64_t steps, gaps, bytes, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens;
    double started_at, finished_at; /* finished_at is 0 while it is open */
    double listed_at;               /* when the summary last changed: retention counts from here */
    const char *index_digest;       /* the hash of its final index */
    bool sealed;
    bool delivered; /* nothing is owed to the outbox */
} store_run_t;

typedef LIST(store_run_t) store_runs_t;

#define STORE_RUNS_MAX_PAGE 1000
#define STORE_RUN_STATES "open|sealed|untrusted|gaps|fork"
#define STORE_MAX_REASONS 256

typedef struct {
    const char *after;    /* the `next` of the page before, or NULL */
    size_t limit;         /* 1 to STORE_RUNS_MAX_PAGE */
    const char *search;   /* part of the name, model, provider or harness; may be NULL */
    const char *state;    /* one of STORE_RUN_STATES; may be NULL */
    const char *parent;   /* only the forks of this run; may be NULL */
    const json_t *labels; /* only the runs that have all of these; may be NULL */
    const json_t *scopes; /* only the runs that these hold */
} store_runs_page_t;

/* Does nothing if the run has a row. Not for use inside db_exclusive. */
bool store_run_add(db_t *db, const store_run_t *run, err_t *err);

/* ERR_NOT_FOUND if there is none. */
bool store_run_get(db_t *db, arena_t *arena, const char *name, store_run_t *run, err_t *err);
bool store_run_missing(const char *name, err_t *err); /* sets that error */

/* Its place among the runs of its session that the store has, from 1; or 0 if it is in no session. */
bool store_run_turn(db_t *db, const store_run_t *run, int64_t *turn, err_t *err);

/* By name, unique prefix or `last`. ERR_USAGE lists the runs that share a prefix. */
bool store_run_find(db_t *db, arena_t *arena, const char *text, store_run_t *run, err_t *err);

/* The tape folder that RUN means: a name, a unique prefix, `last`, or the path of a tape folder or of its parent. The
 * store is opened only if that is needed, and never made. `run` (may be NULL) gets the row of a tape that is this data
 * folder's own; else its name is NULL. Not for a fleet. */
const char *store_resolve_run(arena_t *arena, const char *data, const char *text, store_run_t *run, err_t *err);

/* <data>/tapes/<name>/tape */
const char *store_run_folder(arena_t *arena, const char *data, const char *name);
/* <data>/tapes/<name>, which also holds what is kept beside the tape */
const char *store_run_home(arena_t *arena, const char *data, const char *name);

/* The cursor of the runs that follow this one. It ends in "~" and the run's name. */
const char *store_run_cursor(arena_t *arena, const store_run_t *run);

/* Newest first. `next` gets the cursor of the next page, or NULL after the last. */
bool store_runs_list(db_t *db, arena_t *arena, const store_runs_page_t *page, store_runs_t *runs, const char **next,
                     err_t *err);

/* The row of a tape that has none yet, and that is owed to no outbox. */
store_run_t store_run_of_index(arena_t *arena, const json_t *index, bool sealed);
/* Brings the summary up to a tape's index, adding the row if there is none. */
bool store_run_summarize(db_t *db, const json_t *index, bool sealed, err_t *err);

/* ERR_BROKEN if a finished run's tape is no longer the one that its row knows. A row with no name knows nothing. */
bool store_run_check_seal(const store_run_t *run, const json_t *index, bool sealed, err_t *err);

/* The strings of two arrays (either may be NULL), each once, up to STORE_MAX_REASONS. */
json_t *store_reasons_merge(arena_t *arena, const json_t *first, const json_t *second);

/* Adds to the reasons for which an open run's tape will be untrusted. */
bool store_run_distrust(db_t *db, const char *name, const json_t *reasons, err_t *err);
bool store_run_set_stopped(db_t *db, const char *name, const char *reason, err_t *err);
/* Sets one field of `extra`, for what is learnt of a run after its tape was sealed. */
bool store_run_set_extra(db_t *db, const char *name, const char *key, json_t *value, err_t *err);
bool store_run_set_delivered(db_t *db, const char *name, err_t *err);

typedef struct {
    int64_t hook_calls, result_steps; /* tool calls that its hook saw; steps that brought tools' results */
} store_tool_counts_t;

/* For a fleet, where the two reach different nodes. Adds `more`, and gives the sums. */
bool store_run_count_tools(db_t *db, const char *name, store_tool_counts_t more, store_tool_counts_t *counts,
                           err_t *err);
bool store_run_remove(db_t *db, const char *name, err_t *err);

/* Removes a finished run's folder and then its row, so another call ends what a killed one began. ERR_CONFLICT for an
 * open run. */
bool store_run_delete(db_t *db, const char *data, const char *name, err_t *err);

/* Names, a bounded number at a time: open runs that no grant can add to; finished ones that are owed to the outbox;
 * delivered ones that were finished or brought here before a time. */
bool store_runs_abandoned(db_t *db, arena_t *arena, str_list_t *names, err_t *err);
bool store_runs_undelivered(db_t *db, arena_t *arena, str_list_t *names, err_t *err);
bool store_runs_older(db_t *db, arena_t *arena, double before, str_list_t *names, err_t *err);

/* A sandbox's own open tapes, if none of its grants is live. */
bool store_runs_of_sandbox(db_t *db, arena_t *arena, const char *sandbox_id, str_list_t *names, err_t *err);

/* Open runs of a session, with that run_id; either may be NULL for any. */
bool store_runs_open_in(db_t *db, arena_t *arena, const char *session_id, const char *run_id, str_list_t *names,
                        err_t *err);

bool store_runs_use_rules(db_t *db, const char *digest, bool *used, err_t *err);
json_t *store_run_json(arena_t *arena, const store_run_t *run);
