#include "fleet/open_calls.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/thread.h"
#include "store/nodes.h"

#define BEAT_MS 100      /* while this node has open calls, since the others may wait to hear how far they have come */
#define IDLE_BEAT_MS 500 /* otherwise a beat says only that it lives */
#define PATIENCE_MS 2000

typedef struct open_call_row {
    char *id, *run, *grant;
    double started_at, ended_at;
    size_t request_bytes;
    bool changed, removed;
    struct open_call_row *next_changed;
} open_call_row_t;

struct open_calls {
    open_calls_options_t options;
    ticker_t *writer;
    pthread_mutex_t lock; /* over these; the loop takes it */
    map_t rows;
    open_call_row_t *changed;
    uint64_t last_announcement;

    atomic_uint_fast64_t stored_announcement;
    atomic_int_fast64_t writing_since; /* 0 between writes */
    atomic_bool failing;
    int64_t beat_at, beat_version;
    bool beat_as_server;
};

static void free_row(open_call_row_t *row)
{
    free(row->id);
    free(row->run);
    free(row->grant);
    free(row);
}

static void note_change(open_calls_t *calls, open_call_row_t *row)
{
    if (row->changed)
        return;
    row->changed = true;
    row->next_changed = calls->changed;
    calls->changed = row;
}

/* While the database is away, the next beat is soon enough. */
static void unlock_and_wake(open_calls_t *calls, bool urgent)
{
    pthread_mutex_unlock(&calls->lock);
    if (urgent && !calls->failing)
        ticker_poke(calls->writer);
}

uint64_t open_calls_put(open_calls_t *calls, const open_call_t *call)
{
    call_id_text_t id = call_id_text(call->id);
    pthread_mutex_lock(&calls->lock);
    open_call_row_t *row = map_get(&calls->rows, str_of(id.text));
    bool is_new = !row;
    if (is_new) {
        row = NEW(open_call_row_t);
        *row = (open_call_row_t){.id = mem_cstr(str_of(id.text)), .grant = mem_cstr(str_of(call->grant))};
        map_put(&calls->rows, str_of(row->id), row);
    }
    free(row->run);
    row->run = mem_cstr(str_of(call->run));
    row->started_at = call->started_at;
    row->ended_at = call->ended_at;
    row->request_bytes = call->request_bytes;
    note_change(calls, row);
    uint64_t announcement = ++calls->last_announcement;
    /* No request waits for the news of a call's end, and the row is usually removed before that would be written. */
    unlock_and_wake(calls, is_new);
    return announcement;
}

void open_calls_remove(open_calls_t *calls, call_id_t id)
{
    call_id_text_t key = call_id_text(id);
    pthread_mutex_lock(&calls->lock);
    open_call_row_t *row = map_remove(&calls->rows, str_of(key.text));
    if (row) {
        row->removed = true;
        note_change(calls, row);
    }
    unlock_and_wake(calls, true);
}

announcement_state_t open_calls_state(open_calls_t *calls, uint64_t announcement)
{
    int64_t since = calls->writing_since;
    if (calls->stored_announcement >= announcement)
        return ANNOUNCEMENT_STORED;
    return calls->failing || (since > 0 && clock_monotonic_ms() - since > PATIENCE_MS) ? ANNOUNCEMENT_STUCK
                                                                                       : ANNOUNCEMENT_PENDING;
}

bool open_calls_wait(open_calls_t *calls, err_t *err)
{
    pthread_mutex_lock(&calls->lock);
    uint64_t announcement = calls->last_announcement;
    pthread_mutex_unlock(&calls->lock);
    while (open_calls_state(calls, announcement) == ANNOUNCEMENT_PENDING)
        clock_sleep_ms(1);
    return open_calls_state(calls, announcement) == ANNOUNCEMENT_STORED ||
           err_set(err, ERR_UNAVAILABLE, "the database is away");
}

void open_calls_beat_soon(open_calls_t *calls)
{
    ticker_poke(calls->writer);
}

static void describe(arena_t *arena, json_t *put, const open_call_row_t *row)
{
    json_t *fields = json_object(arena);
    json_set(arena, fields, "run", json_cstr(arena, row->run));
    json_set(arena, fields, "grant", json_cstr(arena, row->grant));
    json_set(arena, fields, "started_at", json_double(arena, row->started_at));
    json_set(arena, fields, "ended_at", row->ended_at > 0 ? json_double(arena, row->ended_at) : NULL);
    json_set(arena, fields, "request_bytes", json_int(arena, (int64_t)row->request_bytes));
    json_set(arena, fields, "id", json_cstr(arena, row->id));
    json_push(arena, put, fields);
}

/* Gives the last announcement that the batch covers. */
static uint64_t take_batch(open_calls_t *calls, arena_t *arena, bool all, json_t *put, json_t *done)
{
    size_t cursor = 0;
    pthread_mutex_lock(&calls->lock);
    for (const map_entry_t *each; all && (each = map_next(&calls->rows, &cursor));)
        note_change(calls, each->value);
    for (open_call_row_t *row; (row = calls->changed);) {
        calls->changed = row->next_changed;
        row->changed = false;
        if (row->removed) {
            json_push(arena, done, json_cstr(arena, row->id));
            free_row(row);
        } else {
            describe(arena, put, row);
        }
    }
    uint64_t announcement = calls->last_announcement;
    pthread_mutex_unlock(&calls->lock);
    return announcement;
}

static bool beat(open_calls_t *calls, int64_t version, double as_of, err_t *err)
{
    int64_t now = clock_monotonic_ms();
    bool serves = calls->options.node->is_server;
    if (!calls->failing && serves == calls->beat_as_server && version == calls->beat_version &&
        now - calls->beat_at < BEAT_MS)
        return true;
    calls->beat_at = now;
    calls->beat_version = version;
    calls->beat_as_server = serves;
    return store_node_beat(calls->options.db, calls->options.node->id, version, as_of, serves, err);
}

/* The beat follows the rows, so whoever sees its version of the grants also sees every call that older grants let in.
 * After a failure all rows are written anew, since a database that crashed may have lost its last changes. */
static void write_changes(void *context)
{
    open_calls_t *calls = context;
    const open_calls_options_t *options = &calls->options;
    arena_t arena = {0};
    json_t *put = json_array(&arena), *done = json_array(&arena);
    int64_t version = options->node->grants_version;
    double as_of = clock_now();
    bool all = calls->failing;
    err_t err;
    calls->writing_since = clock_monotonic_ms();
    bool ok = !all || store_nodes_doubt(options->db, &err);
    uint64_t announcement = take_batch(calls, &arena, all && ok, put, done);
    ok = ok && (put->count + done->count == 0 || store_calls_change(options->db, options->node->id, put, done, &err)) &&
         (!all || store_calls_keep_only(options->db, options->node->id, put, &err));
    if (ok && announcement > calls->stored_announcement) {
        calls->stored_announcement = announcement;
        options->on_written(options->context, true);
    }
    calls->failing = !(ok && beat(calls, version, as_of, &err));
    calls->writing_since = 0;
    if (calls->failing)
        options->on_written(options->context, false);
    arena_free(&arena);
    pthread_mutex_lock(&calls->lock);
    if (calls->writer && (calls->rows.count > 0 || calls->failing))
        ticker_hasten(calls->writer, BEAT_MS);
    pthread_mutex_unlock(&calls->lock);
}

open_calls_t *open_calls_start(open_calls_options_t options)
{
    open_calls_t *calls = NEW(open_calls_t);
    calls->options = options;
    pthread_mutex_init(&calls->lock, NULL);
    write_changes(calls);
    pthread_mutex_lock(&calls->lock);
    calls->writer = ticker_start("open-calls", IDLE_BEAT_MS, write_changes, calls);
    pthread_mutex_unlock(&calls->lock);
    return calls;
}

bool open_calls_stop(open_calls_t *calls)
{
    size_t cursor = 0;
    ticker_stop(calls->writer);
    calls->writer = NULL;
    write_changes(calls);
    bool ok = !calls->failing && store_node_remove(calls->options.db, calls->options.node->id, &(err_t){0});
    for (const map_entry_t *each; (each = map_next(&calls->rows, &cursor));)
        free_row(each->value);
    map_free(&calls->rows);
    pthread_mutex_destroy(&calls->lock);
    free(calls);
    return ok;
}
