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

typedef struct {
    void *(*connect)(const char *target, err_t *err);
    void (*disconnect)(void *connection);
    bool (*execute)(void *connection, db_statement_t *statement, err_t *err);
    bool (*script)(void *connection, const char *sql, err_t *err);
    bool (*begin)(void *connection, err_t *err); /* waits until no other transaction is open */
    bool (*commit)(void *connection, err_t *err);
    void (*rollback)(void *connection);
} db_driver_t;

extern const db_driver_t db_driver_sqlite;

/* Several statements, with no parameters. */
bool db_script(db_t *db, const char *sql, err_t *err);
bool db_migrate(db_t *db, err_t *err);
