/* What grants with a budget have spent. */
#pragma once

#include "store/db.h"

typedef struct {
    int64_t calls, tokens;
} store_spending_t;

/* Counts one more call, in one step, unless either limit has been reached; if so `spent` says how it stands. */
bool store_spending_take_call(db_t *db, const char *grant, store_spending_t limit, bool *taken, store_spending_t *spent,
                              err_t *err);
bool store_spending_add_tokens(db_t *db, const char *grant, int64_t tokens, err_t *err);
