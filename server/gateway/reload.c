#include "base/log.h"
#include "gateway/internal.h"
#include "store/audit.h"

#include <malloc.h>
#include <stdlib.h>

static void replace_reloader(gateway_t *gateway, const gateway_reloader_t *old, const gateway_reloader_t *new)
{
    pthread_mutex_lock(&gateway->reload_lock);
    size_t at = 0;
    while (at < COUNT_OF(gateway->reloaders) && gateway->reloaders[at] != old)
        at++;
    if (at < COUNT_OF(gateway->reloaders))
        gateway->reloaders[at] = new;
    else if (new)
        abort();
    pthread_mutex_unlock(&gateway->reload_lock);
}

void gateway_add_reloader(gateway_t *gateway, const gateway_reloader_t *reloader)
{
    replace_reloader(gateway, NULL, reloader);
}

void gateway_remove_reloader(gateway_t *gateway, const gateway_reloader_t *reloader)
{
    replace_reloader(gateway, reloader, NULL);
}

static bool renew_others(gateway_t *gateway, const gateway_setup_t *next, err_t *err)
{
    const gateway_reloader_t *const *reloaders = gateway->reloaders;
    size_t prepared = 0;
    while (prepared < COUNT_OF(gateway->reloaders) &&
           (!reloaders[prepared] || reloaders[prepared]->prepare(reloaders[prepared]->context, next, err)))
        prepared++;
    bool whole = prepared == COUNT_OF(gateway->reloaders);
    for (size_t i = 0; i < prepared; i++) {
        if (reloaders[i])
            reloaders[i]->settle(reloaders[i]->context, whole);
    }
    return whole;
}

static void report(gateway_t *gateway, const char *actor, const char *digest, const char *failure)
{
    arena_t arena = {0};
    err_t err;
    json_t *detail = json_object(&arena);
    json_set(&arena, detail, "error", failure ? json_cstr(&arena, failure) : NULL);
    gateway_note(gateway, &gateway->reload_error, failure);
    gateway_count(gateway, failure ? GATEWAY_RELOADS_FAILED : GATEWAY_RELOADS, 1);
    if (failure)
        log_error("reload refused; the old rules stay", LOG_CSTR("error", failure));
    else
        log_info("reloaded", LOG_CSTR("rules", digest));
    store_audit_t entry = {failure ? "rules.reload_refused" : "rules.reload", actor, digest, detail};
    if (!store_audit_add(gateway->db, &entry, &err))
        log_warn("could not audit a reload", LOG_ERR(&err));
    arena_free(&arena);
}

bool gateway_reload(gateway_t *gateway, const char *actor, err_t *err)
{
    pthread_mutex_lock(&gateway->reload_lock);
    const gateway_setup_t *unused = gateway_setup_load(gateway->config, err);
    bool ok = unused && renew_others(gateway, unused, err);
    if (ok) {
        const gateway_setup_t *next = unused;
        setup_save_bundle(gateway, next->bundle);
        pthread_mutex_lock(&gateway->setup_lock);
        unused = gateway->setup;
        gateway->setup = next;
        pthread_mutex_unlock(&gateway->setup_lock);
    }
    report(gateway, actor, rules_of(gateway->setup->bundle)->digest, ok ? NULL : err->message);
    pthread_mutex_unlock(&gateway->reload_lock);
    gateway_setup_release(unused);
    /* The old rules were megabytes of small blocks, which the heap of whichever thread loaded them would keep. */
    malloc_trim(0);
    return ok;
}

void reload_tick(void *context)
{
    gateway_t *gateway = context;
    err_t reported;
    if (atomic_exchange(&gateway->reload_wanted, false))
        gateway_reload(gateway, NULL, &reported);
}

void gateway_reload_soon(gateway_t *gateway)
{
    gateway->reload_wanted = true;
    ticker_poke(gateway->reloader);
}
