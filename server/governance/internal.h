/* What governance's own files share. */
#pragma once

#include "base/crypto.h"
#include "base/thread.h"
#include "client/client.h"
#include "governance/decide.h"
#include "governance/engine.h"
#include "governance/fail_closed.h"
#include "governance/governance.h"
#include "client/pacing.h"
#include "governance/wire.h"
#include "store/audit.h"
#include "store/governance.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define DAY_SECONDS 86400.0
#define GOVERNANCE_EXPIRED "Tower's approval has expired"

/* What came back from Tower. */
typedef struct {
    governance_failure_t failure;
    const char *why; /* with a failure */
    int status;
    str_t body;
} tower_result_t;

/* One question. It and its arena are freed after `done`, which runs on Tower's thread. */
typedef struct tower_job {
    arena_t arena;
    governance_t *governance;
    const char *path, *key, *traceparent; /* the last two may be NULL */
    str_t body;                           /* absent for a GET */
    bool is_new_work;                     /* it waits until what was pending at the start has been read */
    void (*done)(struct tower_job *job, const tower_result_t *result);

    /* For `done`. */
    uint64_t promise;
    double created_at; /* of the decision that it is about: a key may come to stand for a newer one */
    const char *approval, *queued_id, *signed_by;
    bool approves, needs_person;
    const json_t *request;
    governance_kind_t kind;
    governance_outcome_t local;
    const char *local_rule, *local_reason;
    int64_t attempts;

    int64_t started_at;
    bool refreshed;
    uint64_t credential_serial;
    TAILQ_ENTRY(tower_job) link;
} tower_job_t;

TAILQ_HEAD(tower_jobs, tower_job);

/* An answer that someone is waiting for. */
typedef struct promise {
    uint64_t id;
    int64_t made_at;
    bool done, in_store; /* otherwise the answer is `decision` */
    arena_t arena;
    governance_decision_t decision;
    LIST_ENTRY(promise) link;
} promise_t;

struct governance {
    governance_options_t options;
    db_t *db;
    char *url;              /* with no slash at its end; NULL if there is no decision point */
    const engine_t *engine; /* NULL if that is Tower. An engine is asked through the same jobs and the same thread */
    const char *point;      /* its name, for people */
    int64_t timeout_ms, poll_ms;

    pthread_mutex_t lock; /* over all in this block */
    governance_inputs_t inputs;
    governance_counters_t counters;
    breaker_t breaker;
    struct tower_jobs submitted;
    size_t job_count, shadows;
    LIST_HEAD(, promise) promises;
    uint64_t last_promise;
    bool stopping, reloaded, stirred;
    int64_t rejections_since, rejections;

    /* Tower's thread's own. */
    pthread_t thread;
    int wake_fd;
    client_t *client;
    struct tower_jobs deferred, awaiting_passport, in_flight;
    char *passport;
    double passport_until;
    uint64_t credential_serial;
    bool exchanging;
    buf_t exchange_form;
    size_t rereads;          /* under way */
    int64_t rereading_until; /* 0 once new work may go */
    int64_t revision;
};

/* governance.c */
governance_inputs_t governance_inputs(governance_t *governance);
void governance_inputs_release(governance_inputs_t inputs);
void governance_count(governance_t *governance, int64_t *counter, int64_t change);
const char *governance_safe_line(governance_t *governance, arena_t *arena, str_t text);

/* tower.c */
tower_job_t *tower_job_new(governance_t *governance, void (*done)(tower_job_t *, const tower_result_t *));
void tower_job_post(tower_job_t *job, const json_t *request);
void tower_job_get(tower_job_t *job, const char *approval, const char *suffix);
wire_answer_t tower_answer(tower_job_t *job, const tower_result_t *result, const wire_expected_t *expected);
void tower_submit(tower_job_t *job); /* from any thread; `done` comes once, unless governance is closed first */
void tower_wake(governance_t *governance);
void tower_stir(void *context); /* a governance_t, for which background.c may have work */
bool tower_start(governance_t *governance, err_t *err);
void tower_stop(governance_t *governance);

/* passport.c */
str_t passport_exchange_form(governance_t *governance, arena_t *arena, err_t *err);

/* modes.c */
typedef struct {
    governance_mode_t fallback, kinds[GOVERNANCE_KIND_COUNT];
} modes_t;

bool modes_in_force(governance_t *governance, arena_t *arena, modes_t *modes, err_t *err);
bool modes_check_url(const config_t *config, const modes_t *modes, err_t *err);
modes_t modes_of_settings(const config_t *config);
bool modes_route(governance_t *governance, arena_t *arena, const json_t *request, governance_mode_t *mode, err_t *err);
bool modes_note_lapses(governance_t *governance, arena_t *arena, bool *any_waits, err_t *err);

/* break_glass.c */
bool break_glass_is_active(governance_t *governance, arena_t *arena, bool *active, err_t *err);
bool break_glass_note_end(governance_t *governance, arena_t *arena, bool *is_to_come, err_t *err);

/* row.c: a stored decision's changes of state. Each is called in a transaction, and audits itself. */
governance_kind_t row_kind(const store_decision_t *row);
double row_deadline(const store_decision_t *row); /* its asker's, whatever Tower says */
bool request_names_an_owner(arena_t *arena, const json_t *request);
governance_decision_t row_decision(arena_t *arena, const store_decision_t *row);
bool row_put(db_t *db, arena_t *arena, store_decision_t *row, const char *event, const char *actor, err_t *err);
bool row_settle(db_t *db, arena_t *arena, store_decision_t *row, store_decision_state_t state, const char *actor,
                err_t *err);
bool tower_owe(db_t *db, arena_t *arena, const char *key, const char *approval, json_t *body, err_t *err);
bool tower_owe_withdrawal(db_t *db, arena_t *arena, const char *key, const char *approval, const char *reason,
                          err_t *err);
/* Without a decision; Tower is told. */
bool row_close(db_t *db, arena_t *arena, store_decision_t *row, store_decision_state_t state, const char *actor,
               const char *reason, err_t *err);
bool row_expire_if_due(db_t *db, arena_t *arena, store_decision_t *row, err_t *err);
bool row_answer(db_t *db, arena_t *arena, store_decision_t *row, bool spend, governance_decision_t *decision,
                err_t *err);
/* These two change nothing, and need no transaction. */
bool row_find(db_t *db, arena_t *arena, const char *key, store_decision_t *row, err_t *err); /* or ERR_NOT_FOUND */
bool row_is_outranked(const store_decision_t *row, governance_mode_t mode);

/* announce.c; in the transaction that stores the row. A wait is announced once, however often it is told. */
bool announce_wait(const governance_t *governance, arena_t *arena, const store_decision_t *row, err_t *err);
bool announce_outcome(db_t *db, arena_t *arena, const store_decision_t *row, err_t *err);

/* withdraw.c; in a transaction */
bool withdraw_older_heads(db_t *db, arena_t *arena, const store_decision_t *landing, err_t *err);

/* stops.c. A stop for a job is stored as one for this session, which no grant can be in. */
const char *stops_job_session(arena_t *arena, const char *job);
/* In a transaction: stores the stop, and closes its decisions. `sessions` gets those that it is for. */
bool stops_add(db_t *db, arena_t *arena, const governance_stop_t *stop, str_list_t *sessions, err_t *err);

/* promises.c */
uint64_t promise_new(governance_t *governance);
void promise_fulfil(governance_t *governance, uint64_t id, const char *key,
                    const governance_decision_t *decision); /* NULL: see the store */
bool promise_take(governance_t *governance, arena_t *arena, governance_decision_t *decision, bool *in_store);
bool promises_sweep(governance_t *governance, bool all); /* whether any is left */

/* follow.c: asking Tower about a stored decision, and acting on what it says. */
void follow_ask(governance_t *governance, const store_decision_t *row, const json_t *signer, uint64_t promise,
                bool is_new_work);
void follow_read(governance_t *governance, const store_decision_t *row, uint64_t promise);

/* shadow.c */
void shadow_compare(governance_t *governance, const wire_request_t *request, const governance_decision_t *local);
void shadow_dry_run(governance_t *governance, const wire_request_t *request, uint64_t promise);

/* background.c; on Tower's thread */
bool background_run(governance_t *governance); /* whether anything is outstanding */
void background_hasten(governance_t *governance, const char *failure);
