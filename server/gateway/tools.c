#include "base/log.h"
#include "gateway/fleet.h"
#include "store/audit.h"
#include "tape/conversation.h"

#define MAX_OUTCOMES 10000
#define STEP_WAIT_MS 250 /* an agent may start a tool a moment before its model's answer has ended */

typedef struct {
    const store_grant_t *grant;
    arena_t *arena;
    bool *tainted;
    gateway_tool_call_t *call;
    const json_t *outcome;
} errand_t;

/* A policy that fails has tainted the run. */
static bool taints(rules_bundle_t *bundle, const char *harness, arena_t *arena, str_t tool)
{
    json_t *facts = json_object(arena), *answer;
    err_t noted;
    json_set(arena, facts, "tool", json_string(arena, tool));
    return tool.ptr &&
           (!rules_ask(bundle, "taints", harness, arena, facts, &answer, &noted) || json_is(answer, JSON_TRUE));
}

static bool distrust(gateway_t *gateway, arena_t *arena, const char *run, err_t *err)
{
    json_t *reasons = json_array(arena);
    json_push(arena, reasons, json_cstr(arena, "tainted"));
    return store_run_distrust(gateway->db, run, reasons, err);
}

bool gateway_tools_taint(gateway_t *gateway, const store_grant_t *grant, const char *tool, err_t *err)
{
    arena_t arena = {0};
    const gateway_setup_t *setup = gateway_setup(gateway);
    bool ok =
        !taints(setup->bundle, grant->harness, &arena, str_of(tool)) || distrust(gateway, &arena, grant->run, err);
    gateway_setup_release(setup);
    arena_free(&arena);
    return ok;
}

bool tools_store_taint(gateway_run_t *run, err_t *err)
{
    if (run->taint_is_owed && !distrust(run->worker->gateway, &run->worker->scratch, run->name, err))
        return false;
    run->taint_is_owed = false;
    return true;
}

/* A fleet keeps the counts in its database, since hooks and calls reach different nodes. */
static bool count_tools(gateway_run_t *run, store_tool_counts_t more, err_t *err)
{
    gateway_t *gateway = run->worker->gateway;
    store_tool_counts_t sums = {(int64_t)run->hook_calls + more.hook_calls,
                                (int64_t)run->steps_with_results + more.result_steps};
    if (gateway->fleet && !store_run_count_tools(gateway->db, run->name, more, &sums, err))
        return false;
    run->hook_calls = (size_t)sums.hook_calls;
    run->steps_with_results = (size_t)sums.result_steps;
    return true;
}

static void report_hook_off(gateway_run_t *run, arena_t *arena)
{
    json_t *step = json_int(arena, (int64_t)tape_recorder_steps(run->recorder)), *detail = json_object(arena);
    err_t err;
    run->hook_is_off = true;
    if (json_get(tape_recorder_index(run->recorder, arena), "hook_off"))
        return;
    tape_recorder_set(run->recorder, "hook_off", step);
    json_set(arena, detail, "step", step);
    log_warn("a tool ran that the hook never saw: the hook may be off", LOG_CSTR("run", run->name),
             LOG_NUM("step", tape_recorder_steps(run->recorder)));
    if (!store_audit_add(run->worker->gateway->db, &(store_audit_t){"governance.hook_off", NULL, run->name, detail},
                         &err))
        log_error("could not audit that", LOG_ERR(&err));
}

typedef struct {
    map_t names; /* of the calls, by id */
    bool has_result, taints;
} reading_t;

static void read_part(reading_t *reading, const gateway_call_t *call, arena_t *arena, const json_t *part)
{
    str_t type = json_as_str(json_get(part, "type")), id = json_as_str(json_get(part, "id"));
    json_t *name = json_get(part, "name");
    if (str_is(type, "tool_call") && id.ptr && name)
        map_put(&reading->names, id, name);
    if (!str_is(type, "tool_result"))
        return;
    name = name || !id.ptr ? name : map_get(&reading->names, id);
    reading->has_result |= !json_get(part, "hosted") && !json_get(part, "is_error");
    reading->taints =
        reading->taints || taints(call->setup->bundle, call->grant->fields.harness, arena, json_as_str(name));
}

/* Agents name calls differently to hooks and to models, so what is compared is how many there were. */
void tools_watch_step(gateway_run_t *run, const gateway_call_t *call, const tape_appended_t *appended)
{
    arena_t *arena = &run->worker->scratch;
    bool expects_hook = json_get(call->grant->fields.options, "hook") && !run->hook_is_off;
    reading_t reading = {.taints = run->tainted};
    err_t err;
    for (size_t i = 0;
         (expects_hook || !reading.taints) && json_is(appended->added, JSON_ARRAY) && i < appended->added->count; i++) {
        const json_t *item = tape_parse_value(arena, appended->added->items[i]->text);
        const json_t *parts =
            json_get(conversation_read_item(call->setup->bundle, call->route->api, arena, item), "parts");
        for (size_t j = 0; j < json_count(parts); j++)
            read_part(&reading, call, arena, json_at(parts, j));
    }
    map_free(&reading.names);
    run->taint_is_owed |= reading.taints && !run->tainted;
    run->tainted = reading.taints;
    if (!tools_store_taint(run, &err))
        log_error("could not mark a run as tainted; it will be tried again", LOG_CSTR("run", run->name), LOG_ERR(&err));
    if (expects_hook && reading.has_result && appended->extends &&
        count_tools(run, (store_tool_counts_t){.result_steps = 1}, &err) && run->steps_with_results > run->hook_calls)
        report_hook_off(run, arena);
}

static bool count_call(gateway_run_t *run, void *context, err_t *err)
{
    errand_t *errand = context;
    store_run_t row = {0};
    if (!count_tools(run, (store_tool_counts_t){.hook_calls = 1}, err))
        return false;
    if (!store_run_get(run->worker->gateway->db, &run->worker->scratch, run->name, &row, err) &&
        err->kind != ERR_NOT_FOUND)
        return false;
    *errand->tainted |=
        run->taint_is_owed || json_count(row.untrusted_reasons) + json_count(errand->grant->untrusted_reasons) > 0;
    return true;
}

bool gateway_tools_saw_call(gateway_t *gateway, const store_grant_t *grant, bool *tainted, err_t *err)
{
    errand_t errand = {.grant = grant};
    errand.tainted = tainted;
    /* A step that nobody has read yet may be the one that taints. */
    *tainted = !fleet_wait_for_steps(gateway, grant->run, FLEET_DECISION_LAG);
    return gateway_with_run(gateway, grant->run, count_call, &errand, err);
}

static bool find_recorded(gateway_run_t *run, void *context, err_t *err)
{
    errand_t *errand = context;
    return replays_repeat_outcome(run, errand->arena, errand->grant, errand->call, err);
}

bool gateway_tools_find_recorded(gateway_t *gateway, arena_t *arena, const store_grant_t *grant,
                                 gateway_tool_call_t *call, err_t *err)
{
    call->recorded = NULL;
    return !json_get(grant->options, "replay") ||
           gateway_with_run(gateway, grant->run, find_recorded, &(errand_t){grant, arena, .call = call}, err);
}

static bool keep(gateway_run_t *run, void *context, err_t *err)
{
    errand_t *errand = context;
    arena_t *arena = &run->worker->scratch;
    if (!run->grant)
        run->grant = grant_new(run->worker->gateway, errand->grant);
    tape_recorder_t *recorder = run_current_recorder(run, err);
    size_t count = recorder ? json_count(json_get(tape_recorder_index(recorder, arena), "tool_calls")) : 0;
    if (!recorder || count >= MAX_OUTCOMES)
        return recorder && err_set(err, ERR_LIMIT, "the run already has %d decided tool calls", MAX_OUTCOMES);
    json_t *outcome = json_copy_shallow(arena, errand->outcome);
    json_set(arena, outcome, "step", json_int(arena, (int64_t)tape_recorder_steps(recorder)));
    tape_recorder_set_in(recorder, "tool_calls", NULL, outcome);
    return run_flush(run, err);
}

bool gateway_tools_keep(gateway_t *gateway, const store_grant_t *grant, const json_t *outcome, err_t *err)
{
    if (gateway->fleet)
        fleet_wait_for_steps(gateway, grant->run, STEP_WAIT_MS / 1000.0);
    else
        lane_wait_until_empty(gateway, grant->run, STEP_WAIT_MS);
    return gateway_with_run(gateway, grant->run, keep, &(errand_t){grant, .outcome = outcome}, err);
}
