/* A grant's limits: its models, its budget of calls and tokens, and its rate. What was spent is in the store, so it
 * survives a restart, and a call is counted before it goes, so that calls in parallel cannot pass a limit. */
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "gateway/stage.h"
#include "json/scan.h"
#include "store/spending.h"
#include "tape/prices.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#define SPENT 402 /* agents retry a 429, and take a 401 or 403 for a bad key */
#define NOT_ALLOWED 403
#define TOO_FAST 429

static bool is_metered(const store_grant_t *grant)
{
    return json_count(json_get(grant->options, "budget")) > 0 || json_get(grant->options, "calls_per_minute");
}

static bool counts_answers(const store_grant_t *grant)
{
    return json_get(json_get(grant->options, "budget"), "tokens") != NULL;
}

static bool wants(const store_grant_t *grant)
{
    return is_metered(grant) || json_get(grant->options, "models");
}

/* Absent unless it is named exactly once: of two, a provider may read the other. */
static str_t model_in_body(arena_t *arena, str_t body, str_t field)
{
    json_scan_t scan;
    str_t key, model = STR_NONE;
    size_t count = 0;
    json_scan_open(&scan, str_skip_bom(body), '{');
    while (json_scan_next(&scan, &key)) {
        str_t value = json_scan_skip(&scan), name = json_as_str(tape_parse_value(arena, key));
        count += str_eq_nocase(name, field);
        if (str_eq(name, field))
            model = json_as_str(tape_parse_value(arena, value));
    }
    return count == 1 && !scan.broken ? model : STR_NONE;
}

static bool check_model(gateway_parked_t *call, const json_t *allowed, err_t *err)
{
    arena_t *arena = call->scratch;
    str_t body, model = tape_request_model(arena, call->api, call->request.path, NULL);
    if (!call->api->model_path) {
        if (!tape_request_body(arena, &call->request, &body, err))
            return false;
        model = model_in_body(arena, body, call->api->model_field.ptr ? call->api->model_field : STR("model"));
    }
    const char *name = model.len <= TAPE_MAX_MODEL_BYTES ? json_as_cstr(arena, json_string_ref(arena, model)) : NULL;
    for (size_t i = 0; name && i < json_count(allowed); i++) {
        const char *pattern = json_as_cstr(arena, json_at(allowed, i));
        if (fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, prices_undated(arena, name), 0) == 0)
            return true;
    }
    /* The refusal is logged, so it does not quote the request. */
    gateway_refuse(call, gateway_stopping_status(call, NOT_ALLOWED),
                   arena_printf(arena, "this grant may use only the models %s", json_text(arena, allowed).ptr));
    return true;
}

static void refuse_for_now(gateway_parked_t *call, int64_t per_minute, double wait)
{
    const char *seconds = arena_printf(call->arena, "%.0f", ceil(fmax(wait, 1)));
    gateway_refuse(call, TOO_FAST,
                   arena_printf(call->scratch, "this grant may make %lld calls a minute. Please retry in %ss.",
                                (long long)per_minute, seconds));
    LIST_PUSH(call->arena, &call->headers, (tape_header_t){STR("retry-after"), str_of(seconds)});
}

static bool take_call(gateway_parked_t *call, err_t *err)
{
    const json_t *budget = json_get(call->grant->options, "budget");
    store_limits_t limits = {json_as_int(json_get(budget, "calls"), INT64_MAX),
                             json_as_int(json_get(budget, "tokens"), INT64_MAX),
                             json_as_int(json_get(call->grant->options, "calls_per_minute"), 0)};
    store_spending_t spent;
    bool taken;
    if (!store_spending_take_call(gateway_db(call->gateway), call->grant->id, limits, &taken, err))
        return false;
    if (taken)
        return true;
    if (!store_spending_get(gateway_db(call->gateway), call->grant->id, &spent, err))
        return false;
    bool of_calls = spent.calls >= limits.calls;
    if (!of_calls && spent.tokens < limits.tokens)
        refuse_for_now(call, limits.per_minute, spent.next_call_at - clock_now());
    else
        gateway_refuse(call, gateway_stopping_status(call, SPENT),
                       arena_printf(call->scratch, "this grant has spent its budget of %lld %s",
                                    (long long)(of_calls ? limits.calls : limits.tokens),
                                    of_calls ? "calls" : "tokens"));
    return true;
}

static bool store_state(gateway_run_t *run, void **state, err_t *err);

static bool decide(gateway_parked_t *call, err_t *err)
{
    const json_t *models = json_get(call->grant->options, "models");
    if (!call->api)
        return true;
    if (models && !check_model(call, models, err))
        return false;
    return call->verdict != GATEWAY_FORWARD || !is_metered(call->grant) ||
           (store_state(call->run, call->state, err) && take_call(call, err));
}

/* Tokens that the store has not taken yet, by grant. */
typedef struct {
    arena_t arena;
    json_t *tokens;
} owed_t;

static void free_state(void *state)
{
    arena_free(&((owed_t *)state)->arena);
    free(state);
}

static bool store_state(gateway_run_t *run, void **state, err_t *err)
{
    owed_t *owed = *state;
    for (size_t i = 0; owed && i < owed->tokens->count; i++) {
        json_member_t *debt = &owed->tokens->members[i];
        if (!store_spending_add_tokens(gateway_db(gateway_run_gateway(run)), debt->key.ptr, json_as_int(debt->value, 0),
                                       err))
            return false;
        debt->value = json_int(&owed->arena, 0);
    }
    if (owed)
        free_state(owed);
    *state = NULL;
    return true;
}

static void answered(gateway_run_t *run, void **state, const store_grant_t *grant, const tape_tokens_t *tokens)
{
    err_t err;
    if (!is_metered(grant))
        return;
    owed_t *owed = *state = *state ? *state : NEW(owed_t);
    owed->tokens = owed->tokens ? owed->tokens : json_object(&owed->arena);
    json_set(
        &owed->arena, owed->tokens, grant->id,
        json_int(&owed->arena, json_as_int(json_get(owed->tokens, grant->id), 0) + tokens->input + tokens->output));
    if (!store_state(run, state, &err))
        log_error("could not count a call's tokens against its budget; it will be tried again",
                  LOG_CSTR("grant", grant->id), LOG_ERR(&err));
}

/* After a replay, whose served calls cost nothing, and whose fork may change the model. */
const gateway_stage_t gateway_stage_limits = {.order = 90,
                                              .wants = wants,
                                              .counts_answers = counts_answers,
                                              .decide = decide,
                                              .answered = answered,
                                              .store_state = store_state,
                                              .free_state = free_state};
