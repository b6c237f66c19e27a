/* This node as a member of a fleet. The nodes never talk to each other: all that they share is in PostgreSQL.
 *
 * A node announces each call in the table open_calls before the request leaves, announces its end, and removes the row
 * once the call and all that it caused are stored. After writing those rows it counts up a beat in its row of `nodes`
 * (open_calls.c). So whoever sees a beat also sees every call that the node took before it. Three things rest on that:
 *
 * - Order. A call is appended only when no other node has an open call of that run that ended before it began.
 * - Finishing. A run is sealed only when every node goes by the grants that turn calls away from it, and it has no
 *   open call that has ended.
 * - No silent loss. The open calls of a dead node become gaps (takeover.c).
 *
 * While the database is away, calls go on unannounced and wait on the local disk (spool.c). The table is then
 * incomplete, so the fleet is out of sync until every node has beaten again, and no node appends a call meanwhile. */
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "fleet/internal.h"
#include "store/nodes.h"
#include "store/shared.h"
#include "store/taints.h"
#include "store/tapes.h"

#include <math.h>
#include <stdlib.h>

#define WATCH_MS 500
#define GRANTS_POLL_MS 500 /* so that a change reaches every node within a second, even if no notification does */
#define RULES_POLL_MS 2000
#define IDLE_DRAIN_MS 3600000
#define EVERY_RUN_MS 1000
#define POLL_MS 10
#define PULSE_MS 500
#define ASLEEP_MS 3000
#define BARRIER_MS (DEAD_MS + 3000)
#define LAST_DRAIN_MS 10000
/* Seconds after its client had all of an answer by which a node has noted that, the difference of clocks included. */
#define RECORDER_LAG 0.25
#define WAIT_IN_MEMORY 1.0  /* seconds, for an earlier call on another node; then a call waits in the spool */
#define WAIT_FOR_ORDER 60.0 /* seconds, after which a call is appended out of order */

void member_hasten(member_t *member, ticker_t *const *ticker, int64_t ms)
{
    pthread_mutex_lock(&member->tickers_lock);
    if (*ticker)
        ticker_hasten(*ticker, ms);
    pthread_mutex_unlock(&member->tickers_lock);
}

/* ---- Health ---- */

/* A process that stood still may have been taken for dead, and its runs finished. It must read the grants again. */
static bool knows_grants(const fleet_t *fleet)
{
    const member_t *member = member_of(fleet);
    return node_is_within_grace(fleet->node) && clock_monotonic_ms() - member->pulse_at <= ASLEEP_MS &&
           fleet->node->grants_read_at >= member->woke_at;
}

static bool is_cut_off(const fleet_t *fleet)
{
    return node_store_is_away(fleet->node);
}

static bool is_in_sync(const fleet_t *fleet)
{
    return member_of(fleet)->outages == member_of(fleet)->in_sync_after;
}

static double seconds_since_outage(const fleet_t *fleet)
{
    return (double)(clock_monotonic_ms() - member_of(fleet)->outage_at) / 1000;
}

static void note_outage(fleet_t *fleet)
{
    member_t *member = member_of(fleet);
    member->outage_at = clock_monotonic_ms();
    member->outages++;
    member_hasten(member, &member->watcher, DOUBT_MS);
}

/* The pulse waits for nothing, so it is late only if the whole process was stopped. */
static void take_pulse(void *context)
{
    member_t *member = context;
    int64_t now = clock_monotonic_ms();
    if (now - member->pulse_at > ASLEEP_MS)
        member->woke_at = now;
    member->pulse_at = now;
    /* A withheld request may leave once its announcement is overdue, and a write that hangs wakes nobody. */
    member->fleet.loop.release_withheld_soon(member->fleet.loop.self);
}

/* ---- Open calls ---- */

static void on_calls_written(void *context, bool ok)
{
    fleet_t *fleet = context;
    if (!ok)
        note_outage(fleet);
    fleet->loop.release_withheld_soon(fleet->loop.self);
}

static uint64_t announce(fleet_t *fleet, const open_call_t *call)
{
    return open_calls_put(member_of(fleet)->open_calls, call);
}

static announcement_state_t announcement_state(const fleet_t *fleet, uint64_t announcement)
{
    return open_calls_state(member_of(fleet)->open_calls, announcement);
}

static void close_call(fleet_t *fleet, call_id_t id)
{
    open_calls_remove(member_of(fleet)->open_calls, id);
}

bool member_call_is_next(fleet_t *fleet, const open_call_t *call)
{
    double waited = fabs(clock_now() - call->ended_at);
    bool follows_another = false;
    if (!store_calls_precede(fleet->node->db, call->run, fleet->node->id, call->started_at, call->ended_at,
                             call->started_at + RECORDER_LAG, &follows_another, &(err_t){0}))
        note_outage(fleet);
    return is_in_sync(fleet) &&
           (!follows_another || (waited > WAIT_FOR_ORDER && seconds_since_outage(fleet) > WAIT_FOR_ORDER));
}

/* An agent's next call may end on one node before another node has appended the call that it follows. */
static fleet_order_t order_of(fleet_t *fleet, const open_call_t *call)
{
    if (!is_in_sync(fleet) || spool_has_calls(fleet, call->run))
        return FLEET_SPOOL;
    if (member_call_is_next(fleet, call))
        return FLEET_APPEND_NOW;
    return is_in_sync(fleet) && fabs(clock_now() - call->ended_at) < WAIT_IN_MEMORY ? FLEET_ASK_AGAIN : FLEET_SPOOL;
}

static bool has_unwritten_call(fleet_t *fleet, const char *run, double before)
{
    bool found = true;
    return spool_has_calls(fleet, run) ||
           !store_calls_precede(fleet->node->db, run, fleet->node->id, before, before, before, &found, &(err_t){0}) ||
           found;
}

static bool tape_has_call(const fleet_t *fleet, const char *run, size_t after_step, call_id_t id)
{
    (void)run, (void)after_step;
    bool found = false;
    return store_tape_has_call(fleet->node->db, call_id_text(id).text, &found, &(err_t){0}) && found;
}

/* ---- Waiting ---- */

static bool wait_for_grants(fleet_t *fleet, int64_t version, err_t *err)
{
    int64_t deadline = clock_monotonic_ms() + BARRIER_MS;
    if (version == 0 && !store_grants_version(fleet->node->db, &version, err))
        return false;
    for (bool lags = member_of(fleet)->grants_everywhere < version; lags;) {
        if (fleet->node->grants_version < version)
            fleet->loop.refresh_grants_soon(fleet->loop.self);
        clock_sleep_ms(POLL_MS);
        if (!store_nodes_lag(fleet->node->db, version, &lags, err))
            return false;
        if (lags && clock_monotonic_ms() > deadline)
            return err_set(err, ERR_UNAVAILABLE, "a node has not taken in the change yet; try again");
        if (!lags)
            member_of(fleet)->grants_everywhere = version;
    }
    return true;
}

static void wait_for_ending_calls(fleet_t *fleet, const char *run, int64_t ms)
{
    int64_t deadline = clock_monotonic_ms() + (int64_t)(FLEET_PATIENCE * 1000);
    double until = clock_now() + (double)ms / 1000;
    bool found = false;
    while (store_calls_precede(fleet->node->db, run, "", until, until, until, &found, &(err_t){0}) && found &&
           clock_monotonic_ms() < deadline)
        clock_sleep_ms(2);
}

static void wait_for_ended_calls(fleet_t *fleet, const char *run)
{
    wait_for_ending_calls(fleet, run, (int64_t)(FLEET_DECISION_LAG * 1000));
}

static void wait_for_every_run(fleet_t *fleet)
{
    int64_t deadline = clock_monotonic_ms() + EVERY_RUN_MS;
    double until = clock_now() + FLEET_DECISION_LAG;
    bool found = false;
    while (store_calls_may_have_ended(fleet->node->db, until, &found, &(err_t){0}) && found &&
           clock_monotonic_ms() < deadline)
        clock_sleep_ms(POLL_MS);
}

static bool wait_until_idle(fleet_t *fleet, const char *run, int64_t ms, size_t *in_flight, err_t *err)
{
    int64_t began = clock_monotonic_ms();
    for (size_t ended; store_calls_count(fleet->node->db, run, in_flight, &ended, err); clock_sleep_ms(POLL_MS)) {
        int64_t waited = clock_monotonic_ms() - began;
        if (ended == 0 && (*in_flight == 0 || waited >= ms))
            return true;
        if (waited >= ms + BARRIER_MS)
            return err_set(err, ERR_UNAVAILABLE, "%zu of the run's calls are still to be written; try again", ended);
    }
    return false;
}

/* A call stays in open_calls until its taint is stored, so no taint is pending once the session has no row there. */
static bool find_backlog(fleet_t *fleet, const char *session, const char *sandbox_run, fleet_backlog_t *backlog,
                         err_t *err)
{
    *backlog = (fleet_backlog_t){.has_unread_call = !is_in_sync(fleet)};
    return backlog->has_unread_call ||
           store_taint_has_open_calls(fleet->node->db, session, sandbox_run, &backlog->has_unread_call, err);
}

/* ---- What the nodes share ---- */

static void beat_soon(fleet_t *fleet)
{
    open_calls_beat_soon(member_of(fleet)->open_calls);
}

/* The counts are in the database, since a run's hooks and its model calls reach different nodes. */
static bool count_tools(fleet_t *fleet, const char *run, store_tool_counts_t more, store_tool_counts_t *sums,
                        err_t *err)
{
    return store_run_count_tools(fleet->node->db, run, more, sums, err);
}

static bool put_rules(fleet_t *fleet, const rules_bundle_t *bundle, bool only_if_new, int64_t *revision, err_t *err)
{
    return store_rules_put(fleet->node->db, bundle, only_if_new, revision, err);
}

static bool get_rules(fleet_t *fleet, arena_t *arena, int64_t *revision, str_t *digest, err_t *err)
{
    return store_rules_get(fleet->node->db, arena, revision, digest, err);
}

/* ---- Its life ---- */

static void start(fleet_t *fleet)
{
    member_t *member = member_of(fleet);
    member->open_calls =
        open_calls_start((open_calls_options_t){member->writer_db, fleet->node, on_calls_written, fleet});
    member->pulse_at = clock_monotonic_ms();
    member->pulse = ticker_start("pulse", PULSE_MS, take_pulse, member);
    member->drains = chores_open(fleet, "spool");
    pthread_mutex_lock(&member->tickers_lock);
    member->watcher = ticker_start("fleet", WATCH_MS, takeover_watch, member);
    member->drainer = ticker_start("spool", IDLE_DRAIN_MS, spool_drain, member);
    pthread_mutex_unlock(&member->tickers_lock);
}

static void stop_ticker(member_t *member, ticker_t **place)
{
    pthread_mutex_lock(&member->tickers_lock);
    ticker_t *ticker = *place;
    *place = NULL;
    pthread_mutex_unlock(&member->tickers_lock);
    ticker_stop(ticker);
}

static void stop(fleet_t *fleet)
{
    member_t *member = member_of(fleet);
    const node_t *node = fleet->node;
    int64_t deadline = clock_monotonic_ms() + LAST_DRAIN_MS;
    while (node->counters[COUNTER_QUEUED_BYTES] + node->counters[COUNTER_SPOOLED_BYTES] > 0 && !is_cut_off(fleet) &&
           clock_monotonic_ms() < deadline)
        clock_sleep_ms(POLL_MS);
    ticker_stop(member->pulse);
    stop_ticker(member, &member->drainer);
    chores_close(member->drains);
    stop_ticker(member, &member->watcher);
}

static bool leave(fleet_t *fleet)
{
    bool spool_is_empty = fleet->node->counters[COUNTER_SPOOLED_BYTES] <= 0;
    if (!spool_is_empty)
        log_warn("calls are left in the spool; the next start on this data folder appends them");
    spool_close(fleet);
    return open_calls_stop(member_of(fleet)->open_calls) && spool_is_empty;
}

static void close_member(fleet_t *fleet)
{
    db_close(member_of(fleet)->writer_db);
    arena_free(&member_of(fleet)->arena);
    pthread_mutex_destroy(&member_of(fleet)->tickers_lock);
    free(fleet);
}

fleet_t *fleet_open(node_t *node, db_options_t store, err_t *err)
{
    if (!db_is_shared(node->db))
        return single_node_open(node);
    db_t *writer_db = db_open(store, err);
    if (!writer_db)
        return NULL;
    member_t *member = NEW(member_t);
    member->writer_db = writer_db;
    pthread_mutex_init(&member->tickers_lock, NULL);
    member->fleet = (fleet_t){
        .node = node,
        .node_name = node->id,
        .tape_db = node->db,
        .least_workers = 8, /* they spend most of their time waiting for the database */
        .grants_poll_ms = GRANTS_POLL_MS,
        .rules_poll_ms = RULES_POLL_MS,
        .hook_count_wait_ms = 500, /* only time puts the count before the step with the tool's result */
        .caches_every_grant = true,
        .others_finish_runs = true,
        .others_serve_replays = true,
        .others_ask_tower = true,
        .waits_out_outages = true,
        .start = start,
        .stop = stop,
        .leave = leave,
        .close = close_member,
        .knows_grants = knows_grants,
        .is_cut_off = is_cut_off,
        .is_in_sync = is_in_sync,
        .seconds_since_outage = seconds_since_outage,
        .note_outage = note_outage,
        .announce = announce,
        .announcement_state = announcement_state,
        .close_call = close_call,
        .guards_calls = is_in_sync,
        .order_of = order_of,
        .spool = spool_add,
        .has_unwritten_call = has_unwritten_call,
        .inherit_spool = spool_inherit,
        .tape_has_call = tape_has_call,
        .wait_for_grants = wait_for_grants,
        .wait_for_ended_calls = wait_for_ended_calls,
        .wait_for_ending_calls = wait_for_ending_calls,
        .wait_for_every_run = wait_for_every_run,
        .wait_until_idle = wait_until_idle,
        .find_backlog = find_backlog,
        .beat_soon = beat_soon,
        .count_tools = count_tools,
        .put_rules = put_rules,
        .get_rules = get_rules,
    };
    return &member->fleet;
}
