/* A database's connections. A thread holds one for a statement, or for a transaction. */
#pragma once

#include "store/driver.h"

#include <pthread.h>
#include <sys/queue.h>

typedef struct db_session {
    void *connection;
    bool doomed; /* a statement of its transaction failed, which may have ended it: a later one would stand alone */
    SLIST_ENTRY(db_session) link;
} db_session_t;

typedef struct {
    const db_driver_t *driver;
    db_options_t options;
    pthread_mutex_t lock;
    pthread_cond_t freed;
    SLIST_HEAD(, db_session) idle;
    size_t open;
    /* While the server is away, one thread at a time tries it, now and then, and the rest fail at once. */
    bool away, probing;
    int64_t retry_at;
    err_t why;
} db_pool_t;

void db_pool_init(db_pool_t *pool, const db_driver_t *driver, db_options_t options);
void db_pool_free(db_pool_t *pool);
db_session_t *db_pool_take(db_pool_t *pool, err_t *err);
/* `failure` is the error of its last use, if that failed. */
void db_pool_give(db_pool_t *pool, db_session_t *session, const err_t *failure);
