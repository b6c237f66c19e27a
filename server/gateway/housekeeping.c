/* A server's housekeeping. Each server ends the grants that are due; the rest is done by the one with the lease.
 * Between sweeps, it sleeps until a grant changes or expires. */
#include "archive/archive.h"
#include "base/clock.h"
#include "base/thread.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/chores.h"
#include "gateway/internal.h"
#include "rules/spares.h"
#include "store/answers.h"
#include "store/gate.h"
#include "store/quotes.h"
#include "store/replays.h"
#include "store/leases.h"
#include "store/shared.h"
#include "store/spares.h"
#include "store/taints.h"

#include <malloc.h>

#define LEASE "keeper" /* stored, and shared with nodes of earlier releases */
#define LEASE_SECONDS 10.0
#define TICK_MS 1000
#define SWEEP_MS 10000
#define SETTLING_SWEEPS 4 /* by when the threads that a burst of runs needed have ended */
#define DAY 86400.0
#define ENDED_GRANT_DAYS 7 /* until then a refusal can still say why */

struct housekeeping {
    pthread_mutex_t lock; /* over `ticker`, which any thread may hasten while it is being stopped */
    ticker_t *ticker;
    chores_t *chores; /* for what finishes a run, which may take long */
    int64_t swept_at;
    int64_t grants_version, tapes_open; /* at the last sweep */
    int sweeps_to_settle;
};

typedef bool (*upkeep_t)(gateway_t *gateway, arena_t *arena, err_t *err);

static void look_within(housekeeping_t *housekeeping, int64_t ms)
{
    pthread_mutex_lock(&housekeeping->lock);
    if (housekeeping->ticker)
        ticker_hasten(housekeeping->ticker, ms);
    pthread_mutex_unlock(&housekeeping->lock);
}

static void warn_of_failure(const err_t *err)
{
    log_warn("a chore failed; it will be tried again", LOG_ERR(err));
}

static void expire_grant(void *gateway, const char *id)
{
    err_t err;
    if (!grants_end(gateway, id, "expired", NULL, &err))
        warn_of_failure(&err);
}

static bool expire_grants(gateway_t *gateway, arena_t *arena, err_t *err)
{
    store_grants_t due = {0};
    double next;
    if (!store_grants_next_expiry(gateway->node->db, &next, err))
        return false;
    double wait_ms = next > 0 ? (next - clock_now()) * 1000 : SWEEP_MS;
    if (wait_ms < SWEEP_MS)
        look_within(gateway->housekeeping, wait_ms > TICK_MS ? (int64_t)wait_ms + 1 : TICK_MS);
    bool ok = wait_ms > 0 || store_grants_due(gateway->node->db, arena, clock_now(), &due, err);
    for (size_t i = 0; i < due.count; i++)
        chores_add(gateway->housekeeping->chores, expire_grant, due.items[i].id);
    return ok;
}

static void finish_run(void *gateway, const char *run)
{
    arena_t arena = {0};
    err_t err;
    if (!gateway_run_finish(gateway, &arena, run, NULL, &err))
        warn_of_failure(&err);
    arena_free(&arena);
}

static bool finish_abandoned(gateway_t *gateway, arena_t *arena, err_t *err)
{
    str_list_t runs = {0};
    bool ok = store_runs_abandoned(gateway->node->db, arena, &runs, err);
    for (size_t i = 0; i < runs.count; i++)
        chores_add(gateway->housekeeping->chores, finish_run, runs.items[i].ptr);
    return ok;
}

static bool remove_runs(gateway_t *gateway, const str_list_t *runs, err_t *err)
{
    bool ok = store_replays_remove_of(gateway->node->db, runs, err);
    for (size_t i = 0;
         i < runs->count && !gateway->node->closing && node_take_lease(gateway->node, LEASE, LEASE_SECONDS); i++)
        ok &= gateway_run_remove(gateway, runs->items[i].ptr, err);
    return ok;
}

static bool remove_old_tapes(gateway_t *gateway, arena_t *arena, err_t *err)
{
    double days = config_number(gateway->node->config, "tape_days");
    str_list_t runs = {0};
    if (days > 0 && !store_runs_older(gateway->node->db, arena, clock_now() - days * DAY, &runs, err))
        return false;
    if (runs.count > 0)
        log_info("removing tapes older than tape_days", LOG_NUM("tapes", runs.count));
    return remove_runs(gateway, &runs, err) &&
           (days == 0 || store_replays_purge(gateway->node->db, clock_now() - days * DAY, err)) &&
           (days == 0 || store_quotes_purge(gateway->node->db, clock_now() - days * DAY, err)) &&
           store_asked_tools_purge(gateway->node->db, err) && store_gate_purge(gateway->node->db, err) &&
           store_accounts_purge(gateway->node->db, err) && store_answers_purge(gateway->node->db, err) &&
           store_grants_purge(gateway->node->db, clock_now() - ENDED_GRANT_DAYS * DAY, err);
}

static bool remove_unused_bundles(gateway_t *gateway, arena_t *arena, err_t *err)
{
    (void)arena;
    const setup_t *setup = gateway_setup(gateway);
    bool ok = store_bundles_purge(gateway->node->db, setup->bundle, err);
    setup_release(setup);
    return ok;
}

static bool forget_copies(gateway_t *gateway, arena_t *arena, err_t *err)
{
    double before = clock_now() - DAY;
    return tape_forget_fetched(gateway->node->db, before, err) &&
           archive_forget_staged(arena, gateway->node->data, before, err);
}

static bool do_upkeep(gateway_t *gateway, const upkeep_t *steps, size_t count)
{
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        arena_t arena = {0};
        err_t err;
        if (!steps[i](gateway, &arena, &err)) {
            warn_of_failure(&err);
            ok = false;
        }
        arena_free(&arena);
    }
    return ok;
}

/* A run's memory is many small blocks, and glibc returns by itself only what lies at the end of a heap. A run that
 * began and ended between two sweeps shows only in the grants' version. */
static void give_back_memory(gateway_t *gateway)
{
    housekeeping_t *housekeeping = gateway->housekeeping;
    int64_t version = gateway->node->grants_version, open = gateway->node->counters[COUNTER_RECORDERS_OPEN];
    bool runs_ended = version != housekeeping->grants_version || open < housekeeping->tapes_open;
    bool has_settled = !runs_ended && housekeeping->sweeps_to_settle > 0 && --housekeeping->sweeps_to_settle == 0;
    if (runs_ended)
        housekeeping->sweeps_to_settle = SETTLING_SWEEPS;
    if (has_settled) {
        const setup_t *setup = gateway_setup(gateway);
        rules_free_spares(setup->bundle);
        setup_release(setup);
        db_close_spares(gateway->node->db);
    }
    if (runs_ended || has_settled)
        malloc_trim(0);
    housekeeping->grants_version = version;
    housekeeping->tapes_open = open;
}

static void keep_house(void *context)
{
    static const upkeep_t frequent[] = {revocations_retry, expire_grants};
    static const upkeep_t rare[] = {finish_abandoned, remove_old_tapes, remove_unused_bundles};
    gateway_t *gateway = context;
    housekeeping_t *housekeeping = gateway->housekeeping;
    int64_t sweep_in = housekeeping->swept_at == 0 ? 0 : housekeeping->swept_at + SWEEP_MS - clock_monotonic_ms();
    err_t err;
    if (gateway->fleet->is_cut_off(gateway->fleet)) {
        look_within(housekeeping, TICK_MS);
        return;
    }
    if (!do_upkeep(gateway, frequent, COUNT_OF(frequent)))
        look_within(housekeeping, TICK_MS);
    if (sweep_in > 0) {
        look_within(housekeeping, sweep_in);
        return;
    }
    housekeeping->swept_at = clock_monotonic_ms();
    const setup_t *setup = gateway_setup(gateway);
    if (!store_bundle_renew(gateway->node->db, setup->bundle, &err))
        log_warn("could not keep a copy of the rules", LOG_ERR(&err));
    setup_release(setup);
    give_back_memory(gateway);
    recorder_recover(gateway->recorder);
    do_upkeep(gateway, &(upkeep_t){forget_copies}, 1);
    if (node_take_lease(gateway->node, LEASE, LEASE_SECONDS)) {
        do_upkeep(gateway, rare, COUNT_OF(rare));
        store_lease_release(gateway->node->db, LEASE, gateway->node->id, &err);
    }
}

housekeeping_t *housekeeping_new(void)
{
    housekeeping_t *housekeeping = NEW(housekeeping_t);
    pthread_mutex_init(&housekeeping->lock, NULL);
    return housekeeping;
}

void housekeeping_start(gateway_t *gateway)
{
    housekeeping_t *housekeeping = gateway->housekeeping;
    housekeeping->chores = chores_open(gateway, "housekeeping");
    pthread_mutex_lock(&housekeeping->lock);
    housekeeping->ticker =
        ticker_start("housekeeping", gateway->node->hears_others ? SWEEP_MS : TICK_MS, keep_house, gateway);
    pthread_mutex_unlock(&housekeeping->lock);
    look_within(housekeeping, 0);
}

void housekeeping_look_soon(housekeeping_t *housekeeping)
{
    look_within(housekeeping, TICK_MS);
}

void housekeeping_stop(housekeeping_t *housekeeping)
{
    pthread_mutex_lock(&housekeeping->lock);
    ticker_t *ticker = housekeeping->ticker;
    housekeeping->ticker = NULL;
    pthread_mutex_unlock(&housekeeping->lock);
    if (!ticker)
        return;
    ticker_stop(ticker);
    chores_close(housekeeping->chores);
}

void housekeeping_close(housekeeping_t *housekeeping)
{
    if (housekeeping)
        pthread_mutex_destroy(&housekeeping->lock);
    free(housekeeping);
}
