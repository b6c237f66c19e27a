/* What one node keeps in its data folder, and a fleet must share. */
#include "store/db.h"

static const char *const migrations[] = {
    "CREATE TABLE tapes (run TEXT PRIMARY KEY, revision BIGINT NOT NULL, tape_index TEXT NOT NULL, seal TEXT, location "
    "TEXT);"
    "CREATE TABLE tape_steps (run TEXT NOT NULL REFERENCES tapes ON DELETE CASCADE, seq BIGINT NOT NULL, call_id TEXT,"
    " entry TEXT NOT NULL, PRIMARY KEY (run, seq));"
    "CREATE INDEX tape_steps_by_call ON tape_steps (call_id);"
    "CREATE TABLE nodes (id TEXT PRIMARY KEY, beat BIGINT NOT NULL, grants_version BIGINT NOT NULL,"
    " as_of DOUBLE PRECISION NOT NULL, serves BIGINT NOT NULL DEFAULT 0, unheard BIGINT NOT NULL DEFAULT 0);"
    "CREATE TABLE open_calls (id TEXT PRIMARY KEY, node TEXT NOT NULL, run TEXT NOT NULL, grant_id TEXT,"
    " started_at DOUBLE PRECISION NOT NULL, ended_at DOUBLE PRECISION);"
    "CREATE INDEX open_calls_by_run ON open_calls (run);"
    "CREATE TABLE replay_plans (id TEXT PRIMARY KEY, changed_at DOUBLE PRECISION NOT NULL, plan TEXT NOT NULL);"
    "CREATE INDEX replay_plans_by_age ON replay_plans (changed_at);"
    "CREATE TABLE bundles (digest TEXT PRIMARY KEY, packed TEXT NOT NULL, was_in_force BIGINT NOT NULL DEFAULT 0);"
    "CREATE TABLE rules_in_force (id BIGINT PRIMARY KEY, revision BIGINT NOT NULL, digest TEXT NOT NULL);"
    "CREATE TABLE public_keys (purpose TEXT NOT NULL, public_key TEXT NOT NULL, PRIMARY KEY (purpose, public_key));",

    "ALTER TABLE open_calls ADD COLUMN request_bytes BIGINT;",

    "CREATE TABLE tape_unindexed (run TEXT NOT NULL REFERENCES tapes ON DELETE CASCADE, field TEXT NOT NULL,"
    " seq BIGINT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, field, seq));"
    "ALTER TABLE nodes ADD COLUMN reads_unindexed BIGINT NOT NULL DEFAULT 0;",

    ("CREATE TABLE replay_changes (id TEXT NOT NULL REFERENCES replay_plans ON DELETE CASCADE,"
     " revision BIGINT NOT NULL, change TEXT NOT NULL, PRIMARY KEY (id, revision));"),
};

const db_schema_t db_schema_fleet = {migrations, COUNT_OF(migrations)};
