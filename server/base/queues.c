/* A queue is always in one of three places: at rest with no job, in the line of those that want a thread, or with the
 * one thread that has its turn. After each job it goes to the back of the line, so a long backlog cannot keep a thread.
 *
 * One lock covers everything here, and is never held while a job runs or a thread is started. Whoever changes the line
 * hands its queues to idle threads. What needs a clock or a new thread is left to the dispatcher, which sleeps until
 * the next alarm, or until a running job becomes slow while the line waits. */
#include "base/queues.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/thread.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

#define RETIRE_MS 30000    /* a thread that has been idle for this long ends, unless the pool's width needs it */
#define START_AGAIN_MS 100 /* after the system refused a thread */

typedef struct queue {
    char *key;
    void *state;
    job_t *first, **last;
    size_t bytes; /* of its jobs, the one that is running too */
    bool at_rest;
    job_t alarm;
    bool alarm_is_queued;
    int64_t alarm_at;
    size_t alarm_place; /* in the heap, from 1; 0 if no alarm is set */
    TAILQ_ENTRY(queue) in_line;
} queue_t;

/* Stands in a queue for a caller of queues_run_here. Of the jobs in a queue, only it and the alarm have no `run`. */
typedef struct {
    job_t job;
    pthread_cond_t wake;
    bool has_turn;
} guest_t;

typedef struct pool_thread {
    pthread_cond_t wake;
    queue_t *queue; /* NULL while it is idle */
    int64_t busy_since;
    TAILQ_ENTRY(pool_thread) link;
} pool_thread_t;

struct queues {
    queues_options_t options;
    pthread_mutex_t lock;
    map_t by_key;
    TAILQ_HEAD(, queue) line;
    size_t line_length, heavy_bytes;
    queue_t **alarms; /* a binary heap, with the soonest at 1 */
    size_t alarm_count, alarm_capacity;

    TAILQ_HEAD(, pool_thread) idle, busy; /* the latest to join stands first in each */
    size_t thread_count, busy_count;
    bool thread_is_starting;
    pthread_t last_retired; /* which the next to end will join */
    bool has_retired;

    pthread_t dispatcher;
    pthread_cond_t wake_dispatcher;
    int64_t dispatcher_wakes_at;
    bool closing;
};

static void need_dispatcher_at(queues_t *queues, int64_t time)
{
    if (time >= queues->dispatcher_wakes_at)
        return;
    queues->dispatcher_wakes_at = time;
    pthread_cond_signal(&queues->wake_dispatcher);
}

static bool is_over(const queues_t *queues)
{
    return queues->closing && queues->by_key.count == 0;
}

/* ---- Alarms ---- */

static void place_alarm(queues_t *queues, queue_t *queue, size_t place)
{
    queue_t **heap = queues->alarms;
    for (; place > 1 && heap[place / 2]->alarm_at > queue->alarm_at; place /= 2)
        (heap[place] = heap[place / 2])->alarm_place = place;
    for (size_t child; (child = 2 * place) <= queues->alarm_count; place = child) {
        child += child < queues->alarm_count && heap[child + 1]->alarm_at < heap[child]->alarm_at;
        if (heap[child]->alarm_at >= queue->alarm_at)
            break;
        (heap[place] = heap[child])->alarm_place = place;
    }
    (heap[place] = queue)->alarm_place = place;
}

static void clear_alarm(queues_t *queues, queue_t *queue)
{
    if (queue->alarm_place == 0)
        return;
    queue_t *last = queues->alarms[queues->alarm_count--];
    if (last != queue)
        place_alarm(queues, last, queue->alarm_place);
    queue->alarm_place = 0;
}

static void set_alarm(queues_t *queues, queue_t *queue, int64_t time)
{
    clear_alarm(queues, queue);
    if (time == THREAD_NEVER)
        return;
    if (++queues->alarm_count >= queues->alarm_capacity) {
        queues->alarm_capacity = 2 * queues->alarm_count;
        queues->alarms = mem_resize(queues->alarms, queues->alarm_capacity, sizeof(queue_t *));
    }
    queue->alarm_at = time;
    place_alarm(queues, queue, queues->alarm_count);
    need_dispatcher_at(queues, time);
}

/* ---- Queues ---- */

static queue_t *queue_of(queues_t *queues, const char *key)
{
    queue_t *queue = map_get(&queues->by_key, str_of(key));
    if (queue)
        return queue;
    queue = NEW(queue_t);
    *queue = (queue_t){.key = mem_cstr(str_of(key)), .last = &queue->first, .at_rest = true};
    map_put(&queues->by_key, str_of(queue->key), queue);
    return queue;
}

static bool is_heavy(const queues_t *queues, const queue_t *queue)
{
    return queue->bytes > queues->options.heavy_bytes;
}

static void set_bytes(queues_t *queues, queue_t *queue, size_t bytes)
{
    queues->heavy_bytes -= is_heavy(queues, queue) ? queue->bytes : 0;
    queue->bytes = bytes;
    queues->heavy_bytes += is_heavy(queues, queue) ? queue->bytes : 0;
}

static job_t *take_job(queue_t *queue)
{
    job_t *job = queue->first;
    queue->first = job->next;
    if (!queue->first)
        queue->last = &queue->first;
    if (job == &queue->alarm)
        queue->alarm_is_queued = false;
    return job;
}

/* For a queue that has a job, and is neither with a thread nor in the line. */
static void offer_turn(queues_t *queues, queue_t *queue)
{
    queue->at_rest = false;
    if (queue->first->run || queue->first == &queue->alarm) {
        TAILQ_INSERT_TAIL(&queues->line, queue, in_line);
        queues->line_length++;
    } else {
        guest_t *guest = (guest_t *)take_job(queue);
        guest->has_turn = true;
        pthread_cond_signal(&guest->wake);
    }
}

/* It may free the queue. */
static void end_turn(queues_t *queues, queue_t *queue)
{
    queue->at_rest = true;
    if (queue->first) {
        offer_turn(queues, queue);
    } else if (!queue->state) {
        map_remove(&queues->by_key, str_of(queue->key));
        free(queue->key);
        free(queue);
        if (is_over(queues))
            need_dispatcher_at(queues, 0);
    }
}

static void add_job(queues_t *queues, queue_t *queue, job_t *job)
{
    job->next = NULL;
    *queue->last = job;
    queue->last = &job->next;
    set_bytes(queues, queue, queue->bytes + job->bytes);
    if (queue->at_rest)
        offer_turn(queues, queue);
}

static void ring(queues_t *queues, queue_t *queue)
{
    clear_alarm(queues, queue);
    if (queue->alarm_is_queued)
        return;
    queue->alarm_is_queued = true;
    add_job(queues, queue, &queue->alarm);
}

/* Lets go of the lock while the job runs. The queue is no longer the caller's afterwards. */
static void take_turn(queues_t *queues, queue_t *queue, job_t *job, worker_t *worker)
{
    size_t bytes = job->bytes; /* a job may free itself */
    worker->key = queue->key;
    worker->state = queue->state;
    worker->closing = queues->closing && !queue->first;
    pthread_mutex_unlock(&queues->lock);
    if (job != &queue->alarm)
        job->run(job, worker);
    else if (worker->state)
        queues->options.on_alarm(worker);
    int64_t alarm_at = worker->state ? queues->options.after_job(worker) : THREAD_NEVER;
    arena_reset(&worker->scratch);
    pthread_mutex_lock(&queues->lock);
    queue->state = worker->state;
    set_bytes(queues, queue, queue->bytes - bytes);
    set_alarm(queues, queue, queue->state ? alarm_at : THREAD_NEVER);
    end_turn(queues, queue);
}

/* ---- Threads ---- */

/* The time from which fewer than `width` of the running jobs are not slow. */
static int64_t room_at(const queues_t *queues)
{
    if (queues->busy_count < queues->options.width)
        return 0;
    const pool_thread_t *thread = TAILQ_FIRST(&queues->busy);
    for (size_t i = 1; i < queues->options.width; i++)
        thread = TAILQ_NEXT(thread, link);
    return thread->busy_since + QUEUES_SLOW_MS;
}

static bool may_start_thread(const queues_t *queues)
{
    return queues->line_length > 0 && TAILQ_EMPTY(&queues->idle) && !queues->thread_is_starting &&
           queues->thread_count < queues->options.width + queues->options.max_slow;
}

static void hand_out(queues_t *queues)
{
    int64_t now = queues->line_length > 0 ? clock_monotonic_ms() : 0;
    while (queues->line_length > 0 && !TAILQ_EMPTY(&queues->idle) && room_at(queues) <= now) {
        pool_thread_t *thread = TAILQ_FIRST(&queues->idle);
        thread->queue = TAILQ_FIRST(&queues->line);
        thread->busy_since = now;
        TAILQ_REMOVE(&queues->line, thread->queue, in_line);
        TAILQ_REMOVE(&queues->idle, thread, link);
        TAILQ_INSERT_HEAD(&queues->busy, thread, link);
        queues->line_length--;
        queues->busy_count++;
        pthread_cond_signal(&thread->wake);
    }
    if (may_start_thread(queues) || (queues->line_length > 0 && !TAILQ_EMPTY(&queues->idle)))
        need_dispatcher_at(queues, room_at(queues));
}

/* False if the thread should end instead. */
static bool wait_for_queue(queues_t *queues, pool_thread_t *self)
{
    TAILQ_INSERT_HEAD(&queues->idle, self, link);
    hand_out(queues);
    for (bool in_time = true; !self->queue;) {
        bool is_spare = queues->thread_count > queues->options.width;
        if (is_over(queues) || (is_spare && !in_time)) {
            TAILQ_REMOVE(&queues->idle, self, link);
            return false;
        }
        in_time =
            thread_wait_until(&self->wake, &queues->lock, is_spare ? clock_monotonic_ms() + RETIRE_MS : THREAD_NEVER);
    }
    return true;
}

/* Lets go of the lock. */
static void retire(queues_t *queues)
{
    pthread_t earlier = queues->last_retired;
    bool joins = queues->has_retired;
    queues->last_retired = pthread_self();
    queues->has_retired = true;
    queues->thread_count--;
    need_dispatcher_at(queues, 0);
    pthread_mutex_unlock(&queues->lock);
    if (joins)
        pthread_join(earlier, NULL);
}

static void *work(void *context)
{
    queues_t *queues = context;
    pool_thread_t self = {0};
    worker_t worker = {.context = queues->options.context};
    thread_condition_init(&self.wake);
    /* Waking a worker must not take the processor from the loop, or from the agent that it just answered. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&queues->lock);
    queues->thread_is_starting = false;
    while (wait_for_queue(queues, &self)) {
        take_turn(queues, self.queue, take_job(self.queue), &worker);
        self.queue = NULL;
        TAILQ_REMOVE(&queues->busy, &self, link);
        queues->busy_count--;
    }
    retire(queues);
    pthread_cond_destroy(&self.wake);
    arena_free(&worker.scratch);
    return NULL;
}

/* Lets go of the lock meanwhile. If the system refuses, the line waits for the threads that there are. */
static void start_thread(queues_t *queues)
{
    pthread_t thread;
    queues->thread_is_starting = true;
    queues->thread_count++;
    pthread_mutex_unlock(&queues->lock);
    bool started = thread_try_start(queues->options.thread_name, work, queues, &thread);
    if (!started)
        clock_sleep_ms(START_AGAIN_MS);
    pthread_mutex_lock(&queues->lock);
    if (!started) {
        queues->thread_is_starting = false;
        queues->thread_count--;
    }
}

static void *dispatch(void *context)
{
    queues_t *queues = context;
    pthread_mutex_lock(&queues->lock);
    while (!is_over(queues) || queues->thread_count > 0) {
        int64_t now = clock_monotonic_ms();
        while (queues->alarm_count > 0 && queues->alarms[1]->alarm_at <= now)
            ring(queues, queues->alarms[1]);
        queues->dispatcher_wakes_at = queues->alarm_count > 0 ? queues->alarms[1]->alarm_at : THREAD_NEVER;
        hand_out(queues);
        if (is_over(queues) && !TAILQ_EMPTY(&queues->idle))
            pthread_cond_signal(&TAILQ_FIRST(&queues->idle)->wake);
        if (may_start_thread(queues) && room_at(queues) <= now)
            start_thread(queues);
        else
            thread_wait_until(&queues->wake_dispatcher, &queues->lock, queues->dispatcher_wakes_at);
    }
    pthread_mutex_unlock(&queues->lock);
    return NULL;
}

queues_t *queues_open(queues_options_t options)
{
    queues_t *queues = NEW(queues_t);
    queues->options = options;
    pthread_mutex_init(&queues->lock, NULL);
    thread_condition_init(&queues->wake_dispatcher);
    TAILQ_INIT(&queues->line);
    TAILQ_INIT(&queues->idle);
    TAILQ_INIT(&queues->busy);
    queues->dispatcher = thread_start("dispatcher", dispatch, queues);
    return queues;
}

void queues_close(queues_t *queues)
{
    size_t cursor = 0;
    pthread_mutex_lock(&queues->lock);
    queues->closing = true;
    for (const map_entry_t *entry; (entry = map_next(&queues->by_key, &cursor));)
        ring(queues, entry->value);
    need_dispatcher_at(queues, 0);
    pthread_mutex_unlock(&queues->lock);
    pthread_join(queues->dispatcher, NULL);
    if (queues->has_retired)
        pthread_join(queues->last_retired, NULL);
    pthread_cond_destroy(&queues->wake_dispatcher);
    pthread_mutex_destroy(&queues->lock);
    map_free(&queues->by_key);
    free(queues->alarms);
    free(queues);
}

void queues_submit(queues_t *queues, const char *key, job_t *job)
{
    pthread_mutex_lock(&queues->lock);
    add_job(queues, queue_of(queues, key), job);
    hand_out(queues);
    pthread_mutex_unlock(&queues->lock);
}

bool queues_submit_if_idle(queues_t *queues, const char *key, job_t *job)
{
    pthread_mutex_lock(&queues->lock);
    queue_t *queue = queue_of(queues, key);
    bool is_idle = queue->at_rest;
    if (is_idle)
        add_job(queues, queue, job);
    hand_out(queues);
    pthread_mutex_unlock(&queues->lock);
    return is_idle;
}

void queues_run_here(queues_t *queues, const char *key, job_t *job)
{
    guest_t guest = {.job.bytes = job->bytes, .wake = PTHREAD_COND_INITIALIZER};
    worker_t worker = {.context = queues->options.context};
    pthread_mutex_lock(&queues->lock);
    queue_t *queue = queue_of(queues, key);
    add_job(queues, queue, &guest.job);
    while (!guest.has_turn)
        pthread_cond_wait(&guest.wake, &queues->lock);
    take_turn(queues, queue, job, &worker);
    hand_out(queues);
    pthread_mutex_unlock(&queues->lock);
    pthread_cond_destroy(&guest.wake);
    arena_free(&worker.scratch);
}

void queues_ring(queues_t *queues, const char *key)
{
    pthread_mutex_lock(&queues->lock);
    queue_t *queue = map_get(&queues->by_key, str_of(key));
    if (queue)
        ring(queues, queue);
    hand_out(queues);
    pthread_mutex_unlock(&queues->lock);
}

queues_backlog_t queues_backlog(queues_t *queues, const char *key)
{
    pthread_mutex_lock(&queues->lock);
    const queue_t *queue = map_get(&queues->by_key, str_of(key));
    queues_backlog_t backlog = {queue && is_heavy(queues, queue), queues->heavy_bytes, queue ? queue->bytes : 0};
    pthread_mutex_unlock(&queues->lock);
    return backlog;
}

queues_load_t queues_load(queues_t *queues)
{
    pthread_mutex_lock(&queues->lock);
    queues_load_t load = {queues->thread_count, queues->busy_count, queues->line_length};
    pthread_mutex_unlock(&queues->lock);
    return load;
}
