/* A stored decision: how it reads, and how it changes.
 *
 * A row starts as pending, and becomes allowed, denied, expired, withdrawn or stopped. An allowed one can still be
 * withdrawn or stopped, and a tool call's can be spent. row_decision is the only place that says "allow" of a row,
 * and it reads the clock itself, so a deadline holds even if nothing ran to store it. A change, its audit entry and
 * what Tower must be told of it are written in one transaction. */
#include "base/clock.h"
#include "base/encode.h"
#include "governance/internal.h"
#include "governance/people.h"

#define TOOL_CALL_SECONDS 600.0
#define OTHER_SECONDS (7 * DAY_SECONDS)
#define NO_OWNER                                                                                                       \
    "This names no requester, so self-approval cannot be checked: do not approve it if the work is your own."
#define BINDING_SECONDS DAY_SECONDS /* how long an answer binds its key, unless Tower says */

governance_kind_t row_kind(const store_decision_t *row)
{
    governance_kind_t kind;
    governance_kind_parse(str_of(row->kind), &kind, &(err_t){0});
    return kind;
}

double row_deadline(const store_decision_t *row)
{
    double deadline = row->created_at + (row_kind(row) == GOVERNANCE_TOOL_CALL ? TOOL_CALL_SECONDS : OTHER_SECONDS);
    if (json_get(row->request, "deadline"))
        clock_parse(json_as_str(json_get(row->request, "deadline")), &deadline);
    return deadline;
}

bool request_names_an_owner(arena_t *arena, const json_t *request)
{
    str_list_t owners = {0};
    people_add_ids(arena, json_get(request, "requester"), &owners);
    people_add_ids(arena, json_get(json_get(request, "subject"), "author"), &owners);
    return owners.count > 0;
}

governance_decision_t row_decision(arena_t *arena, const store_decision_t *row)
{
    bool by_tower = row->judge == STORE_JUDGE_TOWER,
         open = row->state == STORE_DECISION_PENDING || row->state == STORE_DECISION_ALLOWED;
    governance_failure_t failure =
        open && row->lapses_at <= clock_now() ? GOVERNANCE_DEADLINE : governance_failure_of(row->failure);
    governance_decision_t decision = {.source = by_tower ? GOVERNANCE_WORKSPACE : GOVERNANCE_LOCAL,
                                      .kind = row_kind(row),
                                      .key = row->key,
                                      .reason = row->reason,
                                      .status = row->status,
                                      .settled = row->state != STORE_DECISION_PENDING};
    if (failure)
        decision = governance_fail_closed(row->key, decision.kind, failure,
                                          failure == GOVERNANCE_DEADLINE ? NULL : row->reason);
    else if (row->state == STORE_DECISION_ALLOWED && (!by_tower || row->receipt))
        decision.outcome = GOVERNANCE_ALLOW;
    else if (row->state == STORE_DECISION_PENDING)
        decision.outcome = GOVERNANCE_WAIT;
    else if (row->state == STORE_DECISION_SPENT)
        decision.reason = "this approval was already used";
    if (!open && row->state != STORE_DECISION_DENIED)
        decision.status = store_decision_state_name(row->state);
    store_decision_t *kept = ARENA_NEW(arena, store_decision_t);
    *kept = *row;
    decision.row = kept;
    decision.rule = row->rule;
    decision.approval = row->approval;
    decision.receipt = row->receipt;
    return decision;
}

static json_t *time_json(arena_t *arena, double seconds)
{
    return json_cstr(arena, seconds > 0 ? clock_format(arena, seconds) : NULL);
}

static const char *attestation_of(const governance_t *governance, arena_t *arena, const char *receipt)
{
    buf_t link = {0};
    if (!receipt || !governance || !governance->url || governance->engine)
        return NULL;
    buf_printf(&link, "%s/v1/receipts/", governance->url);
    encode_percent(&link, str_of(receipt));
    buf_add(&link, STR("/attestation"));
    return buf_finish(&link, arena).ptr;
}

json_t *governance_decision_json(const governance_t *governance, arena_t *arena, const governance_decision_t *decision)
{
    const store_decision_t *row = decision->row ? decision->row : &(store_decision_t){0};
    const char *const texts[][2] = {{"key", decision->key},
                                    {"kind", governance_kind_names[decision->kind]},
                                    {"outcome", governance_outcome_names[decision->outcome]},
                                    {"source", governance_source_names[decision->source]},
                                    {"failure", governance_failures[decision->failure].name},
                                    {"reason", decision->reason ? decision->reason : ""},
                                    {"status", decision->status},
                                    {"rule", decision->rule},
                                    {"approval_id", decision->approval},
                                    {"receipt", decision->receipt},
                                    {"attestation", attestation_of(governance, arena, decision->receipt)},
                                    {"mode", row->mode},
                                    {"decided_by", row->decided_by}};
    json_t *shown = json_object(arena);
    double expires_at = row->expires_at > 0 && row->expires_at < row->lapses_at ? row->expires_at : row->lapses_at;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set(arena, shown, texts[i][0], json_cstr(arena, texts[i][1]));
    json_set(arena, shown, "expires_at", expires_at > 0 ? json_double(arena, expires_at) : json_null(arena));
    json_set(arena, shown, "asked_at", time_json(arena, row->created_at));
    json_set(arena, shown, "retryable", json_bool(arena, governance_failures[decision->failure].retryable));
    json_set(arena, shown, "settled", json_bool(arena, decision->settled));
    json_set(arena, shown, "break_glass", json_bool(arena, row->judge == STORE_JUDGE_BREAK_GLASS));
    if (row->key && !request_names_an_owner(arena, row->request))
        json_set(arena, shown, "warning", json_cstr(arena, NO_OWNER));
    json_set(arena, shown, "dry_run", decision->dry_run ? json_bool(arena, true) : NULL);
    return shown;
}

bool row_put(db_t *db, arena_t *arena, store_decision_t *row, const char *event, const char *actor, err_t *err)
{
    governance_decision_t decision = row_decision(arena, row);
    const char *const texts[][2] = {{"kind", row->kind},
                                    {"state", store_decision_state_name(row->state)},
                                    {"outcome", governance_outcome_names[decision.outcome]},
                                    {"source", governance_source_names[decision.source]},
                                    {"mode", row->mode},
                                    {"failure", row->failure},
                                    {"rule", row->rule},
                                    {"reason", row->reason},
                                    {"approval", row->approval},
                                    {"receipt", row->receipt},
                                    {"args_hash", row->args_hash}};
    json_t *detail = json_object(arena);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set(arena, detail, texts[i][0], texts[i][1] ? json_cstr(arena, texts[i][1]) : NULL);
    json_set(arena, detail, "break_glass", row->judge == STORE_JUDGE_BREAK_GLASS ? json_bool(arena, true) : NULL);
    return store_decision_put(db, arena, row, err) &&
           (!event || store_audit_add_labelled(db, &(store_audit_t){event, actor, row->key, detail}, row->labels, err));
}

bool row_settle(db_t *db, arena_t *arena, store_decision_t *row, store_decision_state_t state, const char *actor,
                err_t *err)
{
    double now = clock_now();
    bool is_allow = state == STORE_DECISION_ALLOWED;
    /* An allow lasts no longer than Tower said, even if that time has come since the caller looked at the clock. A tool
     * call's is good only while its caller still waits. */
    bool expires = row->expires_at > (is_allow ? 0 : now);
    if (!is_allow || row_kind(row) != GOVERNANCE_TOOL_CALL)
        row->lapses_at = expires ? row->expires_at : now + BINDING_SECONDS;
    else if (expires && row->expires_at < row->lapses_at)
        row->lapses_at = row->expires_at;
    row->state = state;
    row->failure = NULL;
    row->settled_at = now;
    row->due_at = 0;
    return row_put(db, arena, row, "governance.decision", actor, err) && announce_outcome(db, arena, row, err);
}

bool tower_owe(db_t *db, arena_t *arena, const char *key, const char *approval, json_t *body, err_t *err)
{
    char id[17];
    crypto_random_hex(id, sizeof id - 1);
    return store_queue_add(
        db, arena,
        &(store_queued_t){.id = id, .key = key, .approval = approval, .body = body, .created_at = clock_now()}, err);
}

bool tower_owe_withdrawal(db_t *db, arena_t *arena, const char *key, const char *approval, const char *reason,
                          err_t *err)
{
    json_t *body = json_object(arena);
    json_set(arena, body, "v", json_cstr(arena, GOVERNANCE_WIRE_VERSION));
    json_set(arena, body, "reason", json_cstr(arena, reason));
    return !approval || engine_owns_approval(approval) || tower_owe(db, arena, key, approval, body, err);
}

bool row_close(db_t *db, arena_t *arena, store_decision_t *row, store_decision_state_t state, const char *actor,
               const char *reason, err_t *err)
{
    const char *waiting = row->state == STORE_DECISION_PENDING ? row->approval : NULL;
    row->state = state;
    row->reason = reason;
    row->failure = state == STORE_DECISION_EXPIRED ? governance_failures[GOVERNANCE_DEADLINE].name : NULL;
    row->settled_at = clock_now();
    row->due_at = 0;
    return row_put(db, arena, row, "governance.decision", actor, err) && announce_outcome(db, arena, row, err) &&
           tower_owe_withdrawal(db, arena, row->key, waiting, reason, err);
}

bool row_expire_if_due(db_t *db, arena_t *arena, store_decision_t *row, err_t *err)
{
    if (!row->key || row->state != STORE_DECISION_PENDING || row->lapses_at > clock_now())
        return true;
    return row_close(db, arena, row, STORE_DECISION_EXPIRED, NULL, governance_failures[GOVERNANCE_DEADLINE].reason,
                     err);
}

bool row_find(db_t *db, arena_t *arena, const char *key, store_decision_t *row, err_t *err)
{
    return store_decision_get(db, arena, key, row, err) && (row->key || store_decision_missing(err));
}

/* An allow by the local rules does not outlive a change to enforce. */
bool row_is_outranked(const store_decision_t *row, governance_mode_t mode)
{
    return row->state == STORE_DECISION_ALLOWED && row->judge == STORE_JUDGE_LOCAL && mode == GOVERNANCE_ENFORCE;
}

/* An allow that is spent is written so before anyone hears of it. */
bool row_answer(db_t *db, arena_t *arena, store_decision_t *row, bool spend, governance_decision_t *decision,
                err_t *err)
{
    *decision = row_decision(arena, row);
    if (!spend || decision->outcome != GOVERNANCE_ALLOW || decision->kind != GOVERNANCE_TOOL_CALL)
        return true;
    row->state = STORE_DECISION_SPENT;
    return row_put(db, arena, row, "governance.spent", NULL, err);
}
