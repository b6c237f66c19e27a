#include "base/clock.h"
#include "base/mem.h"
#include "proxy/internal.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define WATCH_MS 100 /* while nobody can wake the watcher, the grants are in doubt or a call is delayed */

void loop_fit_connections(loop_t *loop, size_t connections)
{
    if (!config_origin(loop->node->config, "limits.calls_per_run") && loop->calls_per_run > (int64_t)connections / 2)
        loop->calls_per_run = (int64_t)connections / 2;
}

void loop_write_meters(const loop_t *loop, buf_t *out)
{
    meters_write(&loop->meters, out);
}

int loop_mail_fd(const loop_t *loop)
{
    return loop->mail_fd;
}

void loop_post(loop_t *loop, loop_mail_t *mail)
{
    mail->next = NULL;
    pthread_mutex_lock(&loop->mail_lock);
    bool was_empty = !loop->first_mail;
    *loop->last_mail = mail;
    loop->last_mail = &mail->next;
    pthread_mutex_unlock(&loop->mail_lock);
    if (was_empty)
        eventfd_write(loop->mail_fd, 1);
}

void loop_deliver_mail(loop_t *loop)
{
    eventfd_t ignored;
    eventfd_read(loop->mail_fd, &ignored);
    pthread_mutex_lock(&loop->mail_lock);
    loop_mail_t *mail = loop->first_mail;
    loop->first_mail = NULL;
    loop->last_mail = &loop->first_mail;
    pthread_mutex_unlock(&loop->mail_lock);
    for (loop_mail_t *next; mail; mail = next) {
        next = mail->next;
        mail->deliver(mail);
    }
}

/* ---- Looking again at the calls ---- */

void loop_review_soon(loop_t *loop)
{
    if (!atomic_exchange(&loop->review_posted, true))
        loop_post(loop, &loop->review);
}

void loop_release_delayed_soon(loop_t *loop)
{
    if (loop->has_delayed)
        loop_review_soon(loop);
}

void loop_release_withheld_soon(loop_t *loop)
{
    if (loop->has_withheld)
        loop_review_soon(loop);
}

void loop_cut_ended_soon(loop_t *loop)
{
    loop->grants_ended = true;
    loop_review_soon(loop);
}

static void release_delayed(loop_t *loop)
{
    int64_t now = clock_monotonic_ms();
    for (proxy_call_t *proxied = TAILQ_FIRST(&loop->delayed), *next; proxied; proxied = next) {
        next = TAILQ_NEXT(proxied, in_line);
        if (proxied->delayed_until > now && recorder_is_behind(loop->recorder, proxied->call->grant->run))
            continue;
        TAILQ_REMOVE(&loop->delayed, proxied, in_line);
        proxied->place = CALL_ON_LOOP;
        proxy_call_proceed(proxied);
    }
    loop->has_delayed = !TAILQ_EMPTY(&loop->delayed);
}

static void release_withheld(loop_t *loop)
{
    for (proxy_call_t *proxied = TAILQ_FIRST(&loop->withheld), *next; proxied; proxied = next) {
        next = TAILQ_NEXT(proxied, in_line);
        proxied->relay->release(proxied->context);
    }
}

static void review(loop_mail_t *mail)
{
    loop_t *loop = CONTAINER_OF(mail, loop_t, review);
    loop->review_posted = false;
    if (atomic_exchange(&loop->grants_ended, false))
        inflight_cut_ended(loop);
    inflight_make_last_counts(loop);
    release_withheld(loop);
    release_delayed(loop);
}

/* ---- The watcher ---- */

static void watch(void *context)
{
    loop_t *loop = context;
    int64_t began = clock_monotonic_ms();
    grant_cache_refresh(loop->grants);
    loop->node->grants_read_at = began;
    loop_release_delayed_soon(loop); /* whose time may be up */
    if (loop->has_delayed || node_store_is_away(loop->node) || !loop->fleet->knows_grants(loop->fleet))
        loop_watch_closely(loop);
}

void loop_watch_closely(loop_t *loop)
{
    ticker_hasten(loop->watcher, WATCH_MS);
}

void loop_start_watcher(loop_t *loop)
{
    loop->watcher =
        ticker_start("watcher", loop->node->hears_others ? loop->fleet->grants_poll_ms : WATCH_MS, watch, loop);
}

void loop_stop_watcher(loop_t *loop)
{
    ticker_stop(loop->watcher);
}

grant_cache_t *loop_grants(const loop_t *loop)
{
    return loop->grants;
}

void loop_refresh_grants_soon(loop_t *loop)
{
    ticker_poke(loop->watcher);
}

/* ---- Opening and closing ---- */

loop_t *loop_open(fleet_t *fleet, today_t *today, recorder_t *recorder, err_t *err)
{
    const config_t *config = fleet->node->config;
    int mail_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mail_fd < 0) {
        err_format_errno(err, "cannot make an eventfd");
        return NULL;
    }
    loop_t *loop = NEW(loop_t);
    loop->node = fleet->node;
    loop->fleet = fleet;
    loop->today = today;
    loop->recorder = recorder;
    loop->grants = grant_cache_new(loop);
    loop->queue_wait_ms = config_int(config, "recording.queue_wait");
    loop->calls_per_run = config_int(config, "limits.calls_per_run");
    loop->bytes_per_run = config_int(config, "limits.bytes_per_run");
    TAILQ_INIT(&loop->delayed);
    TAILQ_INIT(&loop->withheld);
    loop->review.deliver = review;
    loop->mail_fd = mail_fd;
    loop->last_mail = &loop->first_mail;
    pthread_mutex_init(&loop->mail_lock, NULL);
    pthread_mutex_init(&loop->inflight_lock, NULL);
    thread_condition_init(&loop->inflight_closed);

    const setup_t *setup = today_setup(today);
    for (size_t i = 0; i < rules_of(setup->bundle)->providers.count; i++) {
        const rules_provider_t *provider = &rules_of(setup->bundle)->providers.items[i];
        if (!provider->secondary || setup_provider_key(config, setup, provider, NULL, &(str_t){0}, &(err_t){0}))
            meters_of(&loop->meters, provider->head.name);
    }
    setup_release(setup);
    return loop;
}

void loop_close(loop_t *loop)
{
    loop_deliver_mail(loop);
    grant_cache_free(loop->grants);
    map_free(&loop->inflight);
    close(loop->mail_fd);
    free(loop);
}
