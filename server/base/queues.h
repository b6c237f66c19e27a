/* One queue of jobs for each key, over one pool of threads. A key is usually a run's name.
 *
 * The jobs of one key run one at a time, in the order in which they came, so what belongs to a key needs no lock. A
 * key never waits for another key's job for longer than QUEUES_SLOW_MS: the pool runs `width` jobs at once, and a job
 * that has lasted that long no longer counts as one of them. Only when `max_slow` jobs are slow together do other
 * keys wait for a thread. A caller that needs a job's result lends its own thread, and so needs none of the pool's. */
#pragma once

#include "base/arena.h"
#include "base/thread.h"

#include <stddef.h>

/* The struct that a job, or any other member, is a part of. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define QUEUES_SLOW_MS 5

typedef struct queues queues_t;

/* A thread while it has one key's turn. */
typedef struct {
    void *context; /* the pool's */
    const char *key;
    void *state;     /* kept for the key from one job to the next; the queue lasts until this is NULL */
    arena_t scratch; /* emptied after each job */
    bool closing;    /* the pool is closing, and nothing else is queued for this key */
} worker_t;

typedef struct job {
    void (*run)(struct job *job, worker_t *worker);
    size_t bytes; /* of memory that it holds until it has run, for queues_backlog; may be 0 */
    struct job *next;
} job_t;

typedef struct {
    void *context;
    const char *thread_name;
    size_t width, max_slow;
    size_t heavy_bytes; /* a key whose jobs hold more is heavy */
    /* Both are called only for a key that has a `state`. The first follows every job and every alarm, and gives the
     * time of the key's next alarm, by clock_monotonic_ms. */
    int64_t (*after_job)(worker_t *worker);
    void (*on_alarm)(worker_t *worker);
} queues_options_t;

queues_t *queues_open(queues_options_t options);

/* Rings every key's alarm, and waits until no key has a job or a `state`. Meanwhile only jobs may submit jobs. */
void queues_close(queues_t *queues);

/* From any thread, the loop too. */
void queues_submit(queues_t *queues, const char *key, job_t *job);

/* The same, unless the key has a job already. */
bool queues_submit_if_idle(queues_t *queues, const char *key, job_t *job);

/* Waits for the jobs that the key has now, and then runs this one on the calling thread. */
void queues_run_here(queues_t *queues, const char *key, job_t *job);

/* Rings the key's alarm now, if it has a queue. */
void queues_ring(queues_t *queues, const char *key);

typedef struct {
    size_t threads, busy_threads;
    size_t waiting_keys; /* that have a job and no thread */
} queues_load_t;

queues_load_t queues_load(queues_t *queues);

typedef struct {
    bool is_heavy;      /* the key that was asked about */
    size_t heavy_bytes; /* of all heavy keys together */
    size_t bytes;       /* of that key's jobs, the one that is running too */
} queues_backlog_t;

queues_backlog_t queues_backlog(queues_t *queues, const char *key);
