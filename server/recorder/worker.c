/* What happens to an open run between its jobs. Each run has a queue of its own (base/queues.h), and whichever thread
 * has that queue's turn is the run's worker, so the run's state needs no lock.
 *
 * A run's alarm repeats the jobs that were deferred, flushes its index, and puts it away once it is idle. Runs share
 * one budget of memory, `recording.cache`. No worker touches another's run: past the budget, it flags the runs that
 * were used longest ago and rings their alarms, and each then frees its own memory.
 *
 * Calls that wait to be recorded share `recording.queue`. A run that holds more than a small part of it is heavy. Heavy
 * runs are slowed first and can never fill it, so a run that is stuck costs the others neither a wait nor a gap. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "recorder/forget.h"
#include "recorder/internal.h"

#include <sched.h>
#include <stdlib.h>

#define MAX_WIDTH 16
#define MAX_SLOW_RUNS 128
#define HEAVY_PART 64          /* of the recording queue */
#define ACCOUNTS_FRESH_MS 1000 /* how soon a single node sees what a command beside it has charged */
#define ROUND_MS 3
#define IDLE_MS (15 * 60 * 1000)

typedef struct {
    job_t job;
    recorder_work_t work;
    void *context;
    err_t *err;
    bool ok;
} errand_t;

void worker_defer(worker_t *worker, job_t *job)
{
    open_run_t *run = run_of(worker, worker->key);
    if (!run->deferred) {
        run->last_deferred = &run->deferred;
        run->next_round_at = clock_monotonic_ms() + ROUND_MS;
    }
    job->next = NULL;
    *run->last_deferred = job;
    run->last_deferred = &job->next;
}

void run_defer(open_run_t *run, job_t *job)
{
    worker_defer(run->worker, job);
    run->has_deferred_call = true;
}

static void repeat_deferred(open_run_t *run)
{
    job_t *job = run->deferred;
    run->deferred = NULL;
    run->has_deferred_call = false;
    for (job_t *next; job; job = next) {
        next = job->next;
        job->run(job, run->worker);
        arena_reset(&run->worker->scratch);
    }
}

static void leave_cache(recorder_t *recorder, open_run_t *run)
{
    if (run->cache.bytes > 0)
        TAILQ_REMOVE(&recorder->cached, run, cache.link);
    recorder->cached_bytes -= run->cache.bytes;
    run->cache.bytes = 0;
}

/* Down to three quarters, so that this is rare. */
static void evict_oldest(recorder_t *recorder, const open_run_t *own)
{
    while (recorder->cached_bytes > recorder->cache_limit / 4 * 3) {
        open_run_t *run = TAILQ_FIRST(&recorder->cached);
        leave_cache(recorder, run);
        run->cache.evicted = true;
        if (run != own)
            queues_ring(recorder->queues, run->name);
    }
}

/* Charges the run's memory to the cache, as its newest. */
static void enter_cache(recorder_t *recorder, open_run_t *run, size_t bytes)
{
    pthread_mutex_lock(&recorder->cache_lock);
    leave_cache(recorder, run);
    run->cache.evicted = false;
    run->cache.bytes = bytes;
    recorder->cached_bytes += bytes;
    if (bytes > 0)
        TAILQ_INSERT_TAIL(&recorder->cached, run, cache.link);
    if (recorder->cached_bytes > recorder->cache_limit)
        evict_oldest(recorder, run);
    pthread_mutex_unlock(&recorder->cache_lock);
}

static void on_alarm(worker_t *worker)
{
    open_run_t *run = worker->state;
    run->worker = worker;
    if (run->deferred && clock_monotonic_ms() >= run->next_round_at)
        repeat_deferred(run);
    if (run->is_dirty && clock_monotonic_ms() >= run_plan_flush(run) && !worker->closing)
        run_flush_or_postpone(run);
}

static bool is_done_with(open_run_t *run)
{
    err_t err;
    if (run->deferred)
        return false;
    if (!run->worker->closing)
        return !run->is_dirty && (run_is_empty(run) || clock_monotonic_ms() - run->used_at >= IDLE_MS);
    if (!run_flush(run, &err)) {
        node_note_recording(run->recorder->node, &err);
        log_error("could not write a tape's index; the next start will", LOG_CSTR("run", run->name), LOG_ERR(&err));
    }
    return true;
}

static int64_t after_job(worker_t *worker)
{
    recorder_t *recorder = worker->context;
    open_run_t *run = worker->state;
    run->worker = worker;
    if (!run->is_dirty)
        late_indexes_remove(recorder->late_indexes, &run->late_index);
    if (is_done_with(run)) {
        enter_cache(recorder, run, 0);
        run_put_away(run);
        return THREAD_NEVER;
    }
    if (run->was_used)
        enter_cache(recorder, run, run_weigh(run));
    run->was_used = false;
    if (run->cache.evicted)
        run_shrink(run);
    run->worker = NULL;
    return run->deferred ? run->next_round_at : run->is_dirty ? run_plan_flush(run) : run->used_at + IDLE_MS;
}

static size_t choose_width(const recorder_t *recorder)
{
    int64_t least = recorder->fleet->least_workers;
    cpu_set_t processors;
    int64_t count = config_int(recorder->node->config, "recording.workers");
    if (count > 0)
        return (size_t)count;
    count = sched_getaffinity(0, sizeof processors, &processors) == 0 ? CPU_COUNT(&processors) : MAX_WIDTH;
    return (size_t)(count < least ? least : count > MAX_WIDTH ? MAX_WIDTH : count);
}

/* Left alone, ext4 takes all runs' files from the same groups of inodes. Without a journal it then passes over every
 * inode that was freed there in the last minutes, for each new file, which can cost more than the rest of a step. */
static void spread_runs(const node_t *node)
{
    arena_t arena = {0};
    const char *folder = fs_join(&arena, db_data(node->db), "tapes");
    /* If it cannot be made, the first step says so. */
    if (fs_make_folder(folder, &(err_t){0}))
        fs_spread_folders(folder);
    arena_free(&arena);
}

recorder_t *recorder_open(fleet_t *fleet, today_t *today, recorder_hooks_t hooks)
{
    recorder_t *recorder = NEW(recorder_t);
    const config_t *config = fleet->node->config;
    *recorder = (recorder_t){.node = fleet->node,
                             .fleet = fleet,
                             .today = today,
                             .hooks = hooks,
                             .queue_limit = config_int(config, "recording.queue"),
                             .index_lag = config_int(config, "recording.index_lag"),
                             .cache_limit = (size_t)config_int(config, "recording.cache")};
    pthread_mutex_init(&recorder->cache_lock, NULL);
    TAILQ_INIT(&recorder->cached);
    recorder->accounts = accounts_open(fleet->node->db, fleet->has_one_data_folder ? ACCOUNTS_FRESH_MS : 0);
    recorder->meter = spend_meter_open(config);
    recorder->logs_calls = config_bool(config, "log_calls");
    stages_order(recorder);
    recovery_open_journal(recorder);
    recorder->queues = queues_open((queues_options_t){.context = recorder,
                                                      .thread_name = "recorder",
                                                      .width = choose_width(recorder),
                                                      .max_slow = MAX_SLOW_RUNS,
                                                      .heavy_bytes = (size_t)recorder->queue_limit / HEAVY_PART,
                                                      .after_job = after_job,
                                                      .on_alarm = on_alarm});
    /* A node cannot ask another for its indexes. */
    if (!fleet->others_finish_runs)
        recorder->late_indexes = late_indexes_start(recorder->journal, recorder->queues);
    if (fleet->has_one_data_folder)
        spread_runs(fleet->node);
    return recorder;
}

void recorder_stop(recorder_t *recorder)
{
    late_indexes_stop(recorder->late_indexes);
    queues_close(recorder->queues);
}

void recorder_close(recorder_t *recorder, bool leaves_work)
{
    if (leaves_work)
        journal_keep(recorder->journal);
    late_indexes_free(recorder->late_indexes);
    journal_close(recorder->journal);
    pthread_mutex_destroy(&recorder->cache_lock);
    accounts_close(recorder->accounts);
    spend_meter_close(recorder->meter);
    free(recorder);
}

accounts_t *recorder_accounts(const recorder_t *recorder)
{
    return recorder->accounts;
}

spend_meter_t *recorder_meter(const recorder_t *recorder)
{
    return recorder->meter;
}

void recorder_describe(const recorder_t *recorder, arena_t *arena, json_t *status)
{
    queues_load_t load = queues_load(recorder->queues);
    json_set(arena, status, "journal", json_bool(arena, journal_has_file(recorder->journal)));
    json_set(arena, status, "threads", json_int(arena, (int64_t)load.threads));
    json_set(arena, status, "busy_threads", json_int(arena, (int64_t)load.busy_threads));
    json_set(arena, status, "waiting_runs", json_int(arena, (int64_t)load.waiting_keys));
}

bool recorder_queue_is_busy(const recorder_t *recorder)
{
    return recorder->node->counters[COUNTER_QUEUED_BYTES] > recorder->queue_limit / 2;
}

void recorder_submit(recorder_t *recorder, const char *key, job_t *job)
{
    queues_submit(recorder->queues, key, job);
}

static void forget(job_t *job, worker_t *worker)
{
    free(job);
    if (!worker->state)
        return;
    open_run_t *run = run_of(worker, worker->key);
    run_flush_or_postpone(run);
    run_shrink(run);
}

void recorder_forget_soon(recorder_t *recorder, const char *run)
{
    job_t *job = NEW(job_t);
    job->run = forget;
    queues_submit(recorder->queues, run, job);
}

bool recorder_is_behind(const recorder_t *recorder, const char *run)
{
    int64_t queued = recorder->node->counters[COUNTER_QUEUED_BYTES];
    if (!recorder_queue_is_busy(recorder))
        return false;
    queues_backlog_t backlog = queues_backlog(recorder->queues, run);
    int64_t heavy = (int64_t)backlog.heavy_bytes;
    return backlog.is_heavy || queued - heavy > (recorder->queue_limit - heavy) / 2;
}

bool recorder_has_room(const recorder_t *recorder, const char *run, size_t bytes)
{
    int64_t queued = recorder->node->counters[COUNTER_QUEUED_BYTES], for_heavy = recorder->queue_limit / 4 * 3;
    if (queued == 0 || queued + (int64_t)bytes <= for_heavy)
        return true;
    queues_backlog_t backlog = queues_backlog(recorder->queues, run);
    return queued + (int64_t)bytes <= recorder->queue_limit &&
           (!backlog.is_heavy || (int64_t)(backlog.heavy_bytes + bytes) <= for_heavy);
}

static void run_errand(job_t *job, worker_t *worker)
{
    errand_t *errand = CONTAINER_OF(job, errand_t, job);
    open_run_t *run = errand->work ? run_of(worker, worker->key) : NULL;
    errand->ok = !run || errand->work(run, errand->context, errand->err);
    if (errand->ok && run && run->recorder->fleet->others_finish_runs && run->tape &&
        tape_recorder_has_notes(run->tape))
        errand->ok = run_flush(run, errand->err);
}

bool recorder_with_run(recorder_t *recorder, const char *run, recorder_work_t work, void *context, err_t *err)
{
    errand_t errand = {.job.run = run_errand, .work = work, .context = context, .err = err};
    queues_run_here(recorder->queues, run, &errand.job);
    return errand.ok;
}
