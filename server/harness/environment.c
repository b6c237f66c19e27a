#include "harness/environment.h"

#include <unistd.h>

static bool is_hidden(str_t name, str_t value, const str_list_t *names, const str_list_t *values)
{
    for (size_t i = 0; i < names->count; i++)
        if (str_eq(name, names->items[i]))
            return true;
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i].len >= HARNESS_SHORTEST_SECRET ? str_contains(value, values->items[i])
                                                            : str_eq(str_trim(value), values->items[i]))
            return true;
    return false;
}

json_t *harness_env_without(arena_t *arena, const harness_registry_t *registry, const str_list_t *names,
                            const str_list_t *values)
{
    json_t *env = json_object(arena);
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals)
            continue;
        str_t name = {*entry, (size_t)(equals - *entry)}, value = str_of(equals + 1);
        if (!harness_is_provider_variable(registry, name) && !is_hidden(name, value, names, values))
            json_set_str(arena, env, name, json_string_ref(arena, value));
    }
    return env;
}

char **harness_env_list(arena_t *arena, const json_t *env)
{
    char **list = ARENA_ARRAY(arena, char *, env->count + 1);
    for (size_t i = 0; i < env->count; i++)
        list[i] = arena_printf(arena, "%.*s=%.*s", STR_FMT(env->members[i].key), STR_FMT(env->members[i].value->text));
    return list;
}
