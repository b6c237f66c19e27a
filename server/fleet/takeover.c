/* Watching the other nodes, and taking over from the dead.
 *
 * A node whose beat has stood still for DEAD_MS is taken for dead. One survivor, chosen by a lease, turns the dead
 * node's open calls into gaps and then removes its row. Each step can be repeated, so the survivor may die too.
 *
 * Silence is timed by the watcher's own clock alone. It is timed anew after each failure of the database, because no
 * node could beat meanwhile. A server that has not been heard from since such a failure may have calls in its spool
 * that the database never learnt of, so it is given longer, to be started again. */
#include "base/clock.h"
#include "base/log.h"
#include "fleet/internal.h"
#include "store/leases.h"
#include "store/nodes.h"

#define DEAD_WITH_SPOOL_MS 60000
#define UNHEARD_SECONDS 2.0 /* a database that crashed may have lost this much of a node's last beats */
#define LOST_SPOOL "a node was lost while the database was away, and may have answered any number of calls"
#define HEIR_LEASE "heir"
#define HEIR_LEASE_SECONDS 5.0

static bool take_lease(fleet_t *fleet, bool *has_lease, err_t *err)
{
    return store_lease_take(fleet->node->db, HEIR_LEASE, fleet->node->id, HEIR_LEASE_SECONDS, has_lease, err);
}

/* Nobody knows which calls the dead node answered while the database was away, so each run that it knew gets a gap. */
static bool add_gaps_for_lost_spool(fleet_t *fleet, const store_node_t *dead, err_t *err)
{
    arena_t arena = {0}, scratch = {0};
    str_list_t runs = {0};
    bool has_lease = true, ok = store_runs_open_in(fleet->node->db, &arena, NULL, NULL, &runs, err);
    for (size_t i = 0; ok && has_lease && i < runs.count; i++, arena_reset(&scratch)) {
        store_run_t row;
        ok = store_run_get(fleet->node->db, &scratch, runs.items[i].ptr, &row, err) &&
             (row.started_at > dead->as_of + UNHEARD_SECONDS ||
              fleet->recorder.add_lost_call(fleet->recorder.self, row.name, NULL, 0, LOST_SPOOL, err)) &&
             take_lease(fleet, &has_lease, err);
    }
    arena_free(&scratch);
    arena_free(&arena);
    return ok && (!has_lease || store_node_vouch(fleet->node->db, dead->id, err));
}

static bool take_over(fleet_t *fleet, const store_node_t *dead, err_t *err)
{
    const char *node = dead->id;
    arena_t arena = {0};
    store_calls_t calls = {0};
    bool has_lease = false;
    bool ok = take_lease(fleet, &has_lease, err) &&
              (!has_lease || !dead->may_have_spool || add_gaps_for_lost_spool(fleet, dead, err)) &&
              (!has_lease || store_calls_of_node(fleet->node->db, &arena, node, &calls, err));
    for (const store_call_t *call = calls.items; ok && has_lease && call < calls.items + calls.count; call++) {
        json_t *done = json_array(&arena);
        json_push(&arena, done, json_cstr(&arena, call->id));
        ok = (call->written || fleet->recorder.add_lost_call(fleet->recorder.self, call->run, call->grant,
                                                             call->request_bytes, NULL, err)) &&
             store_calls_change(fleet->node->db, node, json_array(&arena), done, err) &&
             take_lease(fleet, &has_lease, err);
    }
    if (ok && has_lease)
        log_warn("a node went silent, and is taken for dead", LOG_CSTR("node", node), LOG_NUM("calls", calls.count));
    arena_free(&arena);
    return ok && (!has_lease || (store_node_remove(fleet->node->db, node, err) &&
                                 store_lease_release(fleet->node->db, HEIR_LEASE, fleet->node->id, err)));
}

/* Both lists are in the order of their ids' bytes. */
static void compare_beats(member_t *member, arena_t *arena, const store_nodes_t *nodes)
{
    const seen_beat_t *old = member->seen.items;
    size_t old_count = member->seen.count, at = 0;
    memset(&member->seen, 0, sizeof member->seen);
    for (size_t i = 0; i < nodes->count; i++) {
        seen_beat_t seen = {nodes->items[i].id, nodes->items[i].beat, clock_monotonic_ms(), false};
        while (at < old_count && strcmp(old[at].id, seen.id) < 0)
            at++;
        if (at < old_count && strcmp(old[at].id, seen.id) == 0) {
            seen.since = old[at].beat == seen.beat ? old[at].since : seen.since;
            seen.heard = old[at].heard || old[at].beat != seen.beat;
        }
        LIST_PUSH(arena, &member->seen, seen);
    }
    arena_free(&member->arena);
    member->arena = *arena;
}

void takeover_watch(void *context)
{
    member_t *member = context;
    fleet_t *fleet = &member->fleet;
    uint64_t outages = member->outages;
    int64_t began = clock_monotonic_ms();
    arena_t arena = {0};
    store_nodes_t nodes;
    err_t err;
    /* A slow answer counts as an outage, since no node could beat while the database hung. */
    if (!store_nodes_list(fleet->node->db, &arena, &nodes, &err) || clock_monotonic_ms() - began > DEAD_MS / 2) {
        fleet->note_outage(fleet);
        arena_free(&arena);
        return;
    }
    member->seen.count = outages == member->outages_seen ? member->seen.count : 0;
    member->outages_seen = outages;
    compare_beats(member, &arena, &nodes);
    bool all_heard = true, any_silent = false;
    for (const seen_beat_t *seen = member->seen.items; seen < member->seen.items + member->seen.count; seen++) {
        const store_node_t *node = &nodes.items[seen - member->seen.items];
        all_heard &= seen->heard;
        any_silent |= began - seen->since > DEAD_MS / 2;
        if (began - seen->since > (node->may_have_spool ? DEAD_WITH_SPOOL_MS : DEAD_MS) &&
            strcmp(seen->id, fleet->node->id) != 0 && !take_over(fleet, node, &err))
            log_warn("could not take over from a dead node; it will be tried again", LOG_ERR(&err));
    }
    if (all_heard)
        member->in_sync_after = outages;
    if (any_silent || !fleet->is_in_sync(fleet))
        member_hasten(member, &member->watcher, DOUBT_MS);
}
