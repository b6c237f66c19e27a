#include "store/nodes.h"

bool store_node_beat(db_t *db, const char *id, int64_t grants_version, double as_of, bool serves, err_t *err)
{
    return db_run(db,
                  "INSERT INTO nodes (id, beat, grants_version, as_of, serves, reads_unindexed)"
                  " VALUES ($1, 1, $2, $3, $4, 1)"
                  " ON CONFLICT (id) DO UPDATE SET beat = nodes.beat + 1, grants_version = $2, as_of = $3,"
                  " serves = $4, unheard = 0",
                  DB_ARGS(DB_CSTR(id), DB_INT(grants_version), DB_REAL(as_of), DB_INT(serves)), NULL, err);
}

bool store_nodes_doubt(db_t *db, err_t *err)
{
    return db_run(db, "UPDATE nodes SET unheard = 1 WHERE id IN (SELECT id FROM nodes FOR UPDATE SKIP LOCKED)",
                  DB_NO_ARGS, NULL, err);
}

bool store_node_vouch(db_t *db, const char *id, err_t *err)
{
    return db_run(db, "UPDATE nodes SET serves = 0 WHERE id = $1", DB_ARGS(DB_CSTR(id)), NULL, err);
}

bool store_nodes_list(db_t *db, arena_t *arena, store_nodes_t *nodes, err_t *err)
{
    db_rows_t rows;
    *nodes = (store_nodes_t){0};
    if (!db_query(db, arena,
                  "SELECT id, beat, as_of, (serves = 1 AND (unheard = 1 OR to_timestamp(as_of) < "
                  "pg_postmaster_start_time()))::int::bigint"
                  " FROM nodes ORDER BY id COLLATE \"C\"",
                  DB_NO_ARGS, &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        const db_value_t *row = db_row(&rows, i);
        LIST_PUSH(arena, nodes, (store_node_t){db_cstr(row[0]), db_int(row[1]), db_real(row[2]), db_int(row[3]) != 0});
    }
    return true;
}

bool store_node_remove(db_t *db, const char *id, err_t *err)
{
    return db_run(db, "DELETE FROM nodes WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM open_calls WHERE node = $1)",
                  DB_ARGS(DB_CSTR(id)), NULL, err);
}

/* The release that reads unindexed outcomes is also the first with these limits. */
bool store_nodes_all_apply(db_t *db, const char *limit, err_t *err)
{
    bool has_older = false;
    if (db_is_shared(db) && !db_exists(db, "SELECT 1 FROM nodes WHERE reads_unindexed = 0 AND serves <> 0 LIMIT 1",
                                       DB_NO_ARGS, &has_older, err))
        return false;
    return !has_older ||
           err_set(err, ERR_CONFLICT,
                   "the fleet still has a node of version 0.1.0, which would ignore %s; replace that node first",
                   limit);
}

bool store_nodes_lag(db_t *db, int64_t grants_version, bool *lags, err_t *err)
{
    return db_exists(db, "SELECT 1 FROM nodes WHERE grants_version < $1 LIMIT 1", DB_ARGS(DB_INT(grants_version)), lags,
                     err);
}

bool store_calls_keep_only(db_t *db, const char *node, const json_t *put, err_t *err)
{
    arena_t arena = {0};
    bool ok = db_run(db,
                     "DELETE FROM open_calls WHERE node = $1"
                     " AND id NOT IN (SELECT value->>'id' FROM json_array_elements($2::json))",
                     DB_ARGS(DB_CSTR(node), db_from_json(&arena, put)), NULL, err);
    arena_free(&arena);
    return ok;
}

/* It adds nothing if the call has a row already, or its node has none. */
static bool add_new_call(db_t *db, const char *node, const json_t *call, int64_t *added, err_t *err)
{
    return db_run(db,
                  "INSERT INTO open_calls (id, node, run, grant_id, started_at, request_bytes)"
                  " SELECT $2, id, $3, $4, $5, $6 FROM nodes WHERE id = $1 ON CONFLICT DO NOTHING",
                  DB_ARGS(DB_CSTR(node), DB_STR(json_as_str(json_get(call, "id"))),
                          DB_STR(json_as_str(json_get(call, "run"))), DB_STR(json_as_str(json_get(call, "grant"))),
                          DB_REAL(json_as_double(json_get(call, "started_at"), 0)),
                          DB_INT(json_as_int(json_get(call, "request_bytes"), 0))),
                  added, err);
}

static bool change_batch(db_t *db, const char *node, const json_t *put, const json_t *done, err_t *err)
{
    arena_t arena = {0};
    /* A node that was taken for dead gets its row back with its calls, or nobody would take them over. */
    bool ok = db_run(
        db,
        "WITH gone AS (DELETE FROM open_calls WHERE id = ANY (ARRAY(SELECT json_array_elements_text($3::json)))),"
        " back AS (INSERT INTO nodes (id, beat, grants_version, as_of, reads_unindexed) SELECT $1, 0, 0, 0, 1"
        " WHERE $2 <> '[]' ON CONFLICT DO NOTHING)"
        " INSERT INTO open_calls (id, node, run, grant_id, started_at, ended_at, request_bytes)"
        " SELECT value->>'id', $1, value->>'run', value->>'grant', (value->>'started_at')::float8,"
        " (value->>'ended_at')::float8, (value->>'request_bytes')::bigint FROM json_array_elements($2::json)"
        " ON CONFLICT (id) DO UPDATE SET node = $1, run = excluded.run, ended_at = excluded.ended_at",
        DB_ARGS(DB_CSTR(node), db_from_json(&arena, put), db_from_json(&arena, done)), NULL, err);
    arena_free(&arena);
    return ok;
}

/* Most batches are one new call, whose request waits for this, or one that is done. The plain statements for those cost
 * the server a third less. */
bool store_calls_change(db_t *db, const char *node, const json_t *put, const json_t *done, err_t *err)
{
    int64_t added = 0;
    if (put->count == 0 && done->count == 1)
        return db_run(db, "DELETE FROM open_calls WHERE id = $1", DB_ARGS(DB_STR(json_as_str(done->items[0]))), NULL,
                      err);
    if (put->count == 1 && done->count == 0 && !json_get(put->items[0], "ended_at") &&
        !add_new_call(db, node, put->items[0], &added, err))
        return false;
    return added > 0 || change_batch(db, node, put, done, err);
}

bool store_calls_of_node(db_t *db, arena_t *arena, const char *node, store_calls_t *calls, err_t *err)
{
    db_rows_t rows;
    *calls = (store_calls_t){0};
    if (!db_query(db, arena,
                  "SELECT id, run, grant_id, (SELECT count(*) FROM tape_steps WHERE call_id = c.id),"
                  " coalesce(request_bytes, 0) FROM open_calls c WHERE node = $1 LIMIT 1000",
                  DB_ARGS(DB_CSTR(node)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        const db_value_t *row = db_row(&rows, i);
        LIST_PUSH(arena, calls,
                  (store_call_t){db_cstr(row[0]), db_cstr(row[1]), db_cstr(row[2]), db_int(row[3]) > 0,
                                 (size_t)db_int(row[4])});
    }
    return true;
}

bool store_calls_count(db_t *db, const char *run, size_t *in_flight, size_t *ended, err_t *err)
{
    arena_t arena = {0};
    db_rows_t rows;
    bool ok = db_query(db, &arena, "SELECT count(*), count(ended_at) FROM open_calls WHERE run = $1",
                       DB_ARGS(DB_CSTR(run)), &rows, err);
    *ended = ok ? (size_t)db_int(db_row(&rows, 0)[1]) : 0;
    *in_flight = ok ? (size_t)db_int(db_row(&rows, 0)[0]) - *ended : 0;
    arena_free(&arena);
    return ok;
}

bool store_calls_precede(db_t *db, const char *run, const char *node, double started_at, double ended_at,
                         double heard_at, bool *found, err_t *err)
{
    return db_exists(
        db,
        "SELECT 1 FROM open_calls WHERE run = $1 AND node <> $2 AND started_at < $3"
        " AND (ended_at < $4 OR (ended_at IS NULL AND (SELECT as_of FROM nodes WHERE id = node) < $5)) LIMIT 1",
        DB_ARGS(DB_CSTR(run), DB_CSTR(node), DB_REAL(started_at), DB_REAL(ended_at), DB_REAL(heard_at)), found, err);
}

bool store_calls_may_have_ended(db_t *db, double before, bool *found, err_t *err)
{
    return db_exists(db,
                     "SELECT 1 FROM open_calls WHERE started_at < $1"
                     " AND COALESCE(ended_at, (SELECT as_of FROM nodes WHERE id = node)) < $1 LIMIT 1",
                     DB_ARGS(DB_REAL(before)), found, err);
}
