/* Deciding. A request names its decision by a key, and the stored row of that key is the only truth: asking again
 * with the same key reads that row, and asking for something else under it is a conflict.
 *
 * Each ask is one transaction, in `hear`, which refuses what may never be allowed, picks the judge (Tower, the local
 * rules or break-glass) and stores the row. Whatever fails in it makes the decision fail closed. Tower is asked only
 * after the commit, and the caller gets a promise meanwhile. A tool call's allow is stored as spent in the
 * transaction that hands it out, so no two callers get it. */
#include "base/clock.h"
#include "base/log.h"
#include "governance/internal.h"
#include "governance/people.h"
#include "store/claims.h"
#include "store/grants.h"

typedef struct {
    governance_t *governance;
    arena_t *arena;
    wire_request_t request;
    const governance_caller_t *caller;
    const char *signer_name;
    const json_t *labels; /* whose the decision is */

    store_decision_t row;
    governance_mode_t mode;
    store_judge_t judge;
    governance_decision_t decision;
    bool asks_tower, compares, refused; /* `refused`: the request itself was wrong */
} case_t;

static const char *text_at(arena_t *arena, const json_t *request, const char *section, const char *name)
{
    const json_t *value = json_get(json_get(request, section), name);
    return json_as_cstr(arena, value ? value : json_get(json_get(request, "correlation"), name));
}

static void answer_locally(case_t *asked, governance_outcome_t outcome, const char *status, const char *rule,
                           const char *reason)
{
    asked->decision = (governance_decision_t){.outcome = outcome,
                                              .source = GOVERNANCE_LOCAL,
                                              .kind = asked->request.kind,
                                              .key = asked->request.key,
                                              .status = status,
                                              .rule = rule,
                                              .reason = reason,
                                              .dry_run = asked->request.dry_run};
}

static bool refuse_and_audit(db_t *db, case_t *asked, const char *status, const char *rule, const char *reason,
                             err_t *err)
{
    json_t *detail = json_object(asked->arena);
    answer_locally(asked, GOVERNANCE_DENY, status, rule, reason);
    json_set(asked->arena, detail, "kind", json_cstr(asked->arena, governance_kind_names[asked->request.kind]));
    json_set(asked->arena, detail, "outcome", json_cstr(asked->arena, "deny"));
    json_set(asked->arena, detail, "rule", json_cstr(asked->arena, rule));
    return asked->request.dry_run ||
           store_audit_add_labelled(
               db, &(store_audit_t){"governance.refused", asked->signer_name, asked->request.key, detail},
               asked->labels, err);
}

static bool approves(const case_t *asked)
{
    return str_is(json_as_str(json_get(asked->request.signer, "verdict")), "approve");
}

static bool is_own_work(db_t *db, const case_t *asked, bool *own, err_t *err)
{
    const json_t *requests[] = {asked->request.body, asked->row.request};
    str_list_t signer = {0}, owners = {0};
    people_add_ids(asked->arena, asked->request.signer, &signer);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        people_add_ids(asked->arena, json_get(requests[i], "requester"), &owners);
        people_add_ids(asked->arena, json_get(json_get(requests[i], "subject"), "author"), &owners);
    }
    *own = false;
    return !approves(asked) || people_are_same(db, asked->arena, &signer, &owners, own, err);
}

/* A group that the approver must be in and is not, or NULL. Asking again without the groups does not shed them. */
static const char *missing_group(const case_t *asked)
{
    const json_t *request = asked->row.key ? asked->row.request : asked->request.body;
    const json_t *groups = json_get(json_get(request, "action"), "approvers");
    for (size_t i = 0; approves(asked) && i < json_count(groups); i++) {
        if (!people_is_in_group(asked->caller->token, json_as_str(json_at(groups, i))))
            return json_as_cstr(asked->arena, json_at(groups, i));
    }
    return NULL;
}

/* Asking again with fewer facts cannot lead to a weaker mode. */
static bool choose_judge(case_t *asked, err_t *err)
{
    governance_mode_t as_first_asked = GOVERNANCE_OFF;
    bool glass_broken = false;
    if (!modes_route(asked->governance, asked->arena, asked->request.body, &asked->mode, err) ||
        (asked->row.key && !modes_route(asked->governance, asked->arena, asked->row.request, &as_first_asked, err)) ||
        !break_glass_is_active(asked->governance, asked->arena, &glass_broken, err))
        return false;
    asked->mode = as_first_asked > asked->mode ? as_first_asked : asked->mode;
    asked->judge = asked->mode != GOVERNANCE_ENFORCE ? STORE_JUDGE_LOCAL
                   : glass_broken                    ? STORE_JUDGE_BREAK_GLASS
                                                     : STORE_JUDGE_TOWER;
    return true;
}

static bool binds_its_key(const store_decision_t *row)
{
    switch (row->state) {
    case STORE_DECISION_SPENT:
    case STORE_DECISION_STOPPED:
        return true;
    case STORE_DECISION_EXPIRED:
    case STORE_DECISION_WITHDRAWN:
        return false;
    default:
        return row->key && row->lapses_at > clock_now();
    }
}

static bool check_same(case_t *asked, const char *differs, err_t *err)
{
    asked->refused = differs != NULL;
    return !differs ||
           err_set(err, ERR_CONFLICT, "idempotency_key: it already stands for a request with another %s", differs);
}

/* The key still names the same work, so withdrawing it and asking again sheds neither its owner nor its mode. */
static bool free_key(case_t *asked, err_t *err)
{
    const char *differs = wire_request_inherit(asked->arena, asked->row.request, asked->request.body);
    asked->row = (store_decision_t){.revision = asked->row.revision};
    return check_same(asked, differs, err);
}

static void open_row(case_t *asked)
{
    arena_t *arena = asked->arena;
    const json_t *body = asked->request.body;
    asked->row = (store_decision_t){.key = asked->request.key,
                                    .kind = governance_kind_names[asked->request.kind],
                                    .revision = asked->row.revision,
                                    .request = body,
                                    .labels = asked->labels,
                                    .session = text_at(arena, body, "subject", "session"),
                                    .run = text_at(arena, body, "subject", "run"),
                                    .tool = text_at(arena, body, "action", "tool"),
                                    .args_hash = text_at(arena, body, "action", "args_hash"),
                                    .owner = asked->caller->owner,
                                    .created_at = clock_now()};
    asked->row.lapses_at = row_deadline(&asked->row);
}

static bool report_break_glass(db_t *db, case_t *asked, err_t *err)
{
    arena_t *arena = asked->arena;
    json_t *body = json_copy_shallow(arena, asked->row.request),
           *recorded = json_set(arena, body, "recorded", json_object(arena));
    json_set(arena, body, "signer", asked->request.signer);
    json_set(arena, body, "deadline", NULL);
    json_set(arena, recorded, "decided_by", json_cstr(arena, asked->signer_name));
    json_set(arena, recorded, "decision", json_cstr(arena, approves(asked) ? "allow" : "deny"));
    json_set(arena, recorded, "rule", json_cstr(arena, asked->row.rule));
    json_set(arena, recorded, "at", json_cstr(arena, clock_format(arena, clock_now())));
    return tower_owe(db, arena, asked->row.key, NULL, body, err);
}

static const char *local_reason(const case_t *asked)
{
    if (!asked->request.signer)
        return "Waiting for a person other than the requester to approve.";
    return arena_printf(asked->arena, "%s by %s.", approves(asked) ? "Approved" : "Rejected", asked->signer_name);
}

static bool judge_locally(db_t *db, case_t *asked, bool is_news, err_t *err)
{
    store_decision_t *row = &asked->row;
    row->status = "local";
    row->rule = asked->request.signer ? "local-signature" : "local-needs-person";
    row->reason = local_reason(asked);
    row->failure = NULL;
    /* If break-glass ends first, Tower is asked. */
    row->due_at = asked->judge == STORE_JUDGE_BREAK_GLASS ? clock_now() : 0;
    asked->compares = asked->mode == GOVERNANCE_SHADOW;
    if (!asked->request.signer)
        return !is_news || (row_put(db, asked->arena, row, "governance.decision", NULL, err) &&
                            announce_wait(asked->governance, asked->arena, row, err));
    row->decided_by = asked->signer_name;
    return row_settle(db, asked->arena, row, approves(asked) ? STORE_DECISION_ALLOWED : STORE_DECISION_DENIED,
                      asked->signer_name, err) &&
           (asked->judge == STORE_JUDGE_BREAK_GLASS && !asked->governance->engine
                ? report_break_glass(db, asked, err)
                : tower_owe_withdrawal(db, asked->arena, row->key, row->approval, "it was decided locally", err));
}

static bool judge(db_t *db, case_t *asked, bool is_new, err_t *err)
{
    store_decision_t *row = &asked->row;
    governance_t *governance = asked->governance;
    /* An engine keeps no approval to close, and a person's refusal needs nobody's consent. */
    if (governance->engine && asked->judge == STORE_JUDGE_TOWER && asked->request.signer && !approves(asked))
        asked->judge = STORE_JUDGE_LOCAL;
    bool is_news = is_new || row->judge != asked->judge;
    row->judge = asked->judge;
    row->mode = governance_mode_names[asked->mode];
    if (row->lapses_at <= clock_now())
        return row_expire_if_due(db, asked->arena, row, err);
    if (asked->judge != STORE_JUDGE_TOWER)
        return judge_locally(db, asked, is_news, err);
    asked->asks_tower = true;
    if (is_news) {
        row->status = "waiting";
        row->reason = arena_printf(asked->arena, "Asking %s.", governance->point);
        /* In case this process dies before the answer. */
        row->due_at = clock_now() + (double)(3 * governance->timeout_ms + governance->poll_ms) / 1000;
    }
    return !is_news || row_put(db, asked->arena, row, NULL, NULL, err);
}

static bool has_room(db_t *db, case_t *asked, bool *room, err_t *err)
{
    int64_t pending = 0;
    bool ok = asked->caller->max_pending == 0 ||
              store_decisions_count_pending(db, asked->arena, asked->caller->owner, &pending, err);
    *room = asked->caller->max_pending == 0 || pending < asked->caller->max_pending;
    return ok;
}

static bool try_dry(case_t *asked)
{
    asked->asks_tower = asked->judge == STORE_JUDGE_TOWER;
    answer_locally(asked,
                   !asked->request.signer || asked->asks_tower ? GOVERNANCE_WAIT
                   : approves(asked)                           ? GOVERNANCE_ALLOW
                                                               : GOVERNANCE_DENY,
                   "local", asked->request.signer ? "local-signature" : "local-needs-person", local_reason(asked));
    return true;
}

/* Of the request as it was first asked, if its key is bound. */
static bool find_stop(db_t *db, const case_t *asked, const char **reason, err_t *err)
{
    arena_t *arena = asked->arena;
    const json_t *body = asked->row.key ? asked->row.request : asked->request.body;
    const char *job = text_at(arena, body, "subject", "job");
    return store_stop_find(db, arena, text_at(arena, body, "subject", "session"),
                           text_at(arena, body, "subject", "run"), reason, err) &&
           (*reason || !job || store_stop_find(db, arena, stops_job_session(arena, job), NULL, reason, err));
}

/* The caller read its grant earlier, perhaps from a cache. Looking again in this transaction means that no approval is
 * opened, and no allow spent, behind the back of whoever ends the turn or the grant. */
static bool has_left(db_t *db, const case_t *asked, bool *left, err_t *err)
{
    store_grant_t grant;
    *left = false;
    if (!asked->caller->owner)
        return true;
    if (!store_grant_get(db, asked->arena, asked->caller->owner, &grant, err))
        return false;
    *left = grant.ended || grant.run_finished != asked->caller->between_turns ||
            !str_eq(str_of(grant.run_id), str_of(text_at(asked->arena, asked->request.body, "subject", "run")));
    return true;
}

static bool lacks_requester(const case_t *asked)
{
    return asked->request.kind == GOVERNANCE_TOOL_CALL &&
           config_bool(asked->governance->options.config, "governance.require_requester") &&
           !request_names_an_owner(asked->arena, asked->row.key ? asked->row.request : asked->request.body);
}

/* An engine that denies by a command's words would allow one whose words it did not get. */
static bool hides_command(const case_t *asked)
{
    return asked->governance->engine && asked->judge == STORE_JUDGE_TOWER &&
           json_is(json_get(json_get(asked->request.body, "action"), "command_withheld"), JSON_TRUE);
}

/* A grant's question has the grant's labels. A token's has those of the session that it names, or else of its scope. */
static bool find_labels(db_t *db, case_t *asked, err_t *err)
{
    const json_t *scopes = asked->caller->token ? asked->caller->token->scopes : NULL;
    const char *session = text_at(asked->arena, asked->request.body, "subject", "session");
    store_grant_t grant;
    if (asked->caller->owner) {
        if (!store_grant_get(db, asked->arena, asked->caller->owner, &grant, err) ||
            !db_needs(db, (db_claims_t){.session = store_grant_session(&grant)}, err))
            return false;
        asked->labels = grant.labels;
        /* Or one team could approve a call in advance, under the key that another's agent will use. */
        return labels_have_all(grant.labels, asked->row.labels) ||
               err_set(err, ERR_DENIED, "idempotency_key: it is in use under other labels");
    }
    if (asked->row.key) {
        asked->labels = asked->row.labels;
        if (!scopes_hold(scopes, asked->labels))
            return err_set(err, ERR_DENIED, "idempotency_key: it is in use outside your scope");
        if (str_eq(str_of(session), str_of(asked->row.session)))
            return true;
    }
    return scopes_check_session(db, scopes, session, err) &&
           (asked->row.key || (scopes_labels_of_session(db, asked->arena, session, &asked->labels, err) &&
                               scopes_stamp(asked->arena, scopes, asked->labels, &asked->labels, err)));
}

static bool hear(db_t *db, void *context, err_t *err)
{
    case_t *asked = context;
    arena_t *arena = asked->arena;
    store_decision_t *row = &asked->row;
    const json_t *body = asked->request.body;
    const char *stopped;
    bool own, left, room = true;
    asked->asks_tower = asked->compares = false;
    if (!store_decision_get(db, arena, asked->request.key, row, err) ||
        !db_needs(db, (db_claims_t){.session = row->session, .decision = asked->request.key}, err) ||
        !row_expire_if_due(db, arena, row, err))
        return false;
    if (!find_labels(db, asked, err)) {
        asked->refused = err->kind == ERR_DENIED || err->kind == ERR_USAGE;
        return false;
    }
    if (!binds_its_key(row) && !free_key(asked, err))
        return false;
    if (!is_own_work(db, asked, &own, err) || !choose_judge(asked, err) || !find_stop(db, asked, &stopped, err) ||
        !has_left(db, asked, &left, err))
        return false;
    if (own)
        return refuse_and_audit(db, asked, "denied", "no-self-approval",
                                "Nobody approves their own work; ask someone else.", err);
    if (row->key && !check_same(asked, wire_request_differs(row->request, body), err))
        return false;
    if (stopped)
        return refuse_and_audit(db, asked, "stopped", "run-stopped",
                                arena_printf(arena, "The run was stopped: %s", stopped), err);
    if (left)
        return refuse_and_audit(db, asked, "withdrawn", "turn-ended", "The turn or the grant that asked has ended.",
                                err);
    if (missing_group(asked))
        return refuse_and_audit(
            db, asked, "denied", "approvers-only",
            arena_printf(arena, "Only a member of the group %s may approve this.", missing_group(asked)), err);
    if (lacks_requester(asked))
        return refuse_and_audit(db, asked, "denied", "requester-required",
                                "This call names no requester, and governance.require_requester is set.", err);
    if (hides_command(asked))
        return refuse_and_audit(
            db, asked, "denied", "command-withheld",
            "This command is too long, or could not be redacted, to be shown to the decision point.", err);
    if (asked->request.dry_run)
        return try_dry(asked);

    bool is_new = !row->key || row_is_outranked(row, asked->mode);
    if (is_new && !has_room(db, asked, &room, err))
        return false;
    if (!room)
        return refuse_and_audit(db, asked, "denied", "too-many-pending",
                                "Too many of this agent's calls are already waiting for approval.", err);
    if (is_new && row->key)
        asked->request.body = (json_t *)row->request;
    if (is_new)
        open_row(asked);
    if (is_new && asked->request.kind == GOVERNANCE_LANDING_APPROVE && !withdraw_older_heads(db, arena, row, err))
        return false;
    return (row->state != STORE_DECISION_PENDING || judge(db, asked, is_new, err)) &&
           row_answer(db, arena, row, asked->caller->spend, &asked->decision, err);
}

static void count(governance_t *governance, const governance_decision_t *decision)
{
    if (!decision->dry_run)
        governance_count(governance, &governance->counters.answers[decision->kind][decision->outcome][decision->source],
                         1);
}

static governance_decision_t not_kept(governance_t *governance, const char *key, governance_kind_t kind,
                                      const err_t *err)
{
    log_error("a decision failed closed", LOG_CSTR("key", key), LOG_ERR(err));
    governance_count(governance, &governance->counters.failures[GOVERNANCE_INTERNAL], 1);
    return governance_fail_closed(key, kind, GOVERNANCE_INTERNAL, NULL);
}

static bool redact(case_t *asked, err_t *err)
{
    governance_inputs_t inputs = governance_inputs(asked->governance);
    bool ok = wire_request_redact(asked->arena, inputs.redactor, asked->request.body, err);
    governance_inputs_release(inputs);
    return ok;
}

/* A landing may withdraw any other, so it takes the whole store. */
static db_claims_t claims_of(const case_t *asked)
{
    if (asked->request.kind == GOVERNANCE_LANDING_APPROVE)
        return (db_claims_t){0};
    return (db_claims_t){.session = text_at(asked->arena, asked->request.body, "subject", "session"),
                         .decision = asked->request.key};
}

static bool decide(case_t *asked, governance_decision_t *decision, err_t *err)
{
    governance_t *governance = asked->governance;
    wire_request_t *request = &asked->request;
    if (request->signer && !people_resolve_signer(asked->arena, asked->caller->token, request->signer, err))
        return false;
    asked->signer_name = request->signer ? people_name(asked->arena, request->signer) : NULL;
    if (!redact(asked, err) || !db_transaction_on(governance->db, claims_of(asked), hear, asked, err)) {
        if (asked->refused)
            return false;
        *decision = not_kept(governance, request->key, request->kind, err);
        count(governance, decision);
        return true;
    }
    *decision = asked->decision;
    if (asked->asks_tower) {
        *decision =
            (governance_decision_t){.kind = request->kind, .key = request->key, .promise = promise_new(governance)};
        if (request->dry_run)
            shadow_dry_run(governance, request, decision->promise);
        else
            follow_ask(governance, &asked->row, request->signer, decision->promise, true);
        return true;
    }
    if (asked->compares)
        shadow_compare(
            governance,
            &(wire_request_t){request->kind, request->key, (json_t *)asked->row.request, request->signer, true},
            decision);
    count(governance, decision);
    governance->options.on_change(governance->options.context, request->key);
    return true;
}

bool governance_ask(governance_t *governance, arena_t *arena, const json_t *request, const governance_caller_t *caller,
                    governance_decision_t *decision, err_t *err)
{
    case_t asked = {.governance = governance, .arena = arena, .caller = caller};
    if (!wire_request_read(arena, request, &asked.request, err))
        return false;
    if (caller->said.ptr)
        wire_request_show(arena, asked.request.body, "said", caller->said);
    return decide(&asked, decision, err);
}

bool governance_sign(governance_t *governance, arena_t *arena, const char *key, const char *asked_at,
                     const json_t *signer, const store_token_t *token, governance_decision_t *decision, err_t *err)
{
    case_t asked = {.governance = governance, .arena = arena, .caller = &(governance_caller_t){.token = token}};
    json_t *checked = wire_signer_read(arena, signer, err);
    if (!checked || !governance_read(governance, arena, key, decision, err))
        return false;
    if (asked_at && strcmp(asked_at, clock_format(arena, decision->row->created_at)) != 0)
        return err_set(err, ERR_CONFLICT,
                       "this request has ended, and its key now stands for a newer one; read that first");
    if (!binds_its_key(decision->row))
        return true;
    asked.request =
        (wire_request_t){decision->kind, decision->key, json_copy(arena, decision->row->request), checked, false};
    return decide(&asked, decision, err);
}

typedef struct {
    arena_t *arena;
    bool spend;
    governance_decision_t *decision;
    const char *key;
} collection_t;

static bool store_collection(db_t *db, void *context, err_t *err)
{
    collection_t *collection = context;
    store_decision_t row;
    if (!row_find(db, collection->arena, collection->key, &row, err) ||
        !row_answer(db, collection->arena, &row, collection->spend, collection->decision, err))
        return false;
    /* A waiting call may use an allow before its signer has collected it. The signer did not come too late. */
    if (!collection->spend && row.state == STORE_DECISION_SPENT && row.decided_by) {
        collection->decision->outcome = GOVERNANCE_ALLOW;
        collection->decision->status = row.status;
        collection->decision->reason = row.reason;
    }
    return true;
}

bool governance_collect(governance_t *governance, arena_t *arena, bool spend, governance_decision_t *decision)
{
    governance_decision_t asked = *decision;
    bool in_store;
    err_t err;
    if (!promise_take(governance, arena, decision, &in_store))
        return false;
    if (in_store && !db_transaction_on(governance->db, (db_claims_t){.decision = asked.key}, store_collection,
                                       &(collection_t){arena, spend, decision, .key = asked.key}, &err))
        *decision = not_kept(governance, asked.key, asked.kind, &err);
    count(governance, decision);
    return true;
}

bool governance_shadow(governance_t *governance, arena_t *arena, const json_t *request, governance_outcome_t local,
                       err_t *err)
{
    case_t asked = {.governance = governance, .arena = arena};
    if (!wire_request_read(arena, request, &asked.request, err) || !redact(&asked, err))
        return false;
    shadow_compare(governance, &asked.request,
                   &(governance_decision_t){.outcome = local,
                                            .rule = "local-no-approvals",
                                            .reason = "This agent does not ask for approvals."});
    return true;
}
