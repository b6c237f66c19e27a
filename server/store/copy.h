#pragma once

#include "store/db.h"

/* Every row of a SQLite store into a PostgreSQL one, which must have none. Call it in a transaction of each.
 * `statements` must last as long as either is used. */
bool store_copy_tables(db_t *from, db_t *to, arena_t *statements, err_t *err);
