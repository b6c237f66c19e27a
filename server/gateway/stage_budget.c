/* A grant's budget of calls and tokens. What was spent is in the store, so it survives a restart, and a call is counted
 * before it goes, so that calls in parallel cannot pass the limit. */
#include "base/log.h"
#include "gateway/stage.h"
#include "store/spending.h"

#define SPENT 402 /* agents retry a 429, and take a 401 or 403 for a bad key */

static bool wants(const store_grant_t *grant)
{
    return json_count(json_get(grant->options, "budget")) > 0;
}

static bool decide(gateway_parked_t *call, err_t *err)
{
    const json_t *budget = json_get(call->grant->options, "budget");
    store_spending_t limit = {json_as_int(json_get(budget, "calls"), INT64_MAX),
                              json_as_int(json_get(budget, "tokens"), INT64_MAX)};
    store_spending_t spent;
    bool taken;
    if (!call->api)
        return true;
    if (!store_spending_take_call(gateway_db(call->gateway), call->grant->id, limit, &taken, &spent, err))
        return false;
    if (taken)
        return true;
    bool of_calls = spent.calls >= limit.calls;
    call->verdict = GATEWAY_REFUSE;
    call->answer.status = SPENT;
    call->answer.body =
        str_of(arena_printf(call->arena, "this grant has spent its budget of %lld %s",
                            (long long)(of_calls ? limit.calls : limit.tokens), of_calls ? "calls" : "tokens"));
    return true;
}

static void answered(gateway_run_t *run, void **state, const store_grant_t *grant, const tape_tokens_t *tokens)
{
    (void)state;
    err_t err;
    if (!store_spending_add_tokens(gateway_db(gateway_run_gateway(run)), grant->id, tokens->input + tokens->output,
                                   &err))
        log_error("could not count a call's tokens against its budget", LOG_CSTR("grant", grant->id), LOG_ERR(&err));
}

/* After a replay, whose served calls cost nothing. */
const gateway_stage_t gateway_stage_budget = {.order = 90, .wants = wants, .decide = decide, .answered = answered};
