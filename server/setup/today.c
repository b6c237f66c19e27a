/* A setup never changes once it is in force. Its users hold references, so a call keeps the one that it began with.
 *
 * A reload is all or nothing. The next setup is loaded, each reloader prepares its part, and a server offers the rules
 * to its fleet. Only if all of that succeeds do the reloaders commit and the pointer move; otherwise the old setup
 * stays. Either way the audit log is told. */
#include "setup/today.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"
#include "config/shipped.h"
#include "store/audit.h"
#include "store/shared.h"

#include <malloc.h>
#include <stdlib.h>

#define OLD_BUNDLES 4

struct today {
    node_t *node;
    fleet_t *fleet;
    ticker_t *ticker;
    atomic_bool reload_wanted;

    pthread_mutex_t setup_lock; /* over these; the loop takes it */
    const setup_t *setup;
    rules_bundle_t *old_bundles[OLD_BUNDLES];
    size_t next_old_bundle;

    pthread_mutex_t reload_lock; /* over these, and a whole reload */
    const reloader_t *reloaders[8];
    atomic_int_fast64_t rules_revision; /* the fleet's that it last went by */
};

const setup_t *today_setup(today_t *today)
{
    pthread_mutex_lock(&today->setup_lock);
    const setup_t *setup = setup_retain(today->setup);
    pthread_mutex_unlock(&today->setup_lock);
    return setup;
}

/* ---- The rules of earlier runs ---- */

static void save_bundle(today_t *today, const rules_bundle_t *bundle)
{
    err_t err;
    if (!store_bundle_save(today->node->db, bundle, &err))
        log_warn("could not keep a copy of the rules", LOG_ERR(&err));
}

static rules_bundle_t *find_loaded(today_t *today, str_t digest)
{
    rules_bundle_t *found = NULL;
    pthread_mutex_lock(&today->setup_lock);
    for (size_t i = 0; i <= OLD_BUNDLES && !found; i++) {
        rules_bundle_t *bundle = i == 0 ? today->setup->bundle : today->old_bundles[i - 1];
        found = bundle && str_is(digest, rules_of(bundle)->digest) ? rules_retain(bundle) : NULL;
    }
    pthread_mutex_unlock(&today->setup_lock);
    return found;
}

/* A tape may come without its rules. If they were a release's own, they ship with every later one. */
static rules_bundle_t *load_released(str_t digest, err_t *err)
{
    arena_t arena = {0};
    const char *folder = shipped_path(&arena, "conf/released-rules", err);
    rules_bundle_t *bundle = folder ? rules_load_saved(folder, digest, err) : NULL;
    arena_free(&arena);
    return bundle;
}

rules_bundle_t *today_find_bundle(today_t *today, str_t digest, err_t *err)
{
    rules_bundle_t *bundle = find_loaded(today, digest);
    if (bundle)
        return bundle;
    err->kind = ERR_NOT_FOUND;
    bundle = digest.ptr ? store_bundle_load(today->node->db, digest, err) : NULL;
    if (!bundle && digest.ptr && err->kind == ERR_NOT_FOUND)
        bundle = load_released(digest, err);
    if (!bundle && err->kind == ERR_UNAVAILABLE && today->fleet->waits_out_outages)
        return NULL;
    if (!bundle) {
        if (err->kind != ERR_NOT_FOUND)
            log_warn("could not load a kept copy of the rules", LOG_ERR(err));
        const setup_t *setup = today_setup(today);
        bundle = rules_retain(setup->bundle);
        setup_release(setup);
        return bundle;
    }
    pthread_mutex_lock(&today->setup_lock);
    rules_bundle_t **slot = &today->old_bundles[today->next_old_bundle++ % OLD_BUNDLES], *evicted = *slot;
    *slot = rules_retain(bundle);
    pthread_mutex_unlock(&today->setup_lock);
    rules_release(evicted);
    return bundle;
}

/* ---- Reloading ---- */

static void replace_reloader(today_t *today, const reloader_t *old, const reloader_t *new)
{
    pthread_mutex_lock(&today->reload_lock);
    size_t at = 0;
    while (at < COUNT_OF(today->reloaders) && today->reloaders[at] != old)
        at++;
    if (at < COUNT_OF(today->reloaders))
        today->reloaders[at] = new;
    else if (new)
        abort();
    pthread_mutex_unlock(&today->reload_lock);
}

void today_add_reloader(today_t *today, const reloader_t *reloader)
{
    replace_reloader(today, NULL, reloader);
}

void today_remove_reloader(today_t *today, const reloader_t *reloader)
{
    replace_reloader(today, reloader, NULL);
}

static bool publish(today_t *today, const rules_bundle_t *bundle, bool only_if_new, err_t *err)
{
    int64_t revision = today->rules_revision;
    bool ok = today->fleet->put_rules(today->fleet, bundle, only_if_new, &revision, err);
    today->rules_revision = revision;
    return ok;
}

static bool renew_others(today_t *today, const setup_t *next, bool publishes, err_t *err)
{
    const reloader_t *const *reloaders = today->reloaders;
    size_t prepared = 0;
    while (prepared < COUNT_OF(today->reloaders) &&
           (!reloaders[prepared] || reloaders[prepared]->prepare(reloaders[prepared]->context, next, err)))
        prepared++;
    bool whole = prepared == COUNT_OF(today->reloaders) && (!publishes || publish(today, next->bundle, false, err));
    for (size_t i = 0; i < prepared; i++) {
        if (reloaders[i])
            reloaders[i]->commit_or_drop(reloaders[i]->context, whole);
    }
    return whole;
}

static void report(today_t *today, const char *actor, const char *digest, const char *failure)
{
    arena_t arena = {0};
    err_t err;
    json_t *detail = json_object(&arena);
    json_set(&arena, detail, "error", failure ? json_cstr(&arena, failure) : NULL);
    node_set_error(today->node, NODE_RELOAD_ERROR, failure);
    node_count(today->node, failure ? COUNTER_RELOADS_FAILED : COUNTER_RELOADS, 1);
    if (failure)
        log_error("reload refused; the old rules stay", LOG_CSTR("error", failure));
    else
        log_info("reloaded", LOG_CSTR("rules", digest));
    store_audit_t entry = {failure ? "rules.reload_refused" : "rules.reload", actor, digest, detail};
    if (!store_audit_add(today->node->db, &entry, &err))
        log_warn("could not audit a reload", LOG_ERR(&err));
    arena_free(&arena);
}

/* With the reload lock held. `bundle` is the fleet's, or NULL to read the files. */
static bool reload(today_t *today, rules_bundle_t *bundle, const char *actor, err_t *err)
{
    const setup_t *unused = setup_load_after(today->setup, today->node->config, bundle, err);
    bool ok = unused && renew_others(today, unused, !bundle && today->node->is_server, err);
    if (ok) {
        const setup_t *next = unused;
        save_bundle(today, next->bundle);
        pthread_mutex_lock(&today->setup_lock);
        unused = today->setup;
        today->setup = next;
        pthread_mutex_unlock(&today->setup_lock);
    }
    report(today, actor, rules_of(today->setup->bundle)->digest, ok ? NULL : err->message);
    setup_release(unused);
    /* The old rules were megabytes of small blocks, which the heap of whichever thread loaded them would keep. */
    malloc_trim(0);
    return ok;
}

bool today_reload(today_t *today, const char *actor, err_t *err)
{
    pthread_mutex_lock(&today->reload_lock);
    bool ok = reload(today, NULL, actor, err);
    pthread_mutex_unlock(&today->reload_lock);
    return ok;
}

bool today_follow(today_t *today, const setup_followed_t *followed, err_t *err)
{
    pthread_mutex_lock(&today->reload_lock);
    const setup_t *before = today->setup, *next = setup_load_following(before, today->node->config, followed, err);
    if (next) {
        pthread_mutex_lock(&today->setup_lock);
        today->setup = next;
        pthread_mutex_unlock(&today->setup_lock);
        setup_release(before);
    }
    pthread_mutex_unlock(&today->reload_lock);
    return next != NULL;
}

/* A revision that this node refuses is not tried again. One that it could not read is. */
static void follow_fleet(today_t *today, bool is_starting)
{
    arena_t arena = {0};
    int64_t revision;
    str_t digest;
    err_t err;
    pthread_mutex_lock(&today->reload_lock);
    if (today->fleet->get_rules(today->fleet, &arena, &revision, &digest, &err) && revision != today->rules_revision) {
        bool has_them = is_starting && str_is(digest, rules_of(today->setup->bundle)->digest);
        rules_bundle_t *bundle = has_them ? NULL : store_bundle_load(today->node->db, digest, &err);
        if (has_them || bundle || err.kind != ERR_UNAVAILABLE)
            today->rules_revision = revision;
        if (bundle && is_starting)
            log_warn("this node's rule files are older than the fleet's rules, which it takes; a reload puts the files "
                     "in force");
        if (bundle)
            reload(today, bundle, "fleet", &err);
        else if (!has_them && err.kind != ERR_UNAVAILABLE)
            report(today, "fleet", digest.ptr, err.message);
        rules_release(bundle);
    }
    pthread_mutex_unlock(&today->reload_lock);
    arena_free(&arena);
}

void today_join_fleet(today_t *today)
{
    err_t err;
    if (!publish(today, today->setup->bundle, true, &err))
        log_warn("could not offer this node's rules to the fleet", LOG_ERR(&err));
    follow_fleet(today, true);
}

static void reload_tick(void *context)
{
    today_t *today = context;
    err_t reported;
    if (atomic_exchange(&today->reload_wanted, false))
        today_reload(today, NULL, &reported);
    else if (today->node->is_server && !today->fleet->is_cut_off(today->fleet))
        follow_fleet(today, false);
}

static void on_rules_changed(void *today)
{
    ticker_poke(((today_t *)today)->ticker);
}

void today_reload_soon(today_t *today)
{
    today->reload_wanted = true;
    ticker_poke(today->ticker);
}

today_t *today_open(fleet_t *fleet, const setup_t *first)
{
    today_t *today = NEW(today_t);
    today->node = fleet->node;
    today->fleet = fleet;
    today->setup = first;
    pthread_mutex_init(&today->setup_lock, NULL);
    pthread_mutex_init(&today->reload_lock, NULL);
    save_bundle(today, first->bundle);
    today->ticker = ticker_start("reloader", fleet->rules_poll_ms, reload_tick, today);
    db_listen(today->node->db, DB_NEWS_RULES, on_rules_changed, today);
    return today;
}

void today_stop(today_t *today)
{
    db_listen(today->node->db, DB_NEWS_RULES, NULL, NULL);
    ticker_stop(today->ticker);
}

void today_close(today_t *today)
{
    setup_release(today->setup);
    for (size_t i = 0; i < OLD_BUNDLES; i++)
        rules_release(today->old_bundles[i]);
    pthread_mutex_destroy(&today->setup_lock);
    pthread_mutex_destroy(&today->reload_lock);
    free(today);
}
