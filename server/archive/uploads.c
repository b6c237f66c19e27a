/* Of the servers on one store, the one that holds the lease sends. While tapes are owed, it lists them each second, and
 * gives every free sender one. A sender that is done asks for that to be done again at once, so a long or failing tape
 * occupies one sender and delays no other tape. */
#include "archive/uploads.h"

#include "archive/archive.h"
#include "archive/fetch.h"
#include "archive/outbox.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"
#include "store/leases.h"
#include "store/tapes.h"

#define LEASE "uploads"
#define LEASE_SECONDS 15.0
#define LOOK_MS 1000
#define MAX_SENDERS 8
#define RETRY_MS 3000

/* While it is SENDING, all but `state` belongs to its thread; otherwise to the ticker. */
typedef struct {
    uploads_t *uploads;
    _Atomic enum {
        SENDER_FREE,
        SENDER_SENDING,
        SENDER_DONE,
        SENDER_RESTING, /* after a failure; it keeps its run from the others meanwhile */
    } state;
    pthread_t thread;
    char *run;
    s3_t *s3; /* kept from one tape to the next, for its connections */
    bool ok;
    err_t failure;
    int64_t rests_until;
} sender_t;

struct uploads {
    uploads_options_t options;
    pthread_mutex_t lock; /* over `ticker`, which a sender may poke while it is being stopped */
    ticker_t *ticker;

    /* The ticker's own. */
    sender_t senders[MAX_SENDERS];
    arena_t arena;
    str_list_t owed; /* as last listed, less what has been given out */
    int64_t listed_at;
    bool has_lease;
};

static bool open_outbox(const uploads_t *uploads, s3_t **s3, err_t *err)
{
    secrets_t *secrets = uploads->options.secrets(uploads->options.context);
    bool ok = tape_outbox_open(uploads->options.node->config, secrets, s3, err);
    secrets_release(secrets);
    return ok;
}

/* The steps leave the database once S3 has them. */
static bool write_from_database(const uploads_t *uploads, arena_t *arena, s3_t *s3, const char *run, err_t *err)
{
    const config_t *config = uploads->options.node->config;
    db_t *db = uploads->options.tape_db;
    const char *staged = archive_stage(&(archive_t){.arena = arena, .data = uploads->options.node->data}, err);
    if (!staged)
        return false;
    secrets_t *secrets = uploads->options.secrets(uploads->options.context);
    const char *folder = fs_join(arena, staged, "tape");
    const char *location = tape_fetch_into(&(tape_sources_t){config, db, secrets}, arena, run, folder, err)
                               ? tape_outbox_write(arena, config_text(config, "outbox"), s3, folder, err)
                               : NULL;
    secrets_release(secrets);
    fs_remove(staged, &(err_t){0});
    return location && (!s3 || store_tape_move_out(db, run, location, err));
}

static bool write_out(const uploads_t *uploads, arena_t *arena, s3_t *s3, const char *run, err_t *err)
{
    if (uploads->options.tape_db)
        return write_from_database(uploads, arena, s3, run, err);
    return tape_outbox_write(arena, config_text(uploads->options.node->config, "outbox"), s3,
                             store_run_folder(arena, uploads->options.node->data, run), err);
}

static bool deliver(const uploads_t *uploads, s3_t *s3, const char *run, err_t *err)
{
    arena_t arena = {0};
    bool ok = (!config_text(uploads->options.node->config, "outbox") || write_out(uploads, &arena, s3, run, err)) &&
              store_run_set_delivered(uploads->options.node->db, run, err);
    arena_free(&arena);
    return ok;
}

static void report(const uploads_t *uploads, const char *run, const err_t *failure)
{
    if (config_text(uploads->options.node->config, "outbox"))
        node_set_error(uploads->options.node, NODE_OUTBOX_ERROR, failure ? failure->message : NULL);
    if (failure)
        log_warn("could not write a tape to the outbox; a server will try again", LOG_CSTR("run", run),
                 LOG_ERR(failure));
}

static void look_within(uploads_t *uploads, int64_t ms)
{
    pthread_mutex_lock(&uploads->lock);
    if (uploads->ticker)
        ticker_hasten(uploads->ticker, ms);
    pthread_mutex_unlock(&uploads->lock);
}

static void on_tapes_owed(void *uploads)
{
    look_within(uploads, LOOK_MS);
}

void uploads_add(uploads_t *uploads, const char *run)
{
    s3_t *s3;
    err_t err;
    /* The fleet's servers may have an outbox that this command was not given. */
    if (uploads->options.tape_db && !uploads->options.node->is_server &&
        !config_text(uploads->options.node->config, "outbox")) {
        db_announce(uploads->options.node->db, DB_NEWS_TAPES_OWED);
        return;
    }
    if (uploads->options.node->is_server && s3_is_url(config_text(uploads->options.node->config, "outbox"))) {
        look_within(uploads, 0);
        return;
    }
    bool ok = open_outbox(uploads, &s3, &err) && deliver(uploads, s3, run, &err);
    report(uploads, run, ok ? NULL : &err);
    if (!ok)
        db_announce(uploads->options.node->db, DB_NEWS_TAPES_OWED);
    s3_close(s3);
}

static void *send_tape(void *context)
{
    sender_t *sender = context;
    uploads_t *uploads = sender->uploads;
    sender->ok = (sender->s3 || open_outbox(uploads, &sender->s3, &sender->failure)) &&
                 deliver(uploads, sender->s3, sender->run, &sender->failure);
    sender->state = SENDER_DONE;
    look_within(uploads, 0);
    return NULL;
}

static void disconnect(sender_t *sender)
{
    s3_close(sender->s3);
    sender->s3 = NULL;
}

static void collect(sender_t *sender)
{
    pthread_join(sender->thread, NULL);
    sender->state = sender->ok ? SENDER_FREE : SENDER_RESTING;
    sender->rests_until = clock_monotonic_ms() + RETRY_MS;
    if (sender->ok)
        return;
    report(sender->uploads, sender->run, &sender->failure);
    disconnect(sender); /* so that the next try has today's keys */
}

static bool is_given_out(const uploads_t *uploads, str_t run)
{
    for (const sender_t *sender = uploads->senders; sender < uploads->senders + MAX_SENDERS; sender++) {
        if (sender->state != SENDER_FREE && str_is(run, sender->run))
            return true;
    }
    return false;
}

static bool list_owed(uploads_t *uploads)
{
    str_list_t runs = {0};
    arena_reset(&uploads->arena);
    uploads->owed = (str_list_t){0};
    uploads->listed_at = clock_monotonic_ms();
    bool ok = store_runs_undelivered(uploads->options.node->db, &uploads->arena, &runs, &(err_t){0});
    if (!ok || runs.count > 0)
        look_within(uploads, LOOK_MS);
    if (!ok)
        return false;
    for (size_t i = 0; i < runs.count; i++) {
        if (!is_given_out(uploads, runs.items[i]))
            LIST_PUSH(&uploads->arena, &uploads->owed, runs.items[i]);
    }
    if (runs.count == 0)
        report(uploads, NULL, NULL);
    return runs.count > 0;
}

static void give_out(uploads_t *uploads, sender_t *sender)
{
    if (uploads->owed.count == 0) {
        disconnect(sender);
        return;
    }
    free(sender->run);
    sender->run = mem_cstr(uploads->owed.items[--uploads->owed.count]);
    sender->state = SENDER_SENDING;
    sender->thread = thread_start("sender", send_tape, sender);
}

static void look(void *context)
{
    uploads_t *uploads = context;
    sender_t *end = uploads->senders + MAX_SENDERS;
    bool any_sent = false, any_resting = false;
    for (sender_t *sender = uploads->senders; sender < end; sender++) {
        if (sender->state == SENDER_DONE) {
            collect(sender);
            any_sent |= sender->ok;
        }
        if (sender->state == SENDER_RESTING && clock_monotonic_ms() >= sender->rests_until)
            sender->state = SENDER_FREE;
        any_resting |= sender->state == SENDER_RESTING;
    }
    if (any_sent && !any_resting)
        report(uploads, NULL, NULL);
    if (uploads->owed.count == 0 || clock_monotonic_ms() - uploads->listed_at >= LOOK_MS) {
        bool is_owed = list_owed(uploads);
        if (!is_owed && uploads->has_lease)
            store_lease_release(uploads->options.node->db, LEASE, uploads->options.node->id, &(err_t){0});
        uploads->has_lease = is_owed && node_take_lease(uploads->options.node, LEASE, LEASE_SECONDS);
    } else {
        look_within(uploads, LOOK_MS);
    }
    if (!uploads->has_lease || uploads->options.node->closing)
        uploads->owed.count = 0;
    for (sender_t *sender = uploads->senders; sender < end; sender++) {
        if (sender->state == SENDER_FREE)
            give_out(uploads, sender);
    }
}

uploads_t *uploads_open(uploads_options_t options)
{
    uploads_t *uploads = NEW(uploads_t);
    uploads->options = options;
    for (size_t i = 0; i < MAX_SENDERS; i++)
        uploads->senders[i].uploads = uploads;
    pthread_mutex_init(&uploads->lock, NULL);
    return uploads;
}

void uploads_start(uploads_t *uploads)
{
    const node_t *node = uploads->options.node;
    pthread_mutex_lock(&uploads->lock);
    uploads->ticker = ticker_start("uploader", node->hears_others ? NODE_LOOK_ANYWAY_MS : LOOK_MS, look, uploads);
    pthread_mutex_unlock(&uploads->lock);
    db_listen(node->db, DB_NEWS_TAPES_OWED, on_tapes_owed, uploads);
    on_tapes_owed(uploads);
}

void uploads_stop(uploads_t *uploads)
{
    db_listen(uploads->options.node->db, DB_NEWS_TAPES_OWED, NULL, NULL);
    pthread_mutex_lock(&uploads->lock);
    ticker_t *ticker = uploads->ticker;
    uploads->ticker = NULL;
    pthread_mutex_unlock(&uploads->lock);
    ticker_stop(ticker);
    for (sender_t *sender = uploads->senders; sender < uploads->senders + MAX_SENDERS; sender++) {
        if (sender->state == SENDER_SENDING || sender->state == SENDER_DONE)
            collect(sender);
        disconnect(sender);
        free(sender->run);
    }
    if (uploads->has_lease)
        store_lease_release(uploads->options.node->db, LEASE, uploads->options.node->id, &(err_t){0});
}

void uploads_close(uploads_t *uploads)
{
    if (!uploads)
        return;
    pthread_mutex_destroy(&uploads->lock);
    arena_free(&uploads->arena);
    free(uploads);
}
