/* Making, changing and ending grants. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "gateway/internal.h"
#include "governance/withdraw.h"
#include "spend/sums.h"
#include "store/audit.h"
#include "store/claims.h"
#include "store/governance.h"
#include "store/nodes.h"
#include "store/taints.h"

#define NEVER 32503680000.0 /* the year 3000 */
#define MAX_TTL_SECONDS (10.0 * 366 * 86400)

typedef struct {
    gateway_t *gateway;
    arena_t *arena;
    store_grant_t *grant;
    const char *actor, *rules;

    const char *id, *run_id, *how;
    double ttl_seconds;
    const json_t *scopes; /* of whoever makes it */
    const json_t *budget;
    const char *left_run; /* the open run that it no longer calls on */
} grant_change_t;

static const char *fresh_id(arena_t *arena, const char *kind)
{
    char digits[9];
    crypto_random_hex(digits, sizeof digits - 1);
    return arena_printf(arena, "%s-%s", kind, digits);
}

static bool name_run(arena_t *arena, store_grant_t *grant, err_t *err)
{
    const char *const ids[][2] = {
        {"session_id", grant->session_id}, {"run_id", grant->run_id}, {"sandbox_id", grant->sandbox_id}};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        if (ids[i][1] && (!fs_name_is_safe(str_of(ids[i][1])) || strlen(ids[i][1]) > GATEWAY_MAX_ID_BYTES))
            return err_set(err, ERR_USAGE, "%s must be 1 to %d of A-Z a-z 0-9 . _ -, and start with neither . nor -",
                           ids[i][0], GATEWAY_MAX_ID_BYTES);
    }
    if (grant->run_id && strcmp(grant->run_id, "sandbox") == 0)
        return err_set(err, ERR_USAGE, "run_id cannot be \"sandbox\", which names a sandbox's own tape");
    if (grant->session_id || grant->run_id || !grant->sandbox_id) {
        grant->session_id = grant->session_id ? grant->session_id : fresh_id(arena, "ses");
        grant->run_id = grant->run_id ? grant->run_id : fresh_id(arena, "run");
    }
    grant->sandbox_id = grant->sandbox_id ? grant->sandbox_id : fresh_id(arena, "sb");
    grant->run = grant->run_id ? arena_printf(arena, "%s.%s", grant->session_id, grant->run_id)
                               : arena_printf(arena, "%s.sandbox", grant->sandbox_id);
    return true;
}

static bool set_expiry(const gateway_t *gateway, store_grant_t *grant, double ttl_seconds, err_t *err)
{
    if (ttl_seconds > MAX_TTL_SECONDS)
        return err_set(err, ERR_USAGE, "ttl_seconds is at most %.0f", MAX_TTL_SECONDS);
    if (ttl_seconds == 0)
        ttl_seconds = (double)config_int(gateway->node->config, "grants.ttl") / 1000;
    grant->expires_at = clock_now() + ttl_seconds;
    return true;
}

/* Starts the grant's run, or joins it if it is open. */
static bool start_run(db_t *db, grant_change_t *change, err_t *err)
{
    store_grant_t *grant = change->grant;
    store_run_t row = grant_run_row(grant, change->rules);
    if (!store_run_add(db, &row, err) || !store_run_get(db, change->arena, grant->run, &row, err))
        return false;
    /* Ids with dots in them can give a run the name of another session's. */
    if (!db_needs(db, (db_claims_t){.session = row.session_id ? row.session_id : row.sandbox_id}, err))
        return false;
    if (row.finished_at > 0)
        return err_set(err, ERR_CONFLICT, "the run %s is finished; give another run_id", grant->run);
    if (!labels_equal(row.labels, grant->labels))
        return err_set(err, ERR_CONFLICT, "the run %s has other labels; give the same ones, or another run_id",
                       grant->run);
    const char *session = store_grant_session(grant), *stopped;
    if (!spend_begin_run(db, grant->run, grant->requester, err) ||
        !store_stop_find(db, change->arena, session, grant->run_id, &stopped, err))
        return false;
    grant->stopped = grant->stopped ? grant->stopped : stopped ? stopped : row.stopped;
    grant->run_finished = false;
    return (!grant->stopped || store_run_set_stopped(db, grant->run, grant->stopped, err)) &&
           (json_count(grant->untrusted_reasons) == 0 ||
            (store_run_distrust(db, grant->run, grant->untrusted_reasons, err) &&
             store_taint_raise(db, session, STORE_TAINT_ASSUMED, err))) &&
           store_taint_apply_to_run(db, session, grant->run, err);
}

static bool put_and_audit(db_t *db, grant_change_t *change, const char *event, err_t *err)
{
    store_audit_t entry = {event, change->actor, change->grant->id, store_grant_json(change->arena, change->grant)};
    return store_grant_put(db, change->grant, err) && store_audit_add(db, &entry, err);
}

/* Between turns, all grants of a sandbox call on one tape, and a tape is one team's. */
static bool check_sandbox(db_t *db, arena_t *arena, const store_grant_t *grant, err_t *err)
{
    store_grants_t others;
    store_run_t tape;
    if (!store_grants_of_sandbox(db, arena, grant->sandbox_id, &others, err))
        return false;
    bool has_tape = store_run_get(db, arena, arena_printf(arena, "%s.sandbox", grant->sandbox_id), &tape, err);
    if (!has_tape && err->kind != ERR_NOT_FOUND)
        return false;
    bool fits = !has_tape || tape.finished_at > 0 || labels_equal(tape.labels, grant->labels);
    for (size_t i = 0; fits && i < others.count; i++)
        fits = labels_equal(others.items[i].labels, grant->labels);
    return fits || err_set(err, ERR_CONFLICT,
                           "the sandbox %s is in use with other labels; give the same ones or another sandbox_id, or "
                           "revoke its grants first",
                           grant->sandbox_id);
}

static db_claims_t claims_of(const store_grant_t *grant)
{
    return (db_claims_t){.session = grant->session_id, .sandbox = grant->sandbox_id};
}

/* A grant's session and sandbox never change, so they can be read before its transaction. */
static bool change_stored(grant_change_t *change, bool (*body)(db_t *, void *, err_t *), err_t *err)
{
    db_t *db = change->gateway->node->db;
    return store_grant_get(db, change->arena, change->id, change->grant, err) &&
           db_transaction_on(db, claims_of(change->grant), body, change, err);
}

static bool store_new(db_t *db, void *context, err_t *err)
{
    grant_change_t *change = context;
    store_grant_t taken;
    if (!scopes_check_session(db, change->scopes, change->grant->session_id, err) ||
        !scopes_check_session(db, change->scopes, change->grant->sandbox_id, err))
        return false;
    store_budgets_t budgets;
    if (!store_budgets_list(db, change->arena, &budgets, err))
        return false;
    change->grant->options.shared_budgets = store_budgets_binding(change->arena, &budgets, change->grant->labels);
    do
        change->grant->id = fresh_id(change->arena, "mgt");
    while (store_grant_get(db, change->arena, change->grant->id, &taken, err));
    return err->kind == ERR_NOT_FOUND && start_run(db, change, err) &&
           check_sandbox(db, change->arena, change->grant, err) && put_and_audit(db, change, "grant.create", err);
}

/* Leaves `harness` as it is for those providers. */
static bool choose_providers(const setup_t *setup, arena_t *arena, store_grant_t *grant, const harness_t **harness,
                             err_t *err)
{
    *harness = grant->harness ? harness_find(setup->registry, str_of(grant->harness), err) : NULL;
    if (grant->harness && !*harness)
        return false;
    if (json_count(grant->options.providers) > GATEWAY_MAX_PROVIDERS)
        return err_set(err, ERR_USAGE, "providers: a run has at most %d", GATEWAY_MAX_PROVIDERS);
    str_list_t names = store_grant_providers(arena, grant);
    if (names.count == 0 && *harness && (*harness)->provider)
        LIST_PUSH(arena, &names, str_of((*harness)->provider));
    if (names.count == 0)
        return err_set(err, ERR_USAGE, "give a provider, or a harness that has one");
    if (*harness && !(*harness = harness_for_providers(arena, *harness, names, err)))
        return false;
    if (*harness && !grant->harness_digest)
        grant->harness_digest = arena_cstr(arena, str_of((*harness)->digest));
    json_t *listed = json_array(arena);
    for (size_t i = 0; i < names.count; i++) {
        if (!setup_find_provider(setup->bundle, names.items[i], err))
            return false;
        json_push(arena, listed, json_string(arena, names.items[i]));
    }
    grant->provider = arena_cstr(arena, names.items[0]);
    grant->options.providers = names.count > 1 ? listed : NULL;
    return true;
}

/* A key that is not there yet may come with the next reload. */
static bool check_keys(const gateway_t *gateway, const setup_t *setup, const store_grant_t *grant, str_list_t names,
                       err_t *err)
{
    for (size_t i = 0; i < names.count; i++) {
        if (!setup_provider_key(gateway->node->config, setup, rules_find_provider(setup->bundle, names.items[i]),
                                store_grant_credential(grant, names.items[i].ptr), &(str_t){0}, err) &&
            err->kind != ERR_NOT_FOUND)
            return false;
    }
    return true;
}

/* A label goes on tapes and into decisions as it is. A replay's were checked when its recording was made. */
static bool check_labels(const setup_t *setup, arena_t *arena, const store_grant_t *grant, err_t *err)
{
    if (!labels_check(grant->labels, err))
        return false;
    for (size_t i = 0; !grant->options.replay && i < json_count(grant->labels); i++) {
        str_t key = grant->labels->members[i].key, value = json_as_str(grant->labels->members[i].value), clean;
        if (!scrub_redact(setup->redactor, arena, value, &clean, err))
            return false;
        if (!str_eq(clean, value))
            return err_set(err, ERR_USAGE, "the label %.*s looks like a secret, which no tape may hold", STR_FMT(key));
    }
    return true;
}

/* So that a replay asks, calls and spends as the recording did. */
static void note_options_for_tapes(arena_t *arena, store_grant_t *grant)
{
    static const char *const names[] = {"approvals", "gate", "providers", "budget"};
    const json_t *options = grant_options_json(arena, &grant->options);
    json_t *extra = grant->extra ? json_copy_shallow(arena, grant->extra) : json_object(arena);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_set(arena, extra, names[i], json_get(options, names[i]));
    grant->extra = extra->count > 0 ? extra : NULL;
}

/* Only the process that owns a grant gets its calls, and any node may get those of another grant. */
static bool check_nodes(db_t *db, const store_grant_t *grant, err_t *err)
{
    const char *limit = grant->options.gates_answers        ? "the gate on answers"
                        : grant->options.budget.cost.is_set ? "a budget in money"
                                                            : NULL;
    return !limit || grant->owner || store_nodes_all_apply(db, limit, err);
}

static bool add(gateway_t *gateway, const setup_t *setup, arena_t *arena, const gateway_grant_request_t *request,
                gateway_granted_t *granted, err_t *err)
{
    store_grant_t *grant = &granted->grant;
    const harness_t *harness;
    *grant = request->fields;
    grant->labels = json_count(grant->labels) > 0 ? grant->labels : NULL;
    if (!check_labels(setup, arena, &request->fields, err) || !choose_providers(setup, arena, grant, &harness, err) ||
        !name_run(arena, grant, err) || !set_expiry(gateway, grant, request->ttl_seconds, err))
        return false;
    str_list_t providers = store_grant_providers(arena, grant);
    if (!request->keyless && !check_keys(gateway, setup, grant, providers, err))
        return false;

    note_options_for_tapes(arena, grant);
    granted->token = store_bearer_new(arena, &gateway->node->bearer_key);
    granted->env = harness_grant_env(arena, harness, setup->bundle, providers, gateway->url, granted->token, err);
    grant->hash = arena_cstr(arena, str_of(sha256_of(str_of(granted->token)).hex));
    grant->created_at = clock_now();
    grant->owner = request->owned ? gateway->node->id : NULL;
    grant->expires_at = request->owned ? NEVER : grant->expires_at;
    grant_change_t change = {
        gateway, arena, grant, request->actor, .rules = rules_of(setup->bundle)->digest, .scopes = request->scopes};
    if (!granted->env || !check_nodes(gateway->node->db, grant, err) ||
        !db_transaction_on(gateway->node->db, claims_of(grant), store_new, &change, err))
        return false;
    grant_cache_put(gateway->grants, grant);
    return true;
}

bool gateway_grant_add(gateway_t *gateway, arena_t *arena, const gateway_grant_request_t *request,
                       gateway_granted_t *granted, err_t *err)
{
    const setup_t *setup = gateway_setup(gateway);
    bool ok = add(gateway, setup, arena, request, granted, err);
    setup_release(setup);
    return ok;
}

static void change_budget(arena_t *arena, grant_options_t *options, const json_t *limits)
{
    json_t *all = grant_options_json(arena, options), *budget = json_get(all, "budget");
    budget = budget ? budget : json_set(arena, all, "budget", json_object(arena));
    for (size_t i = 0; i < limits->count; i++)
        json_set_str(arena, budget, limits->members[i].key, limits->members[i].value);
    *options = grant_options_read(arena, all);
}

static bool store_change(db_t *db, void *context, err_t *err)
{
    grant_change_t *change = context;
    store_grant_t *grant = change->grant;
    if (!store_grant_get(db, change->arena, change->id, grant, err))
        return false;
    if (grant->ended || grant->expires_at <= clock_now())
        return err_set(err, ERR_CONFLICT, "the grant %s has ended", grant->id);
    if (change->ttl_seconds > 0 && !set_expiry(change->gateway, grant, change->ttl_seconds, err))
        return false;
    if (json_count(change->budget) > 0)
        change_budget(change->arena, &grant->options, change->budget);
    if (json_get(change->budget, "cost") && !check_nodes(db, grant, err))
        return false;
    note_options_for_tapes(change->arena, grant);
    if (change->run_id && (!grant->run_id || strcmp(change->run_id, grant->run_id) != 0 || grant->run_finished)) {
        if (!grant->session_id)
            return err_set(err, ERR_USAGE, "run_id: this grant is in no session; make it with a session_id");
        if (!governance_withdraw_turn(db, change->arena, grant->session_id, grant->run_id, grant->id, err))
            return false;
        change->left_run = grant->run;
        grant->run_id = change->run_id;
        if (!name_run(change->arena, grant, err) || !start_run(db, change, err))
            return false;
    }
    return put_and_audit(db, change, "grant.change", err);
}

/* Another grant may still be calling on it. */
static bool finish_if_left(gateway_t *gateway, arena_t *arena, const char *run, err_t *err)
{
    store_grants_t others = {0};
    if (!store_grants_of_run(gateway->node->db, arena, run, &others, err))
        return false;
    return others.count > 0 || gateway_run_finish(gateway, arena, run, NULL, err) || err->kind == ERR_NOT_FOUND;
}

bool gateway_grant_change(gateway_t *gateway, arena_t *arena, const char *id, const char *run_id, double ttl_seconds,
                          const json_t *budget, const char *actor, store_grant_t *grant, err_t *err)
{
    const setup_t *setup = gateway_setup(gateway);
    grant_change_t change = {
        gateway,         arena, grant, actor, rules_of(setup->bundle)->digest, id, run_id, .ttl_seconds = ttl_seconds,
        .budget = budget};
    bool ok = change_stored(&change, store_change, err);
    setup_release(setup);
    if (!ok)
        return false;
    grant_cache_put(gateway->grants, grant);
    if (!gateway->fleet->wait_for_grants(gateway->fleet, grant->version, err))
        return false;
    if (json_count(budget) > 0 && !grant->run_finished &&
        !gateway_run_set(gateway, grant->run, "budget", json_get(grant->extra, "budget"), err))
        log_warn("could not note a grant's new budget on its tape, so forks get the old one",
                 LOG_CSTR("run", grant->run), LOG_ERR(err));
    if (change.left_run && !finish_if_left(gateway, arena, change.left_run, err))
        log_warn("could not finish a run; it will be tried again", LOG_CSTR("run", change.left_run), LOG_ERR(err));
    return true;
}

static bool store_end(db_t *db, void *context, err_t *err)
{
    grant_change_t *change = context;
    store_grant_t *grant = change->grant;
    bool expiring = strcmp(change->how, "expired") == 0;
    if (!store_grant_get(db, change->arena, change->id, grant, err))
        return false;
    if (grant->ended || (expiring && grant->expires_at > clock_now()))
        return true;
    grant->ended = change->how;
    return put_and_audit(db, change, expiring ? "grant.expire" : "grant.revoke", err) &&
           governance_withdraw_grant(db, change->arena, store_grant_session(grant), grant->id, change->actor, err);
}

static bool finish_runs(gateway_t *gateway, arena_t *arena, const store_grant_t *grant, err_t *err)
{
    const char *sandbox_run = arena_printf(arena, "%s.sandbox", grant->sandbox_id);
    str_list_t open = {0};
    if (grant->run_id && !finish_if_left(gateway, arena, grant->run, err))
        return false;
    /* The sandbox's own tape may not exist until its first call is recorded. */
    if (!runs_wait_until_idle(gateway, sandbox_run, grant->version, &(size_t){0}, err) ||
        !recorder_with_run(gateway->recorder, sandbox_run, NULL, NULL, err) ||
        !store_runs_of_sandbox(gateway->node->db, arena, grant->sandbox_id, &open, err))
        return false;
    return open.count == 0 || gateway_run_finish(gateway, arena, sandbox_run, NULL, err);
}

bool grants_end(gateway_t *gateway, const char *id, const char *how, const char *actor, err_t *err)
{
    arena_t arena = {0};
    store_grant_t grant;
    grant_change_t change = {gateway, &arena, &grant, actor, .id = id, .how = how};
    bool ok = change_stored(&change, store_end, err);
    if (ok && grant.ended) {
        grant_cache_put(gateway->grants, &grant);
        revocation_forget(gateway, id);
        ok = finish_runs(gateway, &arena, &grant, err) ||
             err_wrap(err, "the grant has ended, but its run is still open");
    }
    arena_free(&arena);
    return ok;
}

bool gateway_grant_revoke(gateway_t *gateway, const char *id, const char *actor, err_t *err)
{
    /* First in memory, since the store may take long to fail. */
    bool was_live = revocation_begin(gateway, id);
    if (grants_end(gateway, id, "revoked", actor, err))
        return true;
    return was_live && revocation_defer(gateway, id, actor) &&
           err_wrap(err, "the grant is refused by this gateway, which will keep trying to store that");
}

bool grants_end_owned(gateway_t *gateway, const char *owner, err_t *err)
{
    arena_t arena = {0};
    store_grants_t owned = {0};
    bool ok = store_grants_of_owner(gateway->node->db, &arena, owner, &owned, err);
    for (size_t i = 0; i < owned.count; i++)
        ok &= gateway_grant_revoke(gateway, owned.items[i].id, NULL, err);
    arena_free(&arena);
    return ok;
}

bool gateway_grant_of_bearer(gateway_t *gateway, arena_t *arena, str_t bearer, store_grant_t *grant, err_t *err)
{
    digest_t hash = sha256_of(bearer);
    int status;
    bool is_ours = store_bearer_is_ours(&gateway->node->bearer_key, bearer);
    err->kind = is_ours ? ERR_UNAVAILABLE : ERR_NOT_FOUND;
    grant_t *found = !is_ours                                     ? NULL
                     : gateway->fleet->is_cut_off(gateway->fleet) ? grant_cache_find(gateway->grants, hash.hex)
                                                                  : grant_cache_load(gateway->grants, &hash, err);
    if (!found)
        return err->kind == ERR_NOT_FOUND
                   ? err_set(err, ERR_DENIED, "the bearer is not one of this gateway's")
                   : err_set(err, ERR_UNAVAILABLE, "the gateway cannot read its grants just now; try again");
    *grant = store_grant_copy(arena, &found->fields);
    grant->run = arena_cstr(arena, str_of(found->run));
    grant_release(found);
    const char *refusal = grant_refusal(arena, grant, &status);
    return !refusal || status != 401 || err_set(err, ERR_DENIED, "%s", refusal);
}
