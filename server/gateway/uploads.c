/* Handing finished tapes to the outbox. The queue is the store's list of runs that are owed, so it survives anything.
 */
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "gateway/internal.h"
#include "store/leases.h"
#include "store/tapes.h"
#include "tape/outbox.h"

#define LEASE "uploads"
#define LEASE_SECONDS 15.0
#define MAX_SENDERS 8
#define RETRY_MS 3000
#define FAILURES_IN_A_ROW 3 /* then it is the outbox that fails, and not one tape */

bool uploads_open_outbox(gateway_t *gateway, s3_t **s3, err_t *err)
{
    const char *outbox = config_text(gateway->config, "outbox");
    const gateway_setup_t *setup = gateway_setup(gateway);
    *s3 = s3_is_url(outbox) ? s3_open(outbox, setup->secrets, config_text(gateway->config, "ca_file"), err) : NULL;
    gateway_setup_release(setup);
    return *s3 || !s3_is_url(outbox);
}

/* In a fleet, the steps leave the database once S3 has them. */
static bool write_out(gateway_t *gateway, arena_t *arena, s3_t *s3, const char *run, err_t *err)
{
    const gateway_setup_t *setup = gateway_setup(gateway);
    char draft[17];
    crypto_random_hex(draft, sizeof draft - 1);
    const char *copy = arena_printf(arena, "%s/" FS_DRAFT_PREFIX "%s", gateway->data, draft);
    const char *folder = gateway->fleet ? fs_join(arena, copy, "tape") : store_run_folder(arena, gateway->data, run);
    const char *location =
        !gateway->fleet || tape_fetch_into(&(tape_sources_t){gateway->config, gateway->db, setup->secrets}, arena, run,
                                           folder, err)
            ? tape_outbox_write(arena, config_text(gateway->config, "outbox"), s3, folder, err)
            : NULL;
    gateway_setup_release(setup);
    fs_remove(copy, &(err_t){0});
    return location && (!gateway->fleet || !s3 || store_tape_move_out(gateway->db, run, location, err));
}

static bool deliver(gateway_t *gateway, s3_t *s3, const char *run, err_t *err)
{
    arena_t arena = {0};
    bool ok = (!config_text(gateway->config, "outbox") || write_out(gateway, &arena, s3, run, err)) &&
              store_run_set_delivered(gateway->db, run, err);
    arena_free(&arena);
    return ok;
}

static void report(gateway_t *gateway, const char *run, const err_t *failure)
{
    if (config_text(gateway->config, "outbox"))
        gateway_note(gateway, &gateway->outbox_error, failure ? failure->message : NULL);
    if (failure)
        log_warn("could not write a tape to the outbox; a server will try again", LOG_CSTR("run", run),
                 LOG_ERR(failure));
}

void uploads_add(gateway_t *gateway, const char *run)
{
    s3_t *s3;
    err_t err;
    /* The fleet's servers may have an outbox that this command was not given. */
    if (gateway->fleet && !gateway->keeps_house && !config_text(gateway->config, "outbox"))
        return;
    if (gateway->keeps_house && s3_is_url(config_text(gateway->config, "outbox"))) {
        ticker_poke(gateway->uploader);
        return;
    }
    bool ok = uploads_open_outbox(gateway, &s3, &err) && deliver(gateway, s3, run, &err);
    report(gateway, run, ok ? NULL : &err);
    s3_close(s3);
}

typedef struct {
    gateway_t *gateway;
    const str_list_t *runs;
    atomic_size_t *next;
    pthread_t thread;
    const char *failed; /* the last run that did */
    err_t failure;
} sender_t;

static void *send_some(void *context)
{
    sender_t *sender = context;
    gateway_t *gateway = sender->gateway;
    s3_t *s3;
    err_t err;
    sender->failed = uploads_open_outbox(gateway, &s3, &sender->failure) ? NULL : sender->runs->items[0].ptr;
    int in_a_row = sender->failed ? FAILURES_IN_A_ROW : 0;
    for (size_t at; in_a_row < FAILURES_IN_A_ROW && (at = (*sender->next)++) < sender->runs->count &&
                    !gateway->closing && gateway_holds_lease(gateway, LEASE, LEASE_SECONDS);) {
        in_a_row = deliver(gateway, s3, sender->runs->items[at].ptr, &err) ? 0 : in_a_row + 1;
        if (in_a_row > 0) {
            sender->failed = sender->runs->items[at].ptr;
            sender->failure = err;
        }
    }
    s3_close(s3);
    return NULL;
}

static void deliver_all(gateway_t *gateway, const str_list_t *runs)
{
    sender_t senders[MAX_SENDERS], *end = senders + (runs->count < MAX_SENDERS ? runs->count : MAX_SENDERS),
                                   *failing = NULL;
    atomic_size_t next = 0;
    for (sender_t *sender = senders; sender < end; sender++) {
        *sender = (sender_t){gateway, runs, .next = &next};
        sender->thread = thread_start("sender", send_some, sender);
    }
    for (sender_t *sender = senders; sender < end; sender++) {
        pthread_join(sender->thread, NULL);
        failing = sender->failed ? sender : failing;
    }
    report(gateway, failing ? failing->failed : NULL, failing ? &failing->failure : NULL);
    gateway->upload_at = failing ? clock_monotonic_ms() + RETRY_MS : 0;
    store_lease_release(gateway->db, LEASE, gateway->owner, &(err_t){0});
}

void uploads_tick(void *context)
{
    gateway_t *gateway = context;
    arena_t arena = {0};
    str_list_t runs;
    if (clock_monotonic_ms() >= gateway->upload_at && store_runs_undelivered(gateway->db, &arena, &runs, &(err_t){0})) {
        if (runs.count == 0)
            report(gateway, NULL, NULL);
        else if (gateway_holds_lease(gateway, LEASE, LEASE_SECONDS))
            deliver_all(gateway, &runs);
    }
    arena_free(&arena);
}
