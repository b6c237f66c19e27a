/* The database behind one thin interface. Any thread but the event loop may use a db_t.
 *
 * SQL is what both SQLite and PostgreSQL accept: parameters $1, $2…; the types TEXT, BIGINT and DOUBLE PRECISION (flags
 * are 0 or 1, times are Unix seconds); ON CONFLICT and RETURNING; no automatic ids. Statements are prepared once and
 * known by their address, so `sql` is always a literal. A broken constraint is ERR_CONFLICT; a busy, full or
 * unreachable database is ERR_UNAVAILABLE. Fault points: store.read, store.write, store.commit. */
#pragma once

#include "config/secrets.h"
#include "config/settings.h"

#define DB_FILE "tapegate.db"

typedef struct db db_t;

typedef struct {
    enum {
        DB_TYPE_NULL,
        DB_TYPE_INT,
        DB_TYPE_REAL,
        DB_TYPE_TEXT,
    } type;
    union {
        int64_t integer;
        double real;
        str_t text; /* absent is NULL */
    };
} db_value_t;

typedef struct {
    const db_value_t *values;
    size_t count;
} db_args_t;

#define DB_NULL ((db_value_t){.type = DB_TYPE_NULL})
#define DB_INT(value) ((db_value_t){.type = DB_TYPE_INT, .integer = (int64_t)(value)})
#define DB_REAL(value) ((db_value_t){.type = DB_TYPE_REAL, .real = (value)})
#define DB_STR(value) ((db_value_t){.type = DB_TYPE_TEXT, .text = (value)})
#define DB_CSTR(value) DB_STR(str_of(value))
#define DB_ARGS(...)                                                                                                   \
    ((db_args_t){(const db_value_t[]){__VA_ARGS__}, sizeof((const db_value_t[]){__VA_ARGS__}) / sizeof(db_value_t)})
#define DB_NO_ARGS ((db_args_t){NULL, 0})

typedef struct {
    LIST(db_value_t) cells;
    size_t count, columns;
} db_rows_t;

/* server/store/schema_AREA.c defines `const db_schema_t db_schema_AREA`. Migration N is the Nth script, which may hold
 * several statements. A released script never changes. */
typedef struct {
    const char *const *migrations;
    size_t count;
} db_schema_t;

typedef struct {
    const char *data;
    const char *url, *password; /* of PostgreSQL; NULL for <data>/tapegate.db */
    size_t connections;
    const char *ca_file; /* trusted beside the system's roots, by sslmode=verify-full; may be NULL */
} db_options_t;

extern const config_setting_t store_settings[];

#define DB_PASSWORD_SECRET "PGPASSWORD"

str_t db_url_password(arena_t *arena, const char *url); /* empty if it holds none */

/* As the settings and secrets say. It points into both. */
db_options_t db_options_of(const config_t *config, const secrets_t *secrets);

/* Brings its tables up to date, safely beside other processes that do the same. Makes the data folder. Tables from a
 * newer version are refused. */
db_t *db_open(db_options_t options, err_t *err);
const char *db_data(const db_t *db);
/* Whether it is a fleet's, and so also holds what one node keeps in its data folder. */
bool db_is_shared(const db_t *db);

/* Once no other thread uses it. */
void db_close(db_t *db);

/* Writes a SQLite database as it stands, whole, into another data folder. */
bool db_copy_to(db_t *db, const char *data, err_t *err);

/* `changed` (may be NULL) gets the number of rows written. */
bool db_run(db_t *db, const char *sql, db_args_t args, int64_t *changed, err_t *err);

/* All the rows, in the arena, with a NUL after each text. Also for writes with RETURNING. */
bool db_query(db_t *db, arena_t *arena, const char *sql, db_args_t args, db_rows_t *rows, err_t *err);

/* Runs `body` whole or not at all, and apart from every other transaction, in any process. It is on disk when this
 * returns; a lone db_run survives the process's death, but perhaps not the machine's. Inside another transaction it is
 * simply part of that one. Once a statement has failed, `body` must fail. */
bool db_transaction(db_t *db, bool (*body)(db_t *db, void *context, err_t *err), void *context, err_t *err);

/* In a fleet every node waits for a db_transaction, so the server ends one whose process has stood still for two
 * seconds. This is the same without that limit, for moving or upgrading a whole store. */
bool db_long_transaction(db_t *db, bool (*body)(db_t *db, void *context, err_t *err), void *context, err_t *err);

/* The same, but apart only from those of the same name, so a fleet's runs do not wait for each other. `body` must not
 * call db_transaction. */
bool db_exclusive(db_t *db, const char *name, bool (*body)(db_t *db, void *context, err_t *err), void *context,
                  err_t *err);

/* Kinds of change that a thread may be asleep for. */
typedef enum {
    /* The other processes on the store are told of these. Their numbers are their places in store/bell.h's file, and
     * their bits in a fleet's notifications. */
    DB_NEWS_GRANTS,
    DB_NEWS_TAPES_OWED, /* to the outbox */
    DB_NEWS_RULES,      /* that are in force in a fleet */
    DB_NEWS_SHARED_COUNT,

    DB_NEWS_FAILURE = DB_NEWS_SHARED_COUNT, /* of a statement, so the database may be away */
    DB_NEWS_GOVERNANCE,
    DB_NEWS_NOTICES,
    DB_NEWS_COUNT,
} db_news_t;

/* Sets the one listener, or with NULL removes it. `wake` comes on the writer's thread, and must only wake another. */
void db_listen(db_t *db, db_news_t news, void (*wake)(void *context), void *context);

/* From now on, listeners also hear the other processes on the data folder, or in the fleet. Call it before other
 * threads use `db`. If it fails it warns, and the listeners must poll. */
bool db_hear_others(db_t *db);

/* Calls the listener once the change can be read: at once, or after the commit of this thread's transaction. */
void db_announce(db_t *db, db_news_t news);

/* Whether a query gives any row. */
bool db_exists(db_t *db, const char *sql, db_args_t args, bool *exists, err_t *err);

static inline const db_value_t *db_row(const db_rows_t *rows, size_t index)
{
    return rows->cells.items + index * rows->columns;
}

/* A NULL cell reads as 0, STR_NONE or NULL. */
int64_t db_int(db_value_t cell);
double db_real(db_value_t cell);
str_t db_str(db_value_t cell);
const char *db_cstr(db_value_t cell);
json_t *db_json(arena_t *arena, db_value_t cell); /* NULL also if the text is not JSON */

/* The canonical text of a value, or NULL for none. */
db_value_t db_from_json(arena_t *arena, const json_t *value);
