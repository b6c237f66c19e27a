/* PostgreSQL through libpq, on which no wait is without a limit.
 *
 * A statement is sent, and its socket is then polled. When the server is silent, a new connection tells a slow
 * statement from a frozen server. A connection that has failed, or that leads to a standby, is marked lost and gives
 * ERR_UNAVAILABLE, as does any error that may pass; a broken constraint gives ERR_CONFLICT. */
#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "store/driver.h"
#include "store/postgres_roots.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define DOUBT_MS 2000    /* of silence, after which a new connection tells a slow statement from a frozen server */
#define SILENCE_MS 12000 /* longer than the server's own timeouts, so it ends only a wait for a server that is gone */

/* So that a node which is paused, or waits for a row that a paused one holds, lets go of the whole store's lock. */
#define BRISK "SET LOCAL idle_in_transaction_session_timeout = '2s';"
#define BRISK_ONCE_LOCKED "SET LOCAL lock_timeout = '2s'"

/* Whoever has this turn waits only for the disk, so a long wait for it says nothing of a paused node. */
#define COMMIT_TURN                                                                                                    \
    "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(x'636f6d6d69747321'::bigint);" /* "commits!" */
#define COMMIT_TURN_STATEMENTS 2

/* A lone statement does not wait for the disk, as in SQLite; a transaction does. The tables start empty and churn, and
 * a plan that is made for an empty one would go on scanning it whole. */
#define SESSION                                                                                                        \
    "SET synchronous_commit = off; SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s';"    \
    "SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';"                   \
    "SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY " \
    "(enumvals)"

enum {
    TYPE_UNKNOWN = 0,
    TYPE_INT8 = 20,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_FLOAT8 = 701
};

typedef struct {
    const char *sql;
    char name[24];
} prepared_t;

typedef struct {
    const db_options_t *options;
    const char *roots; /* NULL leaves them to libpq */
    PGconn *handle;
    map_t prepared; /* by the address of the SQL */
    bool lost;
} connection_t;

/* Absent if the URL does not parse, and empty if it does not say. */
static str_t url_part(arena_t *arena, str_t url, const char *name)
{
    PQconninfoOption *options = PQconninfoParse(arena_cstr(arena, url), NULL);
    str_t value = options ? STR("") : STR_NONE;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (option->val && strcmp(option->keyword, name) == 0)
            value = arena_str(arena, str_of(option->val));
    }
    PQconninfoFree(options);
    return value;
}

str_t db_url_password(arena_t *arena, const char *url)
{
    return url_part(arena, str_of(url), "password");
}

/* libpq's own messages would quote a password that it took for a host, a port or a name. */
bool db_postgres_check_url(str_t url, err_t *err)
{
    arena_t arena = {0};
    str_t port = url_part(&arena, url, "port");
    bool is_url = port.ptr && (str_starts(url, STR("postgresql://")) || str_starts(url, STR("postgres://")));
    bool is_clear = is_url && strspn(port.ptr, "0123456789,") == port.len &&
                    !str_contains(url_part(&arena, url, "host"), STR("@")) &&
                    !str_contains(url_part(&arena, url, "dbname"), STR("@"));
    arena_free(&arena);
    if (!is_url)
        return err_set(err, ERR_USAGE,
                       "it must be a URL such as postgresql://USER@HOST/DATABASE, with libpq's parameters");
    return is_clear ||
           err_set(err, ERR_USAGE,
                   "its host or port cannot be right; if it holds a password, put that in " DB_PASSWORD_SECRET);
}

static str_t first_line(const char *text)
{
    return (str_t){text, strcspn(text, "\n")};
}

static bool lose(connection_t *connection, const char *why, err_t *err)
{
    connection->lost = true;
    return err_set(err, ERR_UNAVAILABLE, "database: %.*s",
                   STR_FMT(first_line(why ? why : PQerrorMessage(connection->handle))));
}

static bool refuse(connection_t *connection, const PGresult *result, err_t *err)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    /* After a failover this server may be a standby, and a new connection may find the primary. */
    if (!state || PQstatus(connection->handle) != CONNECTION_OK || strcmp(state, "25006") == 0 ||
        strcmp(state, "25P03") == 0 || strncmp(state, "57P", 3) == 0)
        return lose(connection, PQresultErrorMessage(result), err);
    bool passes = state[0] == '5' || strncmp(state, "40", 2) == 0 || strncmp(state, "08", 2) == 0;
    return err_set(err,
                   strncmp(state, "23", 2) == 0 ? ERR_CONFLICT
                   : passes                     ? ERR_UNAVAILABLE
                                                : ERR_FAILED,
                   "database: %s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

/* The URL may override those before it. */
static const char *const parameter_names[] = {"connect_timeout",      "fallback_application_name",
                                              "target_session_attrs", "password",
                                              "sslrootcert",          "dbname",
                                              "client_encoding",      NULL};
#define PARAMETERS(connection)                                                                                         \
    ((const char *const[]){"3", "tapegate", "read-write", (connection)->options->password, (connection)->roots,        \
                           (connection)->options->url, "UTF8", NULL})

/* On any connection; a process has one server. While it answers others, it need not be asked whether it is there. */
static atomic_int_fast64_t last_answer_at;

/* False if the server has gone silent. */
static bool wait_for_socket(const connection_t *connection, struct pollfd *socket)
{
    int64_t deadline = clock_monotonic_ms() + SILENCE_MS;
    while (poll(socket, 1, DOUBT_MS) == 0) {
        int64_t now = clock_monotonic_ms();
        if (now >= deadline)
            return false;
        if (now - last_answer_at > DOUBT_MS / 2 &&
            PQpingParams(parameter_names, PARAMETERS(connection), true) == PQPING_NO_RESPONSE && last_answer_at < now)
            return poll(socket, 1, 0) != 0;
    }
    if (socket->revents & POLLIN)
        last_answer_at = clock_monotonic_ms();
    return true;
}

static bool wait_for_result(connection_t *connection, err_t *err)
{
    PGconn *handle = connection->handle;
    for (int unsent; (unsent = PQflush(handle)) != 0 || PQisBusy(handle);) {
        struct pollfd socket = {.fd = PQsocket(handle), .events = (short)(POLLIN | (unsent ? POLLOUT : 0))};
        if (unsent >= 0 && !wait_for_socket(connection, &socket))
            return lose(connection, "it does not answer", err);
        if (unsent < 0 || !PQconsumeInput(handle))
            return lose(connection, NULL, err);
    }
    return true;
}

/* The last result of what was `sent`, for the caller to clear; NULL after an error. */
static PGresult *finish(connection_t *connection, int sent, err_t *err)
{
    PGresult *last = NULL, *next;
    bool ok = sent || lose(connection, NULL, err);
    while (!connection->lost && wait_for_result(connection, err) && (next = PQgetResult(connection->handle))) {
        ok = ok && (PQresultStatus(next) != PGRES_FATAL_ERROR || refuse(connection, next, err));
        PQclear(last);
        last = next;
    }
    if (ok && !connection->lost)
        return last;
    PQclear(last);
    return NULL;
}

static bool succeeds(connection_t *connection, int sent, err_t *err)
{
    PGresult *result = finish(connection, sent, err);
    bool ok = result != NULL;
    PQclear(result);
    return ok;
}

static bool run(connection_t *connection, const char *sql, err_t *err)
{
    return succeeds(connection, PQsendQuery(connection->handle, sql), err);
}

/* Ranges over names rely on the order of bytes, which SQLite has and a database's own collation may not. */
static bool run_script(void *context, const char *sql, err_t *err)
{
    arena_t arena = {0};
    bool ok = run(context, arena_replace(&arena, str_of(sql), STR(" TEXT"), STR(" TEXT COLLATE \"C\"")).ptr, err);
    arena_free(&arena);
    return ok;
}

static void disconnect(void *context)
{
    connection_t *connection = context;
    size_t cursor = 0;
    for (const map_entry_t *entry; (entry = map_next(&connection->prepared, &cursor));)
        free(entry->value);
    map_free(&connection->prepared);
    PQfinish(connection->handle);
    free(connection);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* Only verify-full gets our roots. verify-ca checks no name, so any certificate of a public authority would pass it. */
static bool wants_our_roots(const char *url)
{
    arena_t arena = {0};
    str_t mode = url_part(&arena, str_of(url), "sslmode");
    bool wants = str_is(mode.len ? mode : str_of(getenv("PGSSLMODE")), "verify-full") &&
                 !url_part(&arena, str_of(url), "sslrootcert").len && !url_part(&arena, str_of(url), "service").len;
    arena_free(&arena);
    return wants && !postgres_has_own_roots();
}

static void *connect_to(const db_options_t *options, err_t *err)
{
    const char *roots = NULL;
    if (wants_our_roots(options->url) && !(roots = postgres_roots(options->ca_file, err)))
        return NULL;
    connection_t *connection = NEW(connection_t);
    connection->options = options;
    connection->roots = roots;
    connection->handle = PQconnectdbParams(parameter_names, PARAMETERS(connection), true);
    PQsetNoticeProcessor(connection->handle, ignore_notice, NULL);
    if (PQstatus(connection->handle) == CONNECTION_OK && PQsetnonblocking(connection->handle, true) == 0
            ? run(connection, SESSION, err)
            : lose(connection, NULL, err))
        return connection;
    disconnect(connection);
    return NULL;
}

/* A server that has nothing to answer speaks only to say goodbye. */
static bool is_usable(void *context)
{
    connection_t *connection = context;
    return !connection->lost && poll(&(struct pollfd){.fd = PQsocket(connection->handle), .events = POLLIN}, 1, 0) == 0;
}

static bool is_lost(const void *context)
{
    return ((const connection_t *)context)->lost;
}

int db_postgres_socket(const void *context)
{
    return PQsocket(((const connection_t *)context)->handle);
}

bool db_postgres_take_notifications(void *context, uint64_t *bits, err_t *err)
{
    connection_t *connection = context;
    if (!PQconsumeInput(connection->handle))
        return lose(connection, NULL, err);
    for (PGnotify *each; (each = PQnotifies(connection->handle)); PQfreemem(each)) {
        if (each->be_pid != PQbackendPID(connection->handle))
            *bits |= strtoull(each->extra, NULL, 10);
    }
    return true;
}

static const char *prepare(connection_t *connection, arena_t *arena, const db_statement_t *statement, err_t *err)
{
    static const Oid oids[] = {[DB_TYPE_NULL] = TYPE_UNKNOWN,
                               [DB_TYPE_INT] = TYPE_INT8,
                               [DB_TYPE_REAL] = TYPE_FLOAT8,
                               [DB_TYPE_TEXT] = TYPE_TEXT};
    prepared_t *prepared =
        map_get(&connection->prepared, (str_t){(const char *)&statement->sql, sizeof statement->sql});
    if (prepared)
        return prepared->name;
    Oid *types = ARENA_ARRAY(arena, Oid, statement->args.count);
    for (size_t i = 0; i < statement->args.count; i++)
        types[i] = oids[statement->args.values[i].type];
    prepared = NEW(prepared_t);
    prepared->sql = statement->sql;
    snprintf(prepared->name, sizeof prepared->name, "s%zu", connection->prepared.count);
    if (!succeeds(connection,
                  PQsendPrepare(connection->handle, prepared->name, statement->sql, (int)statement->args.count, types),
                  err)) {
        free(prepared);
        return NULL;
    }
    map_put(&connection->prepared, (str_t){(const char *)&prepared->sql, sizeof prepared->sql}, prepared);
    return prepared->name;
}

/* PostgreSQL's text is UTF-8 without NULs. JSON always is; a name from an agent may not be. */
static const char *text_of(arena_t *arena, db_value_t value)
{
    if (value.type == DB_TYPE_INT)
        return arena_printf(arena, "%" PRId64, value.integer);
    if (value.type == DB_TYPE_REAL)
        return arena_printf(arena, "%.17g", value.real);
    if (!db_str(value).ptr)
        return NULL;
    return arena_replace(arena, utf8_repair(arena, value.text), STR("\0"), STR("\xEF\xBF\xBD")).ptr;
}

static db_value_t read_cell(const PGresult *result, int row, int column, arena_t *arena)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);
    if (PQgetisnull(result, row, column))
        return DB_NULL;
    if (type == TYPE_INT8 || type == TYPE_INT4)
        return DB_INT(strtoll(text, NULL, 10));
    return type == TYPE_FLOAT8 ? DB_REAL(strtod(text, NULL))
                               : DB_STR(arena_str(arena, (str_t){text, (size_t)PQgetlength(result, row, column)}));
}

static void read_rows(const PGresult *result, arena_t *arena, db_rows_t *rows)
{
    rows->count = (size_t)PQntuples(result);
    rows->columns = (size_t)PQnfields(result);
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++) {
            db_value_t cell = read_cell(result, row, column, arena);
            LIST_PUSH(arena, &rows->cells, cell);
        }
    }
}

static bool execute(void *context, db_statement_t *statement, err_t *err)
{
    connection_t *connection = context;
    arena_t arena = {0};
    const char *name = prepare(connection, &arena, statement, err),
               **texts = ARENA_ARRAY(&arena, const char *, statement->args.count);
    for (size_t i = 0; i < statement->args.count; i++)
        texts[i] = text_of(&arena, statement->args.values[i]);
    PGresult *result =
        name ? finish(connection,
                      PQsendQueryPrepared(connection->handle, name, (int)statement->args.count, texts, NULL, NULL, 0),
                      err)
             : NULL;
    bool ok = result != NULL;
    if (ok && statement->rows)
        read_rows(result, statement->arena, statement->rows);
    statement->changed = ok ? strtoll(PQcmdTuples(result), NULL, 10) : 0;
    PQclear(result);
    arena_free(&arena);
    return ok;
}

static bool begin(void *context, const db_locks_t *locks, err_t *err)
{
    buf_t sql = {0};
    buf_printf(&sql, "BEGIN; SET LOCAL synchronous_commit TO DEFAULT; %s SELECT pg_advisory_xact_lock%s(%" PRId64 ");",
               locks->brisk ? BRISK : "", locks->part_count > 0 ? "_shared" : "", locks->lock);
    for (size_t i = 0; i < locks->part_count; i++)
        buf_printf(&sql, "SELECT pg_advisory_xact_lock(%" PRId64 ");", locks->parts[i]);
    buf_printf(&sql, "%s%c", locks->brisk ? BRISK_ONCE_LOCKED : "", '\0');
    bool ok = run(context, buf_str(&sql).ptr, err);
    buf_free(&sql);
    return ok;
}

static bool add_execution(connection_t *connection, arena_t *arena, const db_last_statement_t *last, buf_t *sql,
                          err_t *err)
{
    const char *name = prepare(connection, arena, &(db_statement_t){.sql = last->sql, .args = last->args}, err);
    if (!name)
        return false;
    buf_printf(sql, "EXECUTE %s", name);
    for (size_t i = 0; i < last->args.count; i++) {
        const char *text = text_of(arena, last->args.values[i]);
        char *quoted = text ? PQescapeLiteral(connection->handle, text, strlen(text)) : NULL;
        if (text && !quoted)
            return lose(connection, NULL, err);
        buf_printf(sql, "%c%s", i == 0 ? '(' : ',', quoted ? quoted : "NULL");
        PQfreemem(quoted);
    }
    buf_printf(sql, "%s;", last->args.count > 0 ? ")" : "");
    return true;
}

static bool read_last_results(connection_t *connection, const db_last_statements_t *last, err_t *err)
{
    PGresult *result;
    bool ok = true;
    for (size_t i = 0;
         !connection->lost && wait_for_result(connection, err) && (result = PQgetResult(connection->handle)); i++) {
        ok = ok && (PQresultStatus(result) != PGRES_FATAL_ERROR || refuse(connection, result, err));
        size_t own = i - COMMIT_TURN_STATEMENTS;
        if (i >= COMMIT_TURN_STATEMENTS && own < last->count && last->items[own].result && PQntuples(result) == 1)
            *last->items[own].result = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
        PQclear(result);
    }
    return ok && !connection->lost;
}

/* One query, and no pipeline: the server reads a query whole before it begins, so a node that is cut off halfway
 * through sending it has not taken the turn. */
static bool commit(void *context, const db_last_statements_t *last, err_t *err)
{
    connection_t *connection = context;
    if (last->count == 0)
        return run(connection, "COMMIT", err);
    arena_t arena = {0};
    buf_t sql = {0};
    bool ok = true;
    buf_add(&sql, STR(COMMIT_TURN));
    for (size_t i = 0; ok && i < last->count; i++)
        ok = add_execution(connection, &arena, &last->items[i], &sql, err);
    buf_add(&sql, STR("COMMIT"));
    const char *text = buf_finish(&sql, &arena).ptr;
    ok = ok && (PQsendQuery(connection->handle, text) || lose(connection, NULL, err)) &&
         read_last_results(connection, last, err);
    arena_free(&arena);
    return ok;
}

static void rollback(void *context)
{
    if (!is_lost(context))
        run(context, "ROLLBACK", &(err_t){0});
}

const db_driver_t db_driver_postgres = {connect_to, disconnect, execute,   run_script, begin,
                                        commit,     rollback,   is_usable, is_lost};
