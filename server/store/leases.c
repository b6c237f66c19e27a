#include "store/leases.h"

#include "base/clock.h"

bool store_lease_take(db_t *db, const char *name, const char *holder, double seconds, bool *held, err_t *err)
{
    double now = clock_now();
    int64_t changed = 0;
    bool ok = db_run(db,
                     "INSERT INTO leases (name, holder, expires_at) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE"
                     " SET holder = $2, expires_at = $3 WHERE leases.holder = $2 OR leases.expires_at <= $4",
                     DB_ARGS(DB_CSTR(name), DB_CSTR(holder), DB_REAL(now + seconds), DB_REAL(now)), &changed, err);
    *held = changed > 0;
    return ok;
}

bool store_lease_release(db_t *db, const char *name, const char *holder, err_t *err)
{
    return db_run(db, "DELETE FROM leases WHERE name = $1 AND holder = $2", DB_ARGS(DB_CSTR(name), DB_CSTR(holder)),
                  NULL, err);
}
