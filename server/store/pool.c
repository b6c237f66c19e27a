#include "store/pool.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"

#include <stdlib.h>

#define WAIT_MS 10000
#define RETRY_MS 200

void db_pool_init(db_pool_t *pool, const db_driver_t *driver, db_options_t options)
{
    *pool = (db_pool_t){.driver = driver, .options = options};
    pthread_mutex_init(&pool->lock, NULL);
    thread_condition_init(&pool->freed);
}

static void drop(db_pool_t *pool, db_session_t *session)
{
    pool->driver->disconnect(session->connection);
    pool->open--;
    free(session);
}

static void drop_idle(db_pool_t *pool)
{
    for (db_session_t *session; (session = SLIST_FIRST(&pool->idle));) {
        SLIST_REMOVE_HEAD(&pool->idle, link);
        drop(pool, session);
    }
}

void db_pool_free(db_pool_t *pool)
{
    drop_idle(pool);
    pthread_mutex_destroy(&pool->lock);
}

static void note_away(db_pool_t *pool, const err_t *why, int64_t retry_ms)
{
    pool->away = true;
    pool->retry_at = clock_monotonic_ms() + retry_ms;
    pool->why = *why;
    drop_idle(pool);
    pthread_cond_broadcast(&pool->freed);
}

static db_session_t *take_idle(db_pool_t *pool)
{
    for (db_session_t *session; (session = SLIST_FIRST(&pool->idle));) {
        SLIST_REMOVE_HEAD(&pool->idle, link);
        if (!pool->driver->is_usable || pool->driver->is_usable(session->connection))
            return session;
        drop(pool, session);
    }
    return NULL;
}

/* With the lock held, which it lets go of meanwhile. */
static db_session_t *connect_anew(db_pool_t *pool, err_t *err)
{
    bool probes = pool->away;
    pool->probing |= probes;
    pool->open++;
    pthread_mutex_unlock(&pool->lock);
    void *connection = pool->driver->connect(&pool->options, err);
    pthread_mutex_lock(&pool->lock);
    pool->probing &= !probes;
    if (connection) {
        db_session_t *session = NEW(db_session_t);
        session->connection = connection;
        pool->away = false;
        return session;
    }
    /* With others open, the server is there and merely full. */
    if (--pool->open == 0 && pool->driver->is_lost)
        note_away(pool, err, RETRY_MS);
    else if (probes)
        pool->retry_at = clock_monotonic_ms() + RETRY_MS;
    return NULL;
}

db_session_t *db_pool_take(db_pool_t *pool, err_t *err)
{
    int64_t deadline = clock_monotonic_ms() + WAIT_MS;
    db_session_t *session = NULL;
    pthread_mutex_lock(&pool->lock);
    while (!(session = take_idle(pool))) {
        if (pool->away && (pool->probing || clock_monotonic_ms() < pool->retry_at))
            *err = pool->why;
        else if (pool->open < pool->options.connections)
            session = connect_anew(pool, err);
        else if (thread_wait_until(&pool->freed, &pool->lock, deadline))
            continue;
        else
            err_format(err, ERR_UNAVAILABLE, "database: all %zu connections are busy (see database.connections)",
                       pool->open);
        break;
    }
    pthread_mutex_unlock(&pool->lock);
    return session;
}

void db_pool_give(db_pool_t *pool, db_session_t *session, const err_t *failure)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->driver->is_lost && pool->driver->is_lost(session->connection)) {
        drop(pool, session);
        note_away(pool, &(err_t){ERR_UNAVAILABLE, "database: the connection was lost"}, 0);
        if (failure && failure->kind == ERR_UNAVAILABLE)
            pool->why = *failure;
    } else {
        session->doomed = false;
        SLIST_INSERT_HEAD(&pool->idle, session, link);
        pthread_cond_signal(&pool->freed);
    }
    pthread_mutex_unlock(&pool->lock);
}
