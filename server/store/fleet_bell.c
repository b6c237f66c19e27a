/* A notification's payload is a number with one bit for each kind of news. It is sent after the change's commit and not
 * within it, because PostgreSQL runs the commits that notify one at a time. */
#include "store/fleet_bell.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"
#include "store/driver.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LISTEN "LISTEN tapegate"
#define NOTIFY "SELECT pg_notify('tapegate', $1::text)"
#define EVERY_KIND ((1U << DB_NEWS_SHARED_COUNT) - 1)
#define RECONNECT_MS 1000
#define PROBE_MS 60000 /* a connection that a firewall has dropped says nothing until it is used */
#define GATHER_MS 10   /* between two notifications, so that a burst of changes wakes the other nodes only so often */

struct fleet_bell {
    const db_options_t *options;
    void (*heard)(void *context, unsigned kind);
    void *context;
    pthread_t thread;
    int wake_fd;
    atomic_uint unsent;
    atomic_bool is_closing;
};

static void tell(const fleet_bell_t *bell, uint64_t kinds)
{
    for (unsigned kind = 0; kind < DB_NEWS_SHARED_COUNT; kind++) {
        if (kinds & 1U << kind)
            bell->heard(bell->context, kind);
    }
}

/* False if the time ran out. `socket` may be -1. */
static bool wait_for(const fleet_bell_t *bell, int socket, int ms)
{
    struct pollfd watched[] = {{bell->wake_fd, POLLIN, 0}, {socket, POLLIN, 0}};
    eventfd_t ignored;
    bool was_woken = poll(watched, COUNT_OF(watched), ms) != 0;
    if (watched[0].revents)
        eventfd_read(bell->wake_fd, &ignored);
    return was_woken;
}

static bool send_unsent(fleet_bell_t *bell, void *connection, err_t *err)
{
    unsigned kinds = atomic_exchange(&bell->unsent, 0);
    if (kinds == 0)
        return true;
    if (!db_driver_postgres.execute(connection, &(db_statement_t){.sql = NOTIFY, .args = DB_ARGS(DB_INT(kinds))}, err))
        return false;
    clock_sleep_ms(bell->is_closing ? 0 : GATHER_MS);
    return true;
}

/* False once the connection has failed. */
static bool serve(fleet_bell_t *bell, void *connection, err_t *err)
{
    if (!db_driver_postgres.script(connection, LISTEN, err))
        return false;
    tell(bell, EVERY_KIND);
    while (!bell->is_closing) {
        uint64_t kinds = 0;
        if (!send_unsent(bell, connection, err) || !db_postgres_take_notifications(connection, &kinds, err))
            return false;
        tell(bell, kinds);
        if (!wait_for(bell, db_postgres_socket(connection), PROBE_MS) &&
            !db_driver_postgres.script(connection, LISTEN, err))
            return false;
    }
    return send_unsent(bell, connection, err);
}

static void *run(void *context)
{
    fleet_bell_t *bell = context;
    while (!bell->is_closing) {
        err_t err;
        void *connection = db_driver_postgres.connect(bell->options, &err);
        if (!connection || !serve(bell, connection, &err))
            log_debug("the other nodes cannot wake this one just now", LOG_ERR(&err));
        if (connection)
            db_driver_postgres.disconnect(connection);
        int64_t again_at = clock_monotonic_ms() + RECONNECT_MS;
        for (int64_t left; !bell->is_closing && (left = again_at - clock_monotonic_ms()) > 0;)
            wait_for(bell, -1, (int)left);
    }
    return NULL;
}

fleet_bell_t *fleet_bell_open(const db_options_t *options, void (*heard)(void *context, unsigned kind), void *context,
                              err_t *err)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        err_format_errno(err, "cannot make an eventfd");
        return NULL;
    }
    fleet_bell_t *bell = NEW(fleet_bell_t);
    bell->options = options;
    bell->heard = heard;
    bell->context = context;
    bell->wake_fd = wake_fd;
    bell->thread = thread_start("bell", run, bell);
    return bell;
}

void fleet_bell_close(fleet_bell_t *bell)
{
    if (!bell)
        return;
    bell->is_closing = true;
    eventfd_write(bell->wake_fd, 1);
    pthread_join(bell->thread, NULL);
    close(bell->wake_fd);
    free(bell);
}

void fleet_bell_ring(fleet_bell_t *bell, db_t *db, unsigned kind)
{
    if (!bell)
        db_run(db, NOTIFY, DB_ARGS(DB_INT(1U << kind)), NULL, &(err_t){0});
    else if (atomic_fetch_or(&bell->unsent, 1U << kind) == 0)
        eventfd_write(bell->wake_fd, 1);
}
