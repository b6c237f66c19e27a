/* Reading, withdrawing, pausing and listing the decisions that decide.c has stored. Nothing here judges or spends. */
#include "base/clock.h"
#include "governance/internal.h"
#include "store/claims.h"
#include "store/grants.h"

typedef struct {
    arena_t *arena;
    governance_decision_t *decision;
    const char *key, *actor, *reason;
} row_access_t;

bool governance_read(governance_t *governance, arena_t *arena, const char *key, governance_decision_t *decision,
                     err_t *err)
{
    store_decision_t row;
    if (!row_find(governance->db, arena, key, &row, err))
        return false;
    *decision = row_decision(arena, &row);
    /* The caller may wait for it, and another process may be the one to settle it. */
    if (!decision->settled)
        tower_stir(governance);
    if (decision->outcome == GOVERNANCE_ALLOW &&
        row_is_outranked(&row, governance_mode_of(governance, arena, row.request))) {
        decision->outcome = GOVERNANCE_WAIT;
        decision->reason = "It was approved locally before its kind was enforced; ask again.";
    }
    return true;
}

static bool store_withdrawal(db_t *db, void *context, err_t *err)
{
    row_access_t *access = context;
    store_decision_t row;
    bool ok = row_find(db, access->arena, access->key, &row, err) && row_expire_if_due(db, access->arena, &row, err);
    if (ok && (row.state == STORE_DECISION_PENDING || row.state == STORE_DECISION_ALLOWED))
        ok = row_close(db, access->arena, &row, STORE_DECISION_WITHDRAWN, access->actor, access->reason, err);
    return ok && row_answer(db, access->arena, &row, false, access->decision, err);
}

bool governance_withdraw(governance_t *governance, arena_t *arena, const char *key, const char *actor,
                         const char *reason, governance_decision_t *decision, err_t *err)
{
    row_access_t access = {arena, decision, key, actor,
                           governance_safe_line(governance, arena, str_of(reason ? reason : "it is no longer needed"))};
    if (!db_transaction_on(governance->db, (db_claims_t){.decision = key}, store_withdrawal, &access, err))
        return false;
    governance->options.on_change(governance->options.context, key);
    return true;
}

static bool store_pause(db_t *db, void *context, err_t *err)
{
    row_access_t *access = context;
    store_decision_t row;
    if (!row_find(db, access->arena, access->key, &row, err))
        return false;
    row.paused = true;
    *access->decision = row_decision(access->arena, &row);
    return row_put(db, access->arena, &row, NULL, NULL, err);
}

bool governance_pause(governance_t *governance, arena_t *arena, governance_decision_t *decision, err_t *err)
{
    return db_transaction(governance->db, store_pause, &(row_access_t){arena, decision, .key = decision->key}, err);
}

bool governance_find_call(governance_t *governance, arena_t *arena, const store_grant_t *grant, const char *tool,
                          const char *args_hash, const char **key, err_t *err)
{
    store_decisions_t rows;
    bool ok = store_decisions_of_call(governance->db, arena, store_grant_session(grant), tool, args_hash, clock_now(),
                                      &rows, err);
    *key = NULL;
    for (size_t i = 0; ok && !*key && i < rows.count; i++)
        *key = labels_have_all(grant->labels, rows.items[i].labels) ? rows.items[i].key : NULL;
    return ok;
}

json_t *governance_list(governance_t *governance, arena_t *arena, const store_decisions_page_t *page, err_t *err)
{
    store_decisions_t rows;
    if (!store_decisions_list(governance->db, arena, page, &rows, err))
        return NULL;
    json_t *list = json_array(arena);
    for (size_t i = 0; i < rows.count; i++) {
        governance_decision_t decision = row_decision(arena, &rows.items[i]);
        json_t *shown = json_push(arena, list, governance_decision_json(governance, arena, &decision));
        json_set(arena, shown, "request", wire_request_brief(arena, rows.items[i].request));
        json_set(arena, shown, "labels", labels_json(arena, rows.items[i].labels));
    }
    return list;
}
