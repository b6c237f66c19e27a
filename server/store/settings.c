#include "store/driver.h"

static bool check_url(const json_t *value, err_t *err)
{
    return db_postgres_check_url(json_as_str(value), err);
}

const config_setting_t store_settings[] = {
    {.key = "database.url",
     .flag = "database",
     .variable = "TAPEGATE_DATABASE",
     .example = "postgresql://tapegate@db.example.com/tapegate?sslmode=verify-full",
     .help =
         "A PostgreSQL URL, which makes this one node of a fleet. Its password is the secret PGPASSWORD. By default "
         "state is in SQLite, in the data folder.",
     .check = check_url},
    {.key = "database.connections",
     .flag = "database-connections",
     .type = CONFIG_INT,
     .fallback = "24",
     .min = 4,
     .max = 1000,
     .help = "The most connections that a node shares among its threads. It opens two more to PostgreSQL. Keep it "
             "above recording.workers."},
    {.key = "database.spool",
     .flag = "database-spool",
     .type = CONFIG_SIZE,
     .fallback = "8GiB",
     .help = "The disk for calls that wait for PostgreSQL. A call that does not fit becomes a gap."},
    {0},
};
