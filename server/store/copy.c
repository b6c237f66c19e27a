/* Copying one node's tables to a fleet's database. Both ran the same migrations, so their columns are in the same
 * order. */
#include "store/copy.h"

#include "base/buf.h"

static const char *insert_into(arena_t *statements, const char *table, size_t columns)
{
    buf_t sql = {0};
    buf_printf(&sql, "INSERT INTO %s VALUES ($1", table);
    for (size_t i = 2; i <= columns; i++)
        buf_printf(&sql, ", $%zu", i);
    buf_add_char(&sql, ')');
    return buf_finish(&sql, statements).ptr;
}

static bool copy_table(db_t *from, db_t *to, arena_t *statements, const char *table, err_t *err)
{
    const char *select = arena_printf(statements, "SELECT rowid, * FROM %s WHERE rowid > $1 ORDER BY rowid LIMIT 1000",
                                      table),
               *insert = NULL;
    arena_t arena = {0};
    db_rows_t rows = {.count = 1};
    bool taken;
    bool ok = db_exists(to, arena_printf(statements, "SELECT 1 FROM %s LIMIT 1", table), DB_NO_ARGS, &taken, err) &&
              (!taken ||
               err_set(err, ERR_CONFLICT, "that database is in use (its table %s has rows); give a new one", table));
    for (int64_t after = 0; ok && rows.count > 0; arena_reset(&arena)) {
        ok = db_query(from, &arena, select, DB_ARGS(DB_INT(after)), &rows, err);
        for (size_t i = 0; ok && i < rows.count; i++) {
            insert = insert ? insert : insert_into(statements, table, rows.columns - 1);
            after = db_int(*db_row(&rows, i));
            ok = db_run(to, insert, (db_args_t){db_row(&rows, i) + 1, rows.columns - 1}, NULL, err);
        }
    }
    arena_free(&arena);
    return ok;
}

bool store_copy_tables(db_t *from, db_t *to, arena_t *statements, err_t *err)
{
    db_rows_t tables;
    bool ok = db_query(from, statements,
                       "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
                       " AND name NOT IN ('schema_versions', 'leases') ORDER BY rowid",
                       DB_NO_ARGS, &tables, err);
    for (size_t i = 0; ok && i < tables.count; i++)
        ok = copy_table(from, to, statements, db_cstr(*db_row(&tables, i)), err);
    return ok;
}
