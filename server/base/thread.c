#include "base/thread.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/mem.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct ticker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    int64_t interval_ms;
    int64_t due_at; /* INT64_MAX during a tick, until the next one is asked for */
    void (*tick)(void *context);
    void *context;
};

bool thread_try_start(const char *name, void *(*run)(void *), void *context, pthread_t *thread)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause == 0)
        pthread_setname_np(*thread, name);
    errno = cause;
    return cause == 0;
}

pthread_t thread_start(const char *name, void *(*run)(void *), void *context)
{
    pthread_t thread;
    if (!thread_try_start(name, run, context, &thread)) {
        log_error("cannot start a thread", LOG_CSTR("thread", name), LOG_CSTR("error", strerror(errno)));
        log_drain();
        abort();
    }
    return thread;
}

void thread_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline)
{
    if (deadline == THREAD_NEVER)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec until = {.tv_sec = deadline / 1000, .tv_nsec = deadline % 1000 * 1000000};
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}

void thread_sleep_while(_Atomic uint32_t *word, uint32_t value, const struct timespec *longest)
{
    syscall(SYS_futex, word, FUTEX_WAIT, value, longest, NULL, 0);
}

void thread_wake_sleepers(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void *run_ticker(void *context)
{
    ticker_t *ticker = context;
    fault_in_background(true);
    pthread_mutex_lock(&ticker->lock);
    while (!ticker->stopping) {
        int64_t deadline = clock_monotonic_ms() + ticker->interval_ms;
        ticker->due_at = deadline < ticker->due_at ? deadline : ticker->due_at;
        while (!ticker->stopping && clock_monotonic_ms() < ticker->due_at)
            thread_wait_until(&ticker->changed, &ticker->lock, ticker->due_at);
        if (ticker->stopping)
            break;
        ticker->due_at = INT64_MAX;
        pthread_mutex_unlock(&ticker->lock);
        ticker->tick(ticker->context);
        pthread_mutex_lock(&ticker->lock);
    }
    pthread_mutex_unlock(&ticker->lock);
    return NULL;
}

ticker_t *ticker_start(const char *name, int64_t interval_ms, void (*tick)(void *context), void *context)
{
    ticker_t *ticker = NEW(ticker_t);
    *ticker = (ticker_t){.interval_ms = interval_ms, .due_at = INT64_MAX, .tick = tick, .context = context};
    pthread_mutex_init(&ticker->lock, NULL);
    thread_condition_init(&ticker->changed);
    ticker->thread = thread_start(name, run_ticker, ticker);
    return ticker;
}

void ticker_hasten(ticker_t *ticker, int64_t ms)
{
    int64_t due_at = ms > 0 ? clock_monotonic_ms() + ms : 0;
    pthread_mutex_lock(&ticker->lock);
    if (due_at < ticker->due_at) {
        ticker->due_at = due_at;
        pthread_cond_signal(&ticker->changed);
    }
    pthread_mutex_unlock(&ticker->lock);
}

void ticker_poke(ticker_t *ticker)
{
    ticker_hasten(ticker, 0);
}

bool ticker_is_stopping(ticker_t *ticker)
{
    pthread_mutex_lock(&ticker->lock);
    bool stopping = ticker->stopping;
    pthread_mutex_unlock(&ticker->lock);
    return stopping;
}

void ticker_stop(ticker_t *ticker)
{
    if (!ticker)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->stopping = true;
    pthread_cond_signal(&ticker->changed);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
    pthread_cond_destroy(&ticker->changed);
    pthread_mutex_destroy(&ticker->lock);
    free(ticker);
}
