#include <pthread.h>
#include <sys/queue.h>

#include "base/fault.h"
#include "base/fs.h"
#include "base/mem.h"
#include "store/driver.h"

typedef enum {
    OUTSIDE,
    INSIDE,
    DOOMED, /* a statement failed, which may have ended the transaction: a later one would stand alone */
} transaction_t;

typedef struct session {
    db_t *db;
    void *connection;
    transaction_t transaction;
    TAILQ_ENTRY(session) link;
} session_t;

struct db {
    const db_driver_t *driver;
    arena_t arena;
    const char *target;
    pthread_key_t key;
    pthread_mutex_t lock;
    TAILQ_HEAD(, session) sessions;
};

static void session_end(void *context)
{
    session_t *session = context;
    db_t *db = session->db;
    pthread_mutex_lock(&db->lock);
    TAILQ_REMOVE(&db->sessions, session, link);
    pthread_mutex_unlock(&db->lock);
    db->driver->disconnect(session->connection);
    free(session);
}

static session_t *session_of(db_t *db, err_t *err)
{
    session_t *session = pthread_getspecific(db->key);
    if (session)
        return session;
    void *connection = db->driver->connect(db->target, err);
    if (!connection)
        return NULL;
    session = NEW(session_t);
    *session = (session_t){.db = db, .connection = connection};
    pthread_setspecific(db->key, session);
    pthread_mutex_lock(&db->lock);
    TAILQ_INSERT_TAIL(&db->sessions, session, link);
    pthread_mutex_unlock(&db->lock);
    return session;
}

db_t *db_open(const char *data, const char *url, err_t *err)
{
    if (url) {
        err_format(err, ERR_USAGE, "this version keeps its state in SQLite only; leave the database URL unset");
        return NULL;
    }
    if (!fs_make_folder(data, err))
        return NULL;
    db_t *db = NEW(db_t);
    db->driver = &db_driver_sqlite;
    db->target = fs_join(&db->arena, data, DB_FILE);
    pthread_key_create(&db->key, session_end);
    pthread_mutex_init(&db->lock, NULL);
    TAILQ_INIT(&db->sessions);
    if (db_migrate(db, err))
        return db;
    db_close(db);
    return NULL;
}

void db_close(db_t *db)
{
    if (!db)
        return;
    pthread_key_delete(db->key);
    for (session_t *session = TAILQ_FIRST(&db->sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        session_end(session);
    }
    pthread_mutex_destroy(&db->lock);
    arena_free(&db->arena);
    free(db);
}

static bool may_go_on(const session_t *session, const char *point, err_t *err)
{
    if (session->transaction == DOOMED)
        return err_set(err, ERR_UNAVAILABLE, "database: an earlier statement of this transaction failed");
    return !fault_point(point) || err_set(err, ERR_UNAVAILABLE, "database: fault at %s", point);
}

static bool execute(db_t *db, db_statement_t *statement, err_t *err)
{
    session_t *session = session_of(db, err);
    if (!session)
        return false;
    const char *point = str_starts(str_of(statement->sql), STR("SELECT")) ? "store.read" : "store.write";
    if (may_go_on(session, point, err) && db->driver->execute(session->connection, statement, err))
        return true;
    if (session->transaction == INSIDE)
        session->transaction = DOOMED;
    return false;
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
    session_t *session = session_of(db, err);
    return session && may_go_on(session, "store.write", err) && db->driver->script(session->connection, sql, err);
}

bool db_transaction(db_t *db, bool (*body)(db_t *db, void *context, err_t *err), void *context, err_t *err)
{
    session_t *session = session_of(db, err);
    if (!session)
        return false;
    if (session->transaction != OUTSIDE)
        return body(db, context, err);
    session->transaction = INSIDE;
    bool ok = db->driver->begin(session->connection, err) && body(db, context, err) &&
              may_go_on(session, "store.commit", err) && db->driver->commit(session->connection, err);
    if (!ok)
        db->driver->rollback(session->connection);
    session->transaction = OUTSIDE;
    return ok;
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
