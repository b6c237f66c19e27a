#include "gateway/budgets.h"

#include "base/clock.h"
#include "base/fs.h"
#include "gateway/internal.h"
#include "spend/report.h"
#include "store/audit.h"
#include "store/nodes.h"

#define GRANTS_AT_ONCE 500

typedef struct {
    arena_t *arena;
    const char *name, *actor;
    store_budget_t *budget; /* NULL to remove it */
    period_t period;
    store_account_t so_far;
    bool keeps_account;
    store_grants_t rebound; /* the grants that it changed */
} budget_change_t;

const store_budget_t *gateway_budget_find(const store_budgets_t *budgets, const char *name, err_t *err)
{
    for (size_t i = 0; i < budgets->count; i++) {
        if (strcmp(budgets->items[i].name, name) == 0)
            return &budgets->items[i];
    }
    gateway_budget_missing(err);
    return NULL;
}

bool gateway_budget_missing(err_t *err)
{
    return err_set(err, ERR_NOT_FOUND, "no budget has that name; `tapegate budget ls` lists them");
}

static json_t *terms_json(arena_t *arena, const store_budget_t *budget)
{
    json_t *out = json_object(arena);
    json_set(arena, out, "name", json_cstr(arena, budget->name));
    json_set(arena, out, "labels", labels_json(arena, budget->labels));
    json_set(arena, out, "cost", json_double(arena, (double)budget->cost / BUDGET_UNITS));
    json_set(arena, out, "period", json_cstr(arena, budget->period));
    return out;
}

/* Gives each live grant a copy of the budgets that now bind it. */
static bool rebind_grants(db_t *db, budget_change_t *change, err_t *err)
{
    arena_t scratch = {0};
    store_budgets_t budgets;
    store_grants_t grants = {.count = GRANTS_AT_ONCE};
    bool ok = store_budgets_list(db, change->arena, &budgets, err);
    for (const char *after = NULL; ok && grants.count == GRANTS_AT_ONCE; arena_reset(&scratch)) {
        ok = store_grants_page(db, &scratch, NULL, after, GRANTS_AT_ONCE, &grants, err);
        for (size_t i = 0; ok && i < grants.count; i++) {
            store_grant_t *grant = &grants.items[i];
            const json_t *binding = store_budgets_binding(&scratch, &budgets, grant->labels);
            if (str_eq(json_text(&scratch, binding), json_text(&scratch, grant->options.shared_budgets)))
                continue;
            grant->options.shared_budgets = binding;
            ok = store_grant_put(db, grant, err);
            LIST_PUSH(change->arena, &change->rebound, store_grant_copy(change->arena, grant));
        }
        after = ok && grants.count > 0 ? arena_cstr(change->arena, str_of(grants.items[grants.count - 1].id)) : NULL;
    }
    arena_free(&scratch);
    return ok;
}

static bool put(db_t *db, budget_change_t *change, const store_budget_t *old, err_t *err)
{
    store_budget_t *budget = change->budget;
    change->keeps_account =
        old && labels_equal(old->labels, budget->labels) && strcmp(old->period, budget->period) == 0;
    if (change->keeps_account) {
        budget->id = old->id;
        return store_budget_put(db, budget, err);
    }
    char digits[9];
    crypto_random_hex(digits, sizeof digits - 1);
    budget->id = arena_printf(change->arena, "bgt-%s", digits);
    return store_budget_put(db, budget, err) &&
           store_account_charge(db, account_of_budget(str_of(budget->id), change->period).text, change->so_far.spent,
                                change->so_far.calls, &(store_account_t){0}, err);
}

static bool store_change(db_t *db, void *context, err_t *err)
{
    budget_change_t *change = context;
    store_budgets_t budgets;
    if (!store_budgets_list(db, change->arena, &budgets, err))
        return false;
    const store_budget_t *old = gateway_budget_find(&budgets, change->name, err);
    if (!old && !change->budget)
        return false;
    if (!old && budgets.count >= BUDGETS_MAX)
        return err_set(err, ERR_CONFLICT, "there are at most %d budgets; remove one first", BUDGETS_MAX);
    store_audit_t entry = {change->budget ? "budget.set" : "budget.remove", change->actor, change->name,
                           terms_json(change->arena, change->budget ? change->budget : old)};
    return (change->budget ? put(db, change, old, err) : store_budget_remove(db, change->name, err)) &&
           rebind_grants(db, change, err) &&
           store_audit_add_labelled(db, &entry, (change->budget ? change->budget : old)->labels, err);
}

static bool make_change(gateway_t *gateway, budget_change_t *change, err_t *err)
{
    if (!db_transaction(gateway->node->db, store_change, change, err))
        return false;
    const store_grants_t *rebound = &change->rebound;
    for (size_t i = 0; i < rebound->count; i++)
        grant_cache_put(gateway->grants, &rebound->items[i]);
    return rebound->count == 0 ||
           gateway->fleet->wait_for_grants(gateway->fleet, rebound->items[rebound->count - 1].version, err);
}

bool gateway_budget_put(gateway_t *gateway, arena_t *arena, store_budget_t *budget, const char *actor,
                        json_t **unpriced, err_t *err)
{
    if (!fs_name_is_safe(str_of(budget->name)) || strlen(budget->name) > BUDGET_MAX_NAME_BYTES)
        return err_set(err, ERR_USAGE,
                       "a budget's name is 1 to %d of A-Z a-z 0-9 . _ -, and starts with neither . nor -",
                       BUDGET_MAX_NAME_BYTES);
    if (strcmp(budget->period, "day") != 0 && strcmp(budget->period, "month") != 0)
        return err_set(err, ERR_USAGE, "period must be day or month");
    if (!labels_check(budget->labels, err) || !store_nodes_all_apply(gateway->node->db, "a shared budget", err))
        return false;
    budget_change_t change = {arena, budget->name, actor, budget,
                              .period = account_period(str_of(budget->period), clock_now())};
    spend_query_t query = {.from = change.period.text, .to = change.period.text, .labels = budget->labels};
    const setup_t *setup = gateway_setup(gateway);
    const json_t *total = json_get(spend_report(gateway->node->db, arena, setup->prices, &query, err), "total");
    setup_release(setup);
    const json_t *cost = json_get(total, json_get(total, "unpriced") ? "priced_cost" : "cost");
    change.so_far.spent = budget_units(json_as_double(json_get(cost, "amount"), 0));
    change.so_far.calls = json_as_int(json_get(total, "calls"), 0);
    if (!total || !make_change(gateway, &change, err))
        return false;
    *unpriced = change.keeps_account ? NULL : json_get(total, "unpriced");
    return true;
}

bool gateway_budget_remove(gateway_t *gateway, arena_t *arena, const char *name, const char *actor, err_t *err)
{
    return make_change(gateway, &(budget_change_t){.arena = arena, .name = name, .actor = actor}, err);
}

json_t *gateway_budget_json(gateway_t *gateway, arena_t *arena, const store_budget_t *budget, err_t *err)
{
    period_t period = account_period(str_of(budget->period), clock_now());
    store_account_t account;
    double start = 0, end = 0;
    if (!accounts_get(recorder_accounts(gateway->recorder), account_of_budget(str_of(budget->id), period).text,
                      &account, err))
        return NULL;
    period_read(str_of(period.text), &start, &end);
    json_t *out = terms_json(arena, budget);
    const setup_t *setup = gateway_setup(gateway);
    json_set(arena, out, "currency", json_copy(arena, json_get(setup->prices, "currency")));
    setup_release(setup);
    json_set(arena, out, "spent", json_double(arena, (double)account.spent / BUDGET_UNITS));
    json_set(arena, out, "calls", json_int(arena, account.calls));
    json_set(arena, out, "resets_at", json_double(arena, end));
    return out;
}

bool gateway_grant_cost(gateway_t *gateway, const char *id, double *cost, err_t *err)
{
    store_account_t account;
    if (!accounts_get(recorder_accounts(gateway->recorder), id, &account, err))
        return false;
    *cost = (double)account.spent / BUDGET_UNITS;
    return true;
}
