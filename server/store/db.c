#include "base/crypto.h"
#include "base/fault.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "store/bell.h"
#include "store/claims.h"
#include "store/data_folder.h"
#include "store/fleet_bell.h"
#include "store/pool.h"
#include "store/spares.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#define WHOLE_STORE_LOCK 0x7461706567617465 /* "tapegate" */
#define TURN_SECONDS 15
#define MAX_LANES 32
#define KEPT_CONNECTIONS 2

typedef bool (*body_t)(db_t *db, void *context, err_t *err);

typedef enum {
    LOCK_EXCLUSIVE, /* 0, which nodes of earlier releases use too */
    LOCK_SESSION,
    LOCK_DECISION,
} lock_kind_t;

typedef struct db_transaction {
    db_locks_t locks;
    bool needs_more;
    arena_t arena; /* for `last` */
    db_last_statements_t last;
} transaction_t;

struct db {
    arena_t arena;
    db_pool_t pool;
    pthread_key_t transaction; /* this thread's session, while it is in one */
    pthread_mutex_t turn;      /* so that of those who want the whole store, one waits there and the rest wait here */
    /* The same for those who want parts of it. However long they wait, they take at most half of the connections. */
    pthread_mutex_t lanes[MAX_LANES];
    pthread_mutex_t listeners_lock;
    struct {
        void (*wake)(void *context);
        void *context;
    } listeners[DB_NEWS_COUNT];
    bell_t *bell; /* one of these is set if it hears others */
    fleet_bell_t *fleet_bell;
};
_Static_assert(DB_NEWS_SHARED_COUNT <= BELL_KINDS, "each shared kind of news has a counter");

db_options_t db_options_of(const config_t *config, const secrets_t *secrets)
{
    return (db_options_t){config_text(config, "data"), config_text(config, "database.url"),
                          secrets_get(secrets, DB_PASSWORD_SECRET).ptr,
                          (size_t)config_int(config, "database.connections"), config_text(config, "ca_file")};
}

/* SQLite takes an empty file for a new database, and deletes the write-ahead log that might have restored it. */
static bool check_not_lost(const char *data, err_t *err)
{
    arena_t arena = {0};
    const char *path = fs_join(&arena, data, DB_FILE);
    struct stat file;
    bool was_used = fs_exists(fs_join(&arena, data, "tapes")) || fs_exists(fs_join(&arena, data, "journal"));
    bool exists = stat(path, &file) == 0, ok = true;
    if (was_used && exists && file.st_size == 0)
        ok = err_set(err, ERR_BROKEN,
                     "%s is empty, although its folder has been used: restore it from a backup, or remove the file to "
                     "start without its tokens, grants, runs and audit log",
                     path);
    else if (was_used && !exists && errno == ENOENT)
        log_warn("the database is missing from a data folder that has been used; a new one has none of its tokens, "
                 "grants, runs or audit log",
                 LOG_CSTR("path", path));
    arena_free(&arena);
    return ok;
}

db_t *db_open(db_options_t options, err_t *err)
{
    if (!fs_make_folder(options.data, err) ||
        (!options.url && (!data_folder_check_access(options.data, err) || !check_not_lost(options.data, err))))
        return NULL;
    db_t *db = NEW(db_t);
    arena_t *arena = &db->arena;
    db_pool_init(
        &db->pool, options.url ? &db_driver_postgres : &db_driver_sqlite,
        (db_options_t){arena_cstr(arena, str_of(options.data)),
                       options.url ? arena_cstr(arena, str_of(options.url)) : fs_join(arena, options.data, DB_FILE),
                       arena_cstr(arena, str_of(options.password)), options.url ? options.connections : SIZE_MAX,
                       arena_cstr(arena, str_of(options.ca_file))});
    pthread_key_create(&db->transaction, NULL);
    pthread_mutex_init(&db->turn, NULL);
    for (size_t i = 0; i < MAX_LANES; i++)
        pthread_mutex_init(&db->lanes[i], NULL);
    pthread_mutex_init(&db->listeners_lock, NULL);
    if (db_migrate(db, err))
        return db;
    db_close(db);
    return NULL;
}

void db_close(db_t *db)
{
    if (!db)
        return;
    bell_close(db->bell);
    fleet_bell_close(db->fleet_bell);
    pthread_key_delete(db->transaction);
    pthread_mutex_destroy(&db->turn);
    for (size_t i = 0; i < MAX_LANES; i++)
        pthread_mutex_destroy(&db->lanes[i]);
    pthread_mutex_destroy(&db->listeners_lock);
    db_pool_free(&db->pool);
    arena_free(&db->arena);
    free(db);
}

void db_close_spares(db_t *db)
{
    if (!db_is_shared(db))
        db_pool_shrink(&db->pool, KEPT_CONNECTIONS);
}

const char *db_data(const db_t *db)
{
    return db->pool.options.data;
}

bool db_is_shared(const db_t *db)
{
    return db->pool.driver == &db_driver_postgres;
}

static bool may_go_on(const db_session_t *session, const char *point, err_t *err)
{
    if (session->doomed)
        return err_set(err, ERR_UNAVAILABLE, "database: an earlier statement of this transaction failed");
    return !fault_point(point) || err_set(err, ERR_UNAVAILABLE, "database: fault at %s", point);
}

static bool execute(db_t *db, db_statement_t *statement, err_t *err)
{
    db_session_t *inside = pthread_getspecific(db->transaction),
                 *session = inside ? inside : db_pool_take(&db->pool, err);
    if (!session) {
        db_announce(db, DB_NEWS_FAILURE);
        return false;
    }
    const char *point = str_starts(str_of(statement->sql), STR("SELECT")) ? "store.read" : "store.write";
    bool ok = may_go_on(session, point, err) && db->pool.driver->execute(session->connection, statement, err);
    session->doomed = !ok;
    if (!inside)
        db_pool_give(&db->pool, session, ok ? NULL : err);
    if (!ok && err->kind != ERR_CONFLICT)
        db_announce(db, DB_NEWS_FAILURE);
    return ok;
}

bool db_run(db_t *db, const char *sql, db_args_t args, int64_t *changed, err_t *err)
{
    db_statement_t statement = {.sql = sql, .args = args};
    bool ok = execute(db, &statement, err);
    if (changed)
        *changed = ok ? statement.changed : 0;
    return ok;
}

bool db_query(db_t *db, arena_t *arena, const char *sql, db_args_t args, db_rows_t *rows, err_t *err)
{
    *rows = (db_rows_t){0};
    return execute(db, &(db_statement_t){.sql = sql, .args = args, .arena = arena, .rows = rows}, err);
}

bool db_exists(db_t *db, const char *sql, db_args_t args, bool *exists, err_t *err)
{
    arena_t arena = {0};
    db_rows_t rows;
    bool ok = db_query(db, &arena, sql, args, &rows, err);
    *exists = ok && rows.count > 0;
    arena_free(&arena);
    return ok;
}

bool db_copy_to(db_t *db, const char *data, err_t *err)
{
    arena_t arena = {0};
    const char *path = fs_join(&arena, data, DB_FILE);
    bool ok = fs_write(path, STR(""), 0, err) && db_run(db, "VACUUM INTO $1", DB_ARGS(DB_CSTR(path)), NULL, err);
    arena_free(&arena);
    return ok;
}

bool db_script(db_t *db, const char *sql, err_t *err)
{
    const db_session_t *session = pthread_getspecific(db->transaction);
    return may_go_on(session, "store.write", err) && db->pool.driver->script(session->connection, sql, err);
}

void db_listen(db_t *db, db_news_t news, void (*wake)(void *context), void *context)
{
    pthread_mutex_lock(&db->listeners_lock);
    db->listeners[news].wake = wake;
    db->listeners[news].context = context;
    pthread_mutex_unlock(&db->listeners_lock);
}

static void tell_listener(void *context, unsigned news)
{
    db_t *db = context;
    pthread_mutex_lock(&db->listeners_lock);
    if (news < DB_NEWS_COUNT && db->listeners[news].wake)
        db->listeners[news].wake(db->listeners[news].context);
    pthread_mutex_unlock(&db->listeners_lock);
}

bool db_hear_others(db_t *db)
{
    err_t err;
    if (db_is_shared(db))
        db->fleet_bell = fleet_bell_open(&db->pool.options, tell_listener, db, &err);
    else
        db->bell = bell_open(db_data(db), tell_listener, db, &err);
    if (!db->bell && !db->fleet_bell)
        log_warn("other processes cannot wake this one, so it polls the database", LOG_ERR(&err));
    return db->bell || db->fleet_bell;
}

void db_announce(db_t *db, db_news_t news)
{
    db_session_t *inside = pthread_getspecific(db->transaction);
    if (inside) {
        inside->news[news] = true;
        return;
    }
    tell_listener(db, news);
    if (news < DB_NEWS_SHARED_COUNT && db_is_shared(db))
        fleet_bell_ring(db->fleet_bell, db, news);
    else if (news < DB_NEWS_SHARED_COUNT)
        bell_ring(db->bell, db_data(db), news);
}

static bool run_locked(db_t *db, transaction_t *transaction, body_t body, void *context, err_t *err)
{
    const db_driver_t *driver = db->pool.driver;
    db_session_t *session = db_pool_take(&db->pool, err);
    if (!session)
        return false;
    pthread_setspecific(db->transaction, session);
    session->transaction = transaction;
    bool ok = driver->begin(session->connection, &transaction->locks, err) && body(db, context, err) &&
              !transaction->needs_more && may_go_on(session, "store.commit", err) &&
              driver->commit(session->connection, &transaction->last, err);
    if (!ok)
        driver->rollback(session->connection);
    session->transaction = NULL;
    pthread_setspecific(db->transaction, NULL);
    bool has_news[DB_NEWS_COUNT];
    memcpy(has_news, session->news, sizeof has_news);
    memset(session->news, 0, sizeof session->news);
    db_pool_give(&db->pool, session, ok ? NULL : err);
    /* Also after a failure, since a commit whose answer was lost may have happened. */
    for (db_news_t news = 0; news < DB_NEWS_COUNT; news++) {
        if (has_news[news])
            db_announce(db, news);
    }
    return ok;
}

static bool run_in_turn(db_t *db, pthread_mutex_t *turn, transaction_t *transaction, body_t body, void *context,
                        err_t *err)
{
    if (pthread_getspecific(db->transaction))
        return body(db, context, err);
    if (pthread_mutex_timedlock(turn, &(struct timespec){.tv_sec = time(NULL) + TURN_SECONDS}) != 0)
        return err_set(err, ERR_UNAVAILABLE, "database: it is too busy");
    bool ok = run_locked(db, transaction, body, context, err);
    pthread_mutex_unlock(turn);
    return ok;
}

bool db_transaction(db_t *db, body_t body, void *context, err_t *err)
{
    return run_in_turn(db, &db->turn, &(transaction_t){.locks = {.lock = WHOLE_STORE_LOCK, .brisk = true}}, body,
                       context, err);
}

bool db_long_transaction(db_t *db, body_t body, void *context, err_t *err)
{
    return run_in_turn(db, &db->turn, &(transaction_t){.locks.lock = WHOLE_STORE_LOCK}, body, context, err);
}

/* Seven bytes of the name's hash, under a byte that keeps the kinds of name apart. */
static int64_t lock_named(lock_kind_t kind, const char *name)
{
    uint8_t hash[SHA256_BYTES];
    int64_t lock = kind;
    sha256_bytes(str_of(name), hash);
    for (size_t i = 0; i < 7; i++)
        lock = lock << 8 | hash[i];
    return lock;
}

bool db_exclusive(db_t *db, const char *name, body_t body, void *context, err_t *err)
{
    return run_locked(db, &(transaction_t){.locks.lock = lock_named(LOCK_EXCLUSIVE, name)}, body, context, err);
}

/* In rising order, so that no two transactions wait for each other. */
static db_locks_t locks_of(db_claims_t claims)
{
    db_locks_t locks = {.lock = WHOLE_STORE_LOCK, .brisk = true};
    if (claims.session)
        locks.parts[locks.part_count++] = lock_named(LOCK_SESSION, claims.session);
    if (claims.sandbox)
        locks.parts[locks.part_count++] = lock_named(LOCK_SESSION, claims.sandbox);
    if (locks.part_count == 2 && locks.parts[0] > locks.parts[1]) {
        int64_t larger = locks.parts[0];
        locks.parts[0] = locks.parts[1];
        locks.parts[1] = larger;
    }
    if (claims.decision)
        locks.parts[locks.part_count++] = lock_named(LOCK_DECISION, claims.decision);
    return locks;
}

bool db_transaction_on(db_t *db, db_claims_t claims, body_t body, void *context, err_t *err)
{
    transaction_t transaction = {.locks = locks_of(db_is_shared(db) ? claims : (db_claims_t){0})};
    if (transaction.locks.part_count == 0)
        return db_transaction(db, body, context, err);
    size_t lanes = MAX(1, MIN(db->pool.options.connections / 2, MAX_LANES));
    bool ok = run_in_turn(db, &db->lanes[(size_t)transaction.locks.parts[0] % lanes], &transaction, body, context, err);
    arena_free(&transaction.arena);
    return ok || (transaction.needs_more && db_transaction(db, body, context, err));
}

/* This thread's, if it has only parts of the store. */
static transaction_t *partial_transaction(db_t *db)
{
    const db_session_t *session = pthread_getspecific(db->transaction);
    return session && session->transaction->locks.part_count > 0 ? session->transaction : NULL;
}

bool db_is_beside_others(db_t *db)
{
    return partial_transaction(db) != NULL;
}

static bool holds_part(const db_locks_t *locks, int64_t part)
{
    for (size_t i = 0; i < locks->part_count; i++) {
        if (locks->parts[i] == part)
            return true;
    }
    return false;
}

bool db_needs(db_t *db, db_claims_t claims, err_t *err)
{
    transaction_t *transaction = partial_transaction(db);
    if (!transaction)
        return true;
    db_locks_t needed = locks_of(claims);
    transaction->needs_more |= needed.part_count == 0;
    for (size_t i = 0; i < needed.part_count; i++)
        transaction->needs_more |= !holds_part(&transaction->locks, needed.parts[i]);
    return !transaction->needs_more || err_set(err, ERR_UNAVAILABLE, "database: this change needs the whole store");
}

void db_at_commit(db_t *db, const char *sql, db_args_t args, int64_t *result)
{
    transaction_t *transaction = partial_transaction(db);
    db_value_t *values = ARENA_ARRAY(&transaction->arena, db_value_t, args.count);
    for (size_t i = 0; i < args.count; i++) {
        values[i] = args.values[i];
        if (values[i].type == DB_TYPE_TEXT)
            values[i].text = arena_str(&transaction->arena, values[i].text);
    }
    LIST_PUSH(&transaction->arena, &transaction->last, (db_last_statement_t){sql, {values, args.count}, result});
}

int64_t db_int(db_value_t cell)
{
    return cell.type == DB_TYPE_INT ? cell.integer : 0;
}

double db_real(db_value_t cell)
{
    return cell.type == DB_TYPE_REAL ? cell.real : (double)db_int(cell);
}

str_t db_str(db_value_t cell)
{
    return cell.type == DB_TYPE_TEXT ? cell.text : STR_NONE;
}

const char *db_cstr(db_value_t cell)
{
    return db_str(cell).ptr;
}

json_t *db_json(arena_t *arena, db_value_t cell)
{
    err_t ignored;
    return db_cstr(cell) ? json_parse(arena, cell.text, &ignored) : NULL;
}

db_value_t db_from_json(arena_t *arena, const json_t *value)
{
    return value ? DB_STR(json_text(arena, value)) : DB_NULL;
}
