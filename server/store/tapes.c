#include "store/tapes.h"

#define STEPS_AT_ONCE 64

bool store_tape_read(db_t *db, arena_t *arena, const char *run, int64_t revision, size_t steps, store_tape_t *tape,
                     err_t *err)
{
    db_rows_t rows;
    *tape = (store_tape_t){0};
    if (!db_query(db, arena,
                  "SELECT 0, revision, CASE WHEN revision <> $2 THEN tape_index END, seal, location, started_at"
                  " FROM runs LEFT JOIN tapes ON run = name WHERE name = $1"
                  " UNION ALL SELECT seq, (call_id IS NULL)::int, entry, NULL, NULL, NULL FROM tape_steps"
                  " WHERE run = $1 AND seq > $3 AND seq <= $4 ORDER BY 1",
                  DB_ARGS(DB_CSTR(run), DB_INT(revision), DB_INT(steps), DB_INT(steps + STEPS_AT_ONCE)), &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    const db_value_t *head = db_row(&rows, 0);
    *tape = (store_tape_t){db_int(head[1]),
                           db_str(head[2]),
                           db_str(head[3]),
                           db_str(head[4]),
                           .more = rows.count > STEPS_AT_ONCE,
                           .started_at = db_real(head[5])};
    for (size_t i = 1; i < rows.count; i++) {
        LIST_PUSH(arena, &tape->entries, db_str(db_row(&rows, i)[2]));
        tape->has_copies |= db_int(db_row(&rows, i)[1]) != 0;
    }
    return true;
}

bool store_tape_read_index(db_t *db, arena_t *arena, const char *run, store_tape_t *tape,
                           store_unindexed_list_t *unindexed, err_t *err)
{
    db_rows_t rows;
    *tape = (store_tape_t){0};
    *unindexed = (store_unindexed_list_t){0};
    if (!db_query(db, arena,
                  "SELECT 0, revision, tape_index, seal, location FROM tapes JOIN runs ON name = run WHERE run = $1"
                  " UNION ALL SELECT seq, 0, value, field, NULL FROM tape_unindexed WHERE run = $1 ORDER BY 1",
                  DB_ARGS(DB_CSTR(run)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        const db_value_t *row = db_row(&rows, i);
        if (db_int(row[0]) > 0)
            LIST_PUSH(arena, unindexed, (store_unindexed_t){db_str(row[3]), db_str(row[2])});
        else
            *tape = (store_tape_t){.revision = db_int(row[1]),
                                   .index = db_str(row[2]),
                                   .seal = db_str(row[3]),
                                   .location = db_str(row[4])};
    }
    return true;
}

bool store_tape_put_index(db_t *db, const char *run, str_t index, str_t seal, err_t *err)
{
    int64_t changed;
    return db_run(db,
                  "INSERT INTO tapes (run, revision, tape_index, seal) SELECT name, 1, $2, $3 FROM runs WHERE name = $1"
                  " ON CONFLICT (run) DO UPDATE SET revision = tapes.revision + 1, tape_index = $2, seal = $3",
                  DB_ARGS(DB_CSTR(run), DB_STR(index), DB_STR(seal)), &changed, err) &&
           (changed > 0 || err_set(err, ERR_CONFLICT, "the run %s was removed", run)) &&
           (!seal.ptr || db_run(db, "DELETE FROM tape_unindexed WHERE run = $1", DB_ARGS(DB_CSTR(run)), NULL, err));
}

bool store_tape_count_unindexed(db_t *db, const char *run, const char *field, size_t *count, bool *may_add, err_t *err)
{
    arena_t arena = {0};
    db_rows_t rows;
    bool ok = db_query(db, &arena,
                       "SELECT (SELECT max(seq) FROM tape_unindexed WHERE run = $1 AND field = $2),"
                       " (SELECT count(*) FROM nodes WHERE reads_unindexed = 0)",
                       DB_ARGS(DB_CSTR(run), DB_CSTR(field)), &rows, err);
    *count = ok ? (size_t)db_int(db_row(&rows, 0)[0]) : 0;
    *may_add = ok && db_int(db_row(&rows, 0)[1]) == 0;
    arena_free(&arena);
    return ok;
}

bool store_tape_add_unindexed(db_t *db, const char *run, const char *field, size_t seq, str_t value, err_t *err)
{
    return db_run(db, "INSERT INTO tape_unindexed (run, field, seq, value) VALUES ($1, $2, $3, $4)",
                  DB_ARGS(DB_CSTR(run), DB_CSTR(field), DB_INT(seq), DB_STR(value)), NULL, err);
}

bool store_tape_add_step(db_t *db, const char *run, size_t seq, str_t call_id, str_t entry, err_t *err)
{
    return db_run(db, "INSERT INTO tape_steps (run, seq, call_id, entry) VALUES ($1, $2, $3, $4)",
                  DB_ARGS(DB_CSTR(run), DB_INT(seq), DB_STR(call_id), DB_STR(entry)), NULL, err);
}

bool store_tape_has_call(db_t *db, const char *call_id, bool *has, err_t *err)
{
    return db_exists(db, "SELECT 1 FROM tape_steps WHERE call_id = $1", DB_ARGS(DB_CSTR(call_id)), has, err);
}

bool store_tape_move_out(db_t *db, const char *run, const char *location, err_t *err)
{
    return db_run(db, "UPDATE tapes SET location = $2 WHERE run = $1", DB_ARGS(DB_CSTR(run), DB_CSTR(location)), NULL,
                  err) &&
           db_run(db, "DELETE FROM tape_steps WHERE run = $1", DB_ARGS(DB_CSTR(run)), NULL, err);
}
