/* What every part and every thread of one gateway process shares: its name, its settings, its store and its counters.
 * Plain fields are set before any thread starts, and never change. Any thread may call what is here. */
#pragma once

#include "config/settings.h"
#include "store/grants.h"
#include "trace/trace.h"

#include <pthread.h>
#include <stdatomic.h>

#define NODE_ID_BYTES 17

/* How often a node that hears others looks anyway, for a change whose maker died before it could tell of it. */
#define NODE_LOOK_ANYWAY_MS 10000

typedef enum {
    COUNTER_CALLS, /* all that came in */
    COUNTER_CALLS_REFUSED,
    COUNTER_CALLS_FORWARDED,
    COUNTER_CALLS_SERVED,
    COUNTER_CALLS_TRUNCATED,
    COUNTER_CALLS_DELAYED, /* by a full queue */
    COUNTER_STEPS,
    COUNTER_GAPS,
    COUNTER_INPUT_TOKENS,
    COUNTER_OUTPUT_TOKENS,
    COUNTER_CACHE_READ_TOKENS,
    COUNTER_CACHE_WRITE_TOKENS,
    COUNTER_RUNS_FINISHED,
    COUNTER_RELOADS,
    COUNTER_RELOADS_FAILED,
    COUNTER_GRANT_LOOKUPS,
    COUNTER_WRITES_FAILED,
    COUNTER_CALLS_SPOOLED,
    COUNTER_CALLS_OPEN, /* from here on, levels and not totals */
    COUNTER_QUEUED_BYTES,
    COUNTER_RECORDERS_OPEN,
    COUNTER_RECORDER_BYTES,
    COUNTER_SPOOLED_BYTES,
    COUNTER_COUNT,
} counter_t;

/* The parts whose last failure the status shows. */
typedef enum {
    NODE_RELOAD_ERROR,
    NODE_RECORDING_ERROR,
    NODE_OUTBOX_ERROR,
    NODE_ERROR_COUNT,
} node_error_t;

typedef struct {
    const config_t *config;
    const char *data;
    char id[NODE_ID_BYTES]; /* new at each start; it names this process in journals, leases and the grants it owns */
    double started_at;
    int64_t grace_ms;
    db_t *db;
    store_bearer_key_t bearer_key;
    tracer_t *tracer; /* may be NULL */

    atomic_bool is_server, closing;
    atomic_int_fast64_t counters[COUNTER_COUNT];

    /* The grant cache's watcher writes these. */
    atomic_int_fast64_t grants_version;   /* the newest that it has taken in */
    bool hears_others;                    /* on its store, so its threads seldom need to poll */
    atomic_int_fast64_t grants_read_at;   /* when its last look began */
    atomic_int_fast64_t store_away_since; /* 0 while the store answers */

    pthread_mutex_t errors_lock;
    char *errors[NODE_ERROR_COUNT];
    atomic_bool has_recording_error;
} node_t;

/* It has no store and no tracer yet. Closing it closes those that it was given. */
node_t *node_new(const config_t *config);
void node_close(node_t *node);

static inline void node_count(node_t *node, counter_t counter, int64_t change)
{
    atomic_fetch_add_explicit(&node->counters[counter], change, memory_order_relaxed);
}

json_t *node_counters_json(const node_t *node, arena_t *arena);

bool node_store_is_away(const node_t *node);
/* True until the store has been out of reach for longer than grants.grace. */
bool node_is_within_grace(const node_t *node);

/* Takes or renews a lease, which one process on a store has at a time. */
bool node_take_lease(const node_t *node, const char *name, double seconds);

/* A NULL message or failure clears the error. */
void node_set_error(node_t *node, node_error_t which, const char *message);
void node_note_recording(node_t *node, const err_t *failure);
json_t *node_error_json(node_t *node, arena_t *arena, node_error_t which);

/* Names a model call among those of all processes. Its text, "<node>-<serial>", is made only where it is stored. */
typedef struct {
    char node[NODE_ID_BYTES];
    uint64_t serial;
} call_id_t;

typedef struct {
    char text[NODE_ID_BYTES + 21];
} call_id_text_t;

call_id_t call_id_of(const char *node, uint64_t serial);
call_id_text_t call_id_text(call_id_t id);
bool call_id_parse(str_t text, call_id_t *id);
