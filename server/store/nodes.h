/* A fleet's nodes, and the calls that each has taken and not yet put on a tape. For PostgreSQL only. */
#pragma once

#include "store/db.h"

typedef struct {
    const char *id;
    int64_t beat;        /* rises while it lives */
    double as_of;        /* the time up to which its open calls are known */
    bool may_have_spool; /* it is a server, and has not been heard from since the database was away */
} store_node_t;

typedef LIST(store_node_t) store_nodes_t;

/* `grants_version` is the newest that it has seen. */
bool store_node_beat(db_t *db, const char *id, int64_t grants_version, double as_of, bool serves, err_t *err);
/* The database was away: until its next beat, any node may have calls that it could not announce. */
bool store_nodes_doubt(db_t *db, err_t *err);
/* Another process has taken a dead one's spool, and announced its calls. */
bool store_node_vouch(db_t *db, const char *id, err_t *err);
bool store_nodes_list(db_t *db, arena_t *arena, store_nodes_t *nodes, err_t *err);
/* Unless it still has open calls. */
bool store_node_remove(db_t *db, const char *id, err_t *err);

/* ERR_CONFLICT, naming `limit`, while a server of 0.1.0 is in the fleet. It would pass calls without applying a limit
 * that it does not know. Unlike the others, this may be called on any database. */
bool store_nodes_all_apply(db_t *db, const char *limit, err_t *err);

/* Whether any has not yet seen that version of the grants. */
bool store_nodes_lag(db_t *db, int64_t grants_version, bool *lags, err_t *err);

/* `put` is an array of {id, run, grant?, started_at, ended_at?, request_bytes}; `done` is an array of ids. */
bool store_calls_change(db_t *db, const char *node, const json_t *put, const json_t *done, err_t *err);
bool store_calls_keep_only(db_t *db, const char *node, const json_t *put, err_t *err);

typedef struct {
    const char *id, *run, *grant;
    bool written;
    size_t request_bytes;
} store_call_t;

typedef LIST(store_call_t) store_calls_t;

/* A bounded number at a time. */
bool store_calls_of_node(db_t *db, arena_t *arena, const char *node, store_calls_t *calls, err_t *err);
/* How many of a run's are in flight, and how many have ended. */
bool store_calls_count(db_t *db, const char *run, size_t *in_flight, size_t *ended, err_t *err);
/* Whether a call of that run, on another node, began and ended before these times. One whose end is not known counts
 * until its node has told which calls it had at `heard_at`. */
bool store_calls_precede(db_t *db, const char *run, const char *node, double started_at, double ended_at,
                         double heard_at, bool *found, err_t *err);
/* Whether any run's call has ended before then, or may have, since its node has not been heard from. */
bool store_calls_may_have_ended(db_t *db, double before, bool *found, err_t *err);
