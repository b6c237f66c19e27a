/* What grants with a budget or a rate have spent. */
#pragma once

#include "store/db.h"

typedef struct {
    int64_t calls, tokens;
    int64_t per_minute; /* that many at once, and then evenly; 0 for no limit */
} store_limits_t;

typedef struct {
    int64_t calls, tokens;
    double next_call_at; /* as its rate allows */
} store_spending_t;

/* Counts one more call, in one step, unless a limit has been reached. */
bool store_spending_take_call(db_t *db, const char *grant, store_limits_t limits, bool *taken, err_t *err);
bool store_spending_add_tokens(db_t *db, const char *grant, int64_t tokens, err_t *err);
bool store_spending_get(db_t *db, const char *grant, store_spending_t *spent, err_t *err);
