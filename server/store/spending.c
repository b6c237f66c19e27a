#include "store/spending.h"

bool store_spending_take_call(db_t *db, const char *grant, store_spending_t limit, bool *taken, store_spending_t *spent,
                              err_t *err)
{
    arena_t arena = {0};
    db_rows_t rows = {0};
    int64_t changed = 0;
    bool ok =
        db_run(
            db,
            "UPDATE grants SET spent_calls = spent_calls + 1 WHERE id = $1 AND spent_calls < $2 AND spent_tokens < $3",
            DB_ARGS(DB_CSTR(grant), DB_INT(limit.calls), DB_INT(limit.tokens)), &changed, err) &&
        (changed > 0 || db_query(db, &arena, "SELECT spent_calls, spent_tokens FROM grants WHERE id = $1",
                                 DB_ARGS(DB_CSTR(grant)), &rows, err));
    *taken = changed > 0;
    *spent = rows.count > 0 ? (store_spending_t){db_int(db_row(&rows, 0)[0]), db_int(db_row(&rows, 0)[1])} : limit;
    arena_free(&arena);
    return ok;
}

bool store_spending_add_tokens(db_t *db, const char *grant, int64_t tokens, err_t *err)
{
    return db_run(db, "UPDATE grants SET spent_tokens = spent_tokens + $2 WHERE id = $1",
                  DB_ARGS(DB_CSTR(grant), DB_INT(tokens)), NULL, err);
}
