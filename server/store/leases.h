/* Leases: so that of the processes on one store, one at a time does a duty, and another takes over when it dies. */
#pragma once

#include "store/db.h"

/* Takes the lease if it is free or has run out, or renews it for its holder. `held` says whether `holder` has it. */
bool store_lease_take(db_t *db, const char *name, const char *holder, double seconds, bool *held, err_t *err);
bool store_lease_release(db_t *db, const char *name, const char *holder, err_t *err);
