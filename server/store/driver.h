/* What db.c needs of a database. A connection is used by one thread. */
#pragma once

#include "store/db.h"

typedef struct {
    const char *sql;
    db_args_t args;
    arena_t *arena;  /* for the rows */
    db_rows_t *rows; /* NULL if they are not wanted */
    int64_t changed;
} db_statement_t;

#define DB_MAX_CLAIMS 3

typedef struct {
    int64_t lock;
    bool brisk; /* the server ends the transaction if it stands still */
    /* With any of these, `lock` is shared with other such transactions, and these are taken after it, in order. */
    int64_t parts[DB_MAX_CLAIMS];
    size_t part_count;
} db_locks_t;

typedef struct {
    const char *sql;
    db_args_t args;
    int64_t *result;
} db_last_statement_t;

typedef LIST(db_last_statement_t) db_last_statements_t;

typedef struct {
    void *(*connect)(const db_options_t *options, err_t *err);
    void (*disconnect)(void *connection);
    bool (*execute)(void *connection, db_statement_t *statement, err_t *err);
    bool (*script)(void *connection, const char *sql, err_t *err);
    /* Waits until no transaction that holds one of those locks is open. */
    bool (*begin)(void *connection, const db_locks_t *locks, err_t *err);
    /* `last` is empty unless the locks had parts, which only PostgreSQL's do. */
    bool (*commit)(void *connection, const db_last_statements_t *last, err_t *err);
    void (*rollback)(void *connection);
    /* NULL for a database that has no server to lose. */
    bool (*is_usable)(void *connection); /* after lying idle */
    bool (*is_lost)(const void *connection);
} db_driver_t;

extern const db_driver_t db_driver_sqlite, db_driver_postgres;

bool db_postgres_check_url(str_t url, err_t *err);

/* For a connection that listens. The second never waits, and adds to `bits` the payloads, which are numbers, of what
 * other connections have sent. */
int db_postgres_socket(const void *context);
bool db_postgres_take_notifications(void *context, uint64_t *bits, err_t *err);

/* Several statements, with no parameters, in a transaction. */
bool db_script(db_t *db, const char *sql, err_t *err);
bool db_migrate(db_t *db, err_t *err);
