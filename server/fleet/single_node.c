/* The fleet's twin, for a gateway on SQLite. It has no other node to tell or to wait for. Its calls in flight are on
 * its own loop, its ended calls are in its own queues, and its tapes are folders. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "fleet/internal.h"
#include "tape/reader.h"

#include <math.h>
#include <stdlib.h>

#define EVERY_RUN_MS 250

static void do_nothing(fleet_t *fleet)
{
    (void)fleet;
}

static bool always(const fleet_t *fleet)
{
    (void)fleet;
    return true;
}

static bool never(const fleet_t *fleet)
{
    (void)fleet;
    return false;
}

static bool leave(fleet_t *fleet)
{
    (void)fleet;
    return true;
}

static void close_single_node(fleet_t *fleet)
{
    free(fleet);
}

static bool knows_grants(const fleet_t *fleet)
{
    return node_is_within_grace(fleet->node);
}

static double seconds_since_outage(const fleet_t *fleet)
{
    (void)fleet;
    return INFINITY;
}

static uint64_t announce(fleet_t *fleet, const open_call_t *call)
{
    (void)fleet, (void)call;
    return 0;
}

/* No request waits for an announcement, and only the journal remembers it. */
static announcement_state_t announcement_state(const fleet_t *fleet, uint64_t announcement)
{
    (void)fleet, (void)announcement;
    return ANNOUNCEMENT_STUCK;
}

static void close_call(fleet_t *fleet, call_id_t id)
{
    (void)fleet, (void)id;
}

/* The run's queue already has its calls in order. */
static fleet_order_t order_of(fleet_t *fleet, const open_call_t *call)
{
    (void)fleet, (void)call;
    return FLEET_APPEND_NOW;
}

static bool spool(fleet_t *fleet, const open_call_t *call, str_t packed, err_t *err)
{
    (void)fleet, (void)call, (void)packed;
    return err_set(err, ERR_UNAVAILABLE, "a single node has no spool");
}

static bool has_unwritten_call(fleet_t *fleet, const char *run, double before)
{
    (void)fleet, (void)run, (void)before;
    return false;
}

static bool inherit_spool(fleet_t *fleet, const char *dead_node, err_t *err)
{
    arena_t arena = {0};
    const char *folder;
    str_list_t runs = {0};
    bool ok = spool_list(fleet->node, &arena, dead_node, &folder, &runs, err) &&
              (runs.count == 0 ||
               err_set(err, ERR_USAGE, "%s holds a fleet's calls; start with --database to append them", folder)) &&
              fs_remove(folder, err);
    arena_free(&arena);
    return ok;
}

/* Whoever changes a grant puts it in this process's cache at once. */
static bool wait_for_grants(fleet_t *fleet, int64_t version, err_t *err)
{
    (void)fleet, (void)version, (void)err;
    return true;
}

/* A call that has ended is already in its run's queue, ahead of the caller. */
static void wait_for_ended_calls(fleet_t *fleet, const char *run)
{
    (void)fleet, (void)run;
}

static void wait_for_ending_calls(fleet_t *fleet, const char *run, int64_t ms)
{
    fleet->loop.wait_for_calls(fleet->loop.self, run, ms, false);
}

/* A busy gateway's queue may never be empty, but what it held at first soon leaves. */
static void wait_for_every_run(fleet_t *fleet)
{
    int64_t deadline = clock_monotonic_ms() + EVERY_RUN_MS;
    while (fleet->node->counters[COUNTER_QUEUED_BYTES] > 0 && clock_monotonic_ms() < deadline)
        clock_sleep_ms(1);
}

static bool wait_until_idle(fleet_t *fleet, const char *run, int64_t ms, size_t *in_flight, err_t *err)
{
    (void)err;
    *in_flight = fleet->loop.wait_for_calls(fleet->loop.self, run, ms, true);
    return true;
}

static bool tape_has_call(const fleet_t *fleet, const char *run, size_t after_step, call_id_t id)
{
    arena_t names = {0}, arena = {0};
    const char *folder = store_run_folder(&names, fleet->node->data, run);
    const json_t *entry;
    bool found = false;
    for (size_t seq = after_step + 1; !found && (entry = tape_read_entry(&arena, folder, seq, &(err_t){0})); seq++) {
        found = str_is(json_as_str(json_get(entry, "call")), call_id_text(id).text);
        arena_reset(&arena);
    }
    arena_free(&arena);
    arena_free(&names);
    return found;
}

static bool find_backlog(fleet_t *fleet, const char *session, const char *sandbox_run, fleet_backlog_t *backlog,
                         err_t *err)
{
    *backlog = (fleet_backlog_t){0};
    return fleet->recorder.read_ended_calls(fleet->recorder.self, session, sandbox_run, &backlog->has_pending_taint,
                                            err);
}

static bool count_tools(fleet_t *fleet, const char *run, store_tool_counts_t more, store_tool_counts_t *sums,
                        err_t *err)
{
    (void)fleet, (void)run, (void)more, (void)sums, (void)err;
    return true;
}

static bool put_rules(fleet_t *fleet, const rules_bundle_t *bundle, bool only_if_new, int64_t *revision, err_t *err)
{
    (void)fleet, (void)bundle, (void)only_if_new, (void)err;
    *revision = 0;
    return true;
}

static bool get_rules(fleet_t *fleet, arena_t *arena, int64_t *revision, str_t *digest, err_t *err)
{
    (void)fleet, (void)arena, (void)err;
    *revision = 0;
    *digest = STR_NONE;
    return true;
}

fleet_t *single_node_open(node_t *node)
{
    fleet_t *fleet = NEW(fleet_t);
    *fleet = (fleet_t){
        .node = node,
        .least_workers = 2,
        .grants_poll_ms = NODE_LOOK_ANYWAY_MS,
        .rules_poll_ms = (int64_t)3600 * 1000,
        .hook_count_wait_ms = 0, /* the run's queue puts the count before the step with the tool's result */
        .has_one_data_folder = true,
        .start = do_nothing,
        .stop = do_nothing,
        .leave = leave,
        .close = close_single_node,
        .knows_grants = knows_grants,
        .is_cut_off = never,
        .is_in_sync = always,
        .seconds_since_outage = seconds_since_outage,
        .note_outage = do_nothing,
        .announce = announce,
        .announcement_state = announcement_state,
        .close_call = close_call,
        .guards_calls = never,
        .order_of = order_of,
        .spool = spool,
        .has_unwritten_call = has_unwritten_call,
        .inherit_spool = inherit_spool,
        .tape_has_call = tape_has_call,
        .wait_for_grants = wait_for_grants,
        .wait_for_ended_calls = wait_for_ended_calls,
        .wait_for_ending_calls = wait_for_ending_calls,
        .wait_for_every_run = wait_for_every_run,
        .wait_until_idle = wait_until_idle,
        .find_backlog = find_backlog,
        .beat_soon = do_nothing,
        .count_tools = count_tools,
        .put_rules = put_rules,
        .get_rules = get_rules,
    };
    return fleet;
}
