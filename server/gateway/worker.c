/* The threads that record. Each run belongs to one, so its state needs no lock. */
#include "base/clock.h"
#include "base/mem.h"
#include "gateway/internal.h"

#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>

#define MIN_WORKERS 2
#define MIN_FLEET_WORKERS 8 /* they spend most of their time waiting for the database */
#define MAX_WORKERS 16
#define ROUND_MS 3

typedef struct {
    job_t job;
    const char *run;
    gateway_work_t work;
    void *context;
    err_t *err;
    bool ok;
    sem_t done;
} errand_t;

static job_t *take_job(worker_t *worker, int64_t deadline, bool *stopping)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->first && (!worker->stopping || worker->deferred) &&
           thread_wait_until(&worker->wake, &worker->lock, deadline))
        continue;
    job_t *job = worker->first;
    if (job) {
        worker->first = job->next;
        worker->last = job->next ? worker->last : &worker->first;
    }
    *stopping = worker->stopping && !job && !worker->deferred;
    pthread_mutex_unlock(&worker->lock);
    return job;
}

static void run_job(worker_t *worker, job_t *job)
{
    job->run(job, worker);
    arena_reset(&worker->scratch);
}

void worker_defer(worker_t *worker, job_t *job)
{
    if (!worker->deferred) {
        worker->last_deferred = &worker->deferred;
        worker->next_round_at = clock_monotonic_ms() + ROUND_MS;
    }
    job->next = NULL;
    *worker->last_deferred = job;
    worker->last_deferred = &job->next;
}

void run_defer(gateway_run_t *run, job_t *job)
{
    worker_defer(run->worker, job);
    run->deferred_in = run->worker->round + 1;
}

bool run_has_deferred(const gateway_run_t *run)
{
    return run->deferred_in == run->worker->round + 1;
}

static void run_deferred(worker_t *worker)
{
    job_t *job = worker->deferred;
    worker->deferred = NULL;
    worker->round++;
    for (job_t *next; job; job = next) {
        next = job->next;
        run_job(worker, job);
    }
}

static void *work(void *context)
{
    worker_t *worker = context;
    /* Waking a worker must not take the processor from the loop, or from the agent that it just answered. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (bool stopping = false; !stopping;) {
        if (worker->deferred && clock_monotonic_ms() >= worker->next_round_at)
            run_deferred(worker);
        int64_t deadline = runs_tend(worker, false);
        job_t *job = take_job(worker, worker->deferred ? worker->next_round_at : deadline, &stopping);
        if (job)
            run_job(worker, job);
    }
    return NULL;
}

static size_t choose_count(const gateway_t *gateway)
{
    int64_t least = gateway->fleet ? MIN_FLEET_WORKERS : MIN_WORKERS;
    cpu_set_t processors;
    int64_t count = config_int(gateway->config, "recording.workers");
    if (count > 0)
        return (size_t)count;
    count = sched_getaffinity(0, sizeof processors, &processors) == 0 ? CPU_COUNT(&processors) : MAX_WORKERS;
    return (size_t)(count < least ? least : count > MAX_WORKERS ? MAX_WORKERS : count);
}

void workers_start(gateway_t *gateway)
{
    gateway->worker_count = choose_count(gateway);
    gateway->cache_per_worker = (size_t)config_int(gateway->config, "recording.cache") / gateway->worker_count;
    gateway->workers = mem_zeroed(gateway->worker_count, sizeof(worker_t));
    for (worker_t *worker = gateway->workers; worker < gateway->workers + gateway->worker_count; worker++) {
        worker->gateway = gateway;
        worker->last = &worker->first;
        TAILQ_INIT(&worker->by_use);
        TAILQ_INIT(&worker->by_flush);
        pthread_mutex_init(&worker->lock, NULL);
        thread_condition_init(&worker->wake);
        worker->thread = thread_start("recorder", work, worker);
    }
}

void workers_stop(gateway_t *gateway)
{
    worker_t *end = gateway->workers + gateway->worker_count;
    for (worker_t *worker = gateway->workers; worker < end; worker++) {
        pthread_mutex_lock(&worker->lock);
        worker->stopping = true;
        pthread_cond_signal(&worker->wake);
        pthread_mutex_unlock(&worker->lock);
    }
    for (worker_t *worker = gateway->workers; worker < end; worker++)
        pthread_join(worker->thread, NULL);
    /* One worker may have handed a late call to another that had already stopped. */
    for (worker_t *worker = gateway->workers; worker < end; worker++) {
        bool stopping;
        for (job_t *job; (job = take_job(worker, 0, &stopping));)
            run_job(worker, job);
        for (; worker->deferred; clock_sleep_ms(ROUND_MS))
            run_deferred(worker);
        runs_tend(worker, true);
        map_free(&worker->runs);
        arena_free(&worker->scratch);
    }
    free(gateway->workers);
}

void workers_submit(gateway_t *gateway, const char *key, job_t *job)
{
    worker_t *worker = &gateway->workers[str_hash(str_of(key)) % gateway->worker_count];
    job->next = NULL;
    pthread_mutex_lock(&worker->lock);
    *worker->last = job;
    worker->last = &job->next;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
}

static void run_errand(job_t *job, worker_t *worker)
{
    errand_t *errand = CONTAINER_OF(job, errand_t, job);
    gateway_run_t *run = errand->work ? run_of(worker, errand->run) : NULL;
    errand->ok = !run || errand->work(run, errand->context, errand->err);
    /* Another node may finish the run at any moment, and knows only what is stored. */
    if (errand->ok && run && worker->gateway->fleet && run->recorder && tape_recorder_has_notes(run->recorder))
        errand->ok = run_flush(run, errand->err);
    sem_post(&errand->done);
}

bool gateway_with_run(gateway_t *gateway, const char *run, gateway_work_t work_on_run, void *context, err_t *err)
{
    errand_t errand = {.job.run = run_errand, .run = run, .work = work_on_run, .context = context, .err = err};
    sem_init(&errand.done, 0, 0);
    workers_submit(gateway, run, &errand.job);
    while (sem_wait(&errand.done) != 0)
        continue;
    sem_destroy(&errand.done);
    return errand.ok;
}
