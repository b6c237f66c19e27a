#include "rules/bundle.h"

const rules_provider_t *rules_find_provider(const rules_bundle_t *bundle, str_t name)
{
    for (size_t i = 0; i < bundle->rules.providers.count; i++)
        if (str_is(name, bundle->rules.providers.items[i].head.name))
            return &bundle->rules.providers.items[i];
    return NULL;
}

const rules_route_t *rules_find_route(const rules_provider_t *provider, str_t method, str_t path)
{
    for (size_t i = 0; i < provider->routes.count; i++) {
        const rules_route_t *route = &provider->routes.items[i];
        pattern_result_t result =
            str_is(method, route->method) ? pattern_find(route->path, path, 0, NULL) : PATTERN_NO_MATCH;
        /* After a pattern that gave up, a later route might let the call through unrecorded. */
        if (result != PATTERN_NO_MATCH)
            return result == PATTERN_MATCH ? route : NULL;
    }
    return NULL;
}

const rules_api_t *rules_find_api(const rules_bundle_t *bundle, str_t name)
{
    for (size_t i = 0; i < bundle->rules.apis.count; i++)
        if (str_is(name, bundle->rules.apis.items[i].head.name))
            return &bundle->rules.apis.items[i];
    return NULL;
}

const rules_delta_t *rules_find_delta(const rules_bundle_t *bundle, const char *api, const char *harness)
{
    for (size_t i = 0; i < bundle->rules.deltas.count; i++)
        if (rules_applies(&bundle->rules.deltas.items[i].head, api, harness))
            return &bundle->rules.deltas.items[i];
    return NULL;
}

static bool admits(const str_list_t *names, const char *name)
{
    for (size_t i = 0; name && i < names->count; i++)
        if (str_is(names->items[i], name))
            return true;
    return names->count == 0;
}

bool rules_applies(const rules_head_t *rule, const char *api, const char *harness)
{
    return admits(&rule->apis, api) && admits(&rule->harnesses, harness);
}

bool rules_ask(rules_bundle_t *bundle, const char *hook, const char *harness, arena_t *arena, const json_t *facts,
               json_t **answer, err_t *err)
{
    const rules_t *rules = rules_of(bundle);
    *answer = NULL;
    for (size_t i = 0; i < rules->policies.count && !*answer; i++) {
        const rules_policy_t *policy = &rules->policies.items[i];
        if (strcmp(policy->hook, hook) == 0 && rules_applies(&policy->head, NULL, harness) &&
            !rules_call(bundle, &policy->head, policy->decide, &facts, 1, arena, answer, err))
            return false;
    }
    return true;
}

json_t *rules_describe(arena_t *arena, const rules_bundle_t *bundle)
{
    json_t *all = json_array(arena);
    for (size_t i = 0; i < rules_of(bundle)->all.count; i++) {
        const rules_head_t *head = rules_of(bundle)->all.items[i];
        json_t *rule = json_push(arena, all, json_object(arena));
        json_set(arena, rule, "name", json_cstr(arena, head->name));
        json_set(arena, rule, "type", json_cstr(arena, head->type));
        json_set(arena, rule, "file", json_cstr(arena, head->file));
        json_set(arena, rule, "line", json_int(arena, head->line));
        json_set(arena, rule, "site", json_bool(arena, head->from_site));
        json_set(arena, rule, "priority", json_int(arena, head->priority));
        json_set(arena, rule, "description", json_cstr(arena, head->description));
        json_set(arena, rule, "declared", json_copy(arena, head->declared));
    }
    return all;
}
