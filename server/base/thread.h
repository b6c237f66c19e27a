/* Background threads. They take no signals. A process that cannot start one ends, as when memory runs out. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

pthread_t thread_start(const char *name, void *(*run)(void *), void *context);
/* For a thread that can be done without. On false, errno says why. */
bool thread_try_start(const char *name, void *(*run)(void *), void *context, pthread_t *thread);

/* A condition whose waits use the monotonic clock. */
void thread_condition_init(pthread_cond_t *condition);

#define THREAD_NEVER INT64_MAX

/* Waits for a signal or for `deadline`, a time of clock_monotonic_ms or THREAD_NEVER. False once that has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

/* A futex, which also works between processes that map one file. The sleep may end early; `longest` may be NULL. */
void thread_sleep_while(_Atomic uint32_t *word, uint32_t value, const struct timespec *longest);
void thread_wake_sleepers(_Atomic uint32_t *word);

/* A thread that does one thing again and again: `interval_ms` after it last ended, or sooner when poked. */
typedef struct ticker ticker_t;

ticker_t *ticker_start(const char *name, int64_t interval_ms, void (*tick)(void *context), void *context);
void ticker_poke(ticker_t *ticker);
/* The next tick begins within `ms`, or as soon after that as the one under way has ended. A tick may call it. */
void ticker_hasten(ticker_t *ticker, int64_t ms);
bool ticker_is_stopping(ticker_t *ticker); /* for a long tick to ask */
void ticker_stop(ticker_t *ticker);        /* waits for a tick that is under way, and frees it; NULL is ignored */
