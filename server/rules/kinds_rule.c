/* What files under normalize/ and policies/ declare. */
#include "config/suggest.h"
#include "config/settings.h"
#include "rules/declaration.h"
#include "rules/library.h"

#define MAX_PRIORITY 1000000
#define POLICY_HOOKS                                                                                                   \
    "mode|risky|taints|tool_ran|side_effect|network_error|typed_text|file_content|evidence|repeated_value|only_reads|" \
    "test_command|tool|request|tool_outcome|tool_edits|prompt_pieces"
#define DEFAULT_LOOKBACK 8
#define MAX_LOOKBACK 1024
#define MAX_RANDOMNESS 1000

static void field_priority(reader_t *reader, void *out)
{
    *(int64_t *)out = reader_integer(reader, -MAX_PRIORITY, MAX_PRIORITY);
}

static void field_lookback(reader_t *reader, void *out)
{
    *(size_t *)out = (size_t)reader_integer(reader, 1, MAX_LOOKBACK);
}

static void field_randomness(reader_t *reader, void *out)
{
    *(int *)out = (int)reader_integer(reader, 1, MAX_RANDOMNESS);
}

static void field_kind(reader_t *reader, void *out)
{
    *(const char **)out = reader_word(reader, "_-", "a word of lower-case letters, digits, dashes and underscores");
}

static bool value_is(reader_t *reader, const char *text)
{
    return lua_type(reader->lua, -1) == LUA_TSTRING && str_is(library_check_str(reader->lua, -1), text);
}

static void field_secret(reader_t *reader, void *out)
{
    *(bool *)out = value_is(reader, "group");
    if (!*(bool *)out && !(lua_isboolean(reader->lua, -1) && lua_toboolean(reader->lua, -1)))
        reader_refuse(reader, "`secret` must be true, or \"group\" to remove only the first capture group");
}

static void field_within(reader_t *reader, void *out)
{
    if (!value_is(reader, "tool_output"))
        reader_refuse(reader, "`within` must be \"tool_output\"");
    *(bool *)out = true;
}

static void field_evidence(reader_t *reader, void *out)
{
    rules_evidence_t *evidence = out;
    evidence->declared = true;
    if (lua_isboolean(reader->lua, -1))
        evidence->always = lua_toboolean(reader->lua, -1);
    else if (lua_isfunction(reader->lua, -1))
        field_function(reader, &evidence->decide);
    else
        reader_refuse(reader, "`evidence` must be true, false or a function");
}

static const field_t common[] = {
    FIELD("name", field_name, head.name, FIELD_REQUIRED),
    FIELD("description", field_text, head.description, FIELD_OPTIONAL),
    FIELD("priority", field_priority, head.priority, FIELD_OPTIONAL),
    FIELD("api", field_names, head.apis, FIELD_OPTIONAL),
    FIELD("harness", field_names, head.harnesses, FIELD_OPTIONAL),
    {0},
};

static const field_t placeholder_fields[] = {
    FIELD("placeholder", field_kind, placeholder.kind, FIELD_REQUIRED),
    FIELD("pattern", field_pattern, placeholder.pattern, FIELD_OPTIONAL),
    FIELD("value", field_function, placeholder.value, FIELD_OPTIONAL),
    FIELD("numbered", field_bool, placeholder.numbered, FIELD_OPTIONAL),
    FIELD("tool_id", field_bool, placeholder.tool_id, FIELD_OPTIONAL),
    FIELD("fresh", field_bool, placeholder.fresh, FIELD_OPTIONAL),
    FIELD("known", field_bool, placeholder.known, FIELD_OPTIONAL),
    {0},
};

static const field_t secret_fields[] = {
    FIELD("secret", field_secret, secret.group_only, FIELD_REQUIRED),
    FIELD("pattern", field_pattern, secret.pattern, FIELD_REQUIRED),
    FIELD("keyed", field_bool, secret.keyed, FIELD_OPTIONAL),
    FIELD("randomness", field_randomness, secret.randomness, FIELD_OPTIONAL),
    {0},
};

static const field_t shape_fields[] = {
    FIELD("at", field_paths, shape.at, FIELD_REQUIRED),
    FIELD("drop", field_true, shape.drop, FIELD_OPTIONAL),
    FIELD("shape", field_function, shape.shape, FIELD_OPTIONAL),
    FIELD("having", field_path, shape.having, FIELD_OPTIONAL),
    {0},
};

static const field_t delta_fields[] = {
    FIELD("list", field_text, delta.list, FIELD_REQUIRED),
    FIELD("lookback", field_lookback, delta.lookback, FIELD_OPTIONAL),
    {0},
};

static const field_t loosener_fields[] = {
    FIELD("loosen", field_kind, loosener.kind, FIELD_REQUIRED),
    FIELD("pattern", field_pattern, loosener.pattern, FIELD_OPTIONAL),
    FIELD("at", field_paths, loosener.at, FIELD_OPTIONAL),
    FIELD("within", field_within, loosener.tool_output_only, FIELD_OPTIONAL),
    FIELD("when", field_function, loosener.when, FIELD_OPTIONAL),
    FIELD("erase", field_bool, loosener.erase, FIELD_OPTIONAL),
    FIELD("evidence", field_evidence, loosener.evidence, FIELD_OPTIONAL),
    FIELD("needs_evidence", field_bool, loosener.needs_evidence, FIELD_OPTIONAL),
    FIELD("unordered", field_bool, loosener.unordered, FIELD_OPTIONAL),
    FIELD("interleaved", field_bool, loosener.interleaved, FIELD_OPTIONAL),
    FIELD("cut", field_bool, loosener.cut, FIELD_OPTIONAL),
    {0},
};

static const field_t policy_fields[] = {
    FIELD("policy", field_name, policy.hook, FIELD_REQUIRED),
    FIELD("decide", field_function, policy.decide, FIELD_REQUIRED),
    {0},
};

static const field_t disable_fields[] = {
    FIELD("name", field_name, head.name, FIELD_REQUIRED),
    FIELD("description", field_text, head.description, FIELD_OPTIONAL),
    FIELD("disable", field_true, disable, FIELD_REQUIRED),
    {0},
};

static void finish_placeholder(reader_t *reader)
{
    const rules_placeholder_t *rule = &reader->declaration->placeholder;
    if (rule->head.apis.count)
        reader_refuse(reader, "a placeholder takes no `api`: a value keeps its placeholder throughout a run");
    if (!rule->pattern == !rule->value)
        reader_refuse(reader, "a placeholder takes either `pattern` or `value`");
    if ((rule->tool_id || rule->fresh) && !rule->numbered)
        reader_refuse(reader, "`tool_id` and `fresh` need `numbered = true`");
    if (rule->known && !(rule->numbered && rule->pattern))
        reader_refuse(reader, "`known` needs `pattern` and `numbered = true`");
}

static void finish_secret(reader_t *reader)
{
    const rules_head_t *head = &reader->declaration->head;
    if (head->apis.count || head->harnesses.count)
        reader_refuse(reader, "a secret takes no `api` or `harness`: it is removed everywhere");
}

static void finish_shape(reader_t *reader)
{
    const rules_shape_t *rule = &reader->declaration->shape;
    if (rule->at.count == 0)
        reader_refuse(reader, "`at` must name at least one path");
    if (rule->having.ptr && rule->drop)
        reader_refuse(reader, "`having` is for a rule that has a `shape` function, not `drop`");
}

static void finish_delta(reader_t *reader)
{
    if (reader->declaration->delta.lookback == 0)
        reader->declaration->delta.lookback = DEFAULT_LOOKBACK;
}

static void finish_loosener(reader_t *reader)
{
    const rules_loosener_t *rule = &reader->declaration->loosener;
    if (!rule->pattern && rule->at.count == 0)
        reader_refuse(reader, "a loosener needs `pattern`, `at` or both");
    if (rule->pattern && rule->when && !rule->needs_evidence)
        reader_refuse(reader, "`when` is for a loosener that has no `pattern`, or that has `needs_evidence`");
    if (!rule->pattern && rule->erase)
        reader_refuse(reader, "`erase` is for a loosener that has a `pattern`");
    if (rule->needs_evidence && !(rule->pattern && rule->tool_output_only))
        reader_refuse(reader, "`needs_evidence` is for a loosener with a `pattern` and `within = \"tool_output\"`");
    if ((rule->unordered || rule->interleaved || rule->cut) && !rule->needs_evidence)
        reader_refuse(reader, "`unordered`, `interleaved` and `cut` need `needs_evidence = true`");
    if (rule->erase + rule->unordered + rule->interleaved + rule->cut > 1)
        reader_refuse(reader, "a loosener takes only one of `erase`, `unordered`, `interleaved` and `cut`");
}

static void finish_policy(reader_t *reader)
{
    const rules_policy_t *rule = &reader->declaration->policy;
    if (config_find_choice(POLICY_HOOKS, str_of(rule->hook), &(str_t){0}) == STR_NOT_FOUND ||
        strpbrk(rule->hook, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        reader_refuse(reader, "`policy` must be one of " POLICY_HOOKS);
    if (rule->head.apis.count)
        reader_refuse(reader, "a policy takes no `api`");
}

const kind_t kind_placeholder = {"placeholder", SPACE_RULES, common, placeholder_fields, finish_placeholder};
const kind_t kind_secret = {"secret", SPACE_RULES, common, secret_fields, finish_secret};
const kind_t kind_shape = {"shape", SPACE_RULES, common, shape_fields, finish_shape};
const kind_t kind_delta = {"delta", SPACE_RULES, common, delta_fields, finish_delta};
const kind_t kind_loosener = {"loosener", SPACE_RULES, common, loosener_fields, finish_loosener};
const kind_t kind_policy = {"policy", SPACE_RULES, common, policy_fields, finish_policy};
const kind_t kind_disable_rule = {"rule", SPACE_RULES, NULL, disable_fields, NULL};
const kind_t kind_disable_provider = {"provider", SPACE_PROVIDERS, NULL, disable_fields, NULL};

static const struct {
    const char *key;
    const kind_t *kind;
} telling_keys[] = {
    {"placeholder", &kind_placeholder},
    {"secret", &kind_secret},
    {"drop", &kind_shape},
    {"shape", &kind_shape},
    {"list", &kind_delta},
    {"loosen", &kind_loosener},
    {"policy", &kind_policy},
    {"disable", &kind_disable_rule},
};

__attribute__((noreturn)) static void refuse_untold(reader_t *reader)
{
    lua_State *lua = reader->lua;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING)
            continue;
        suggest_t suggest = {.typed = library_check_str(lua, -2)};
        for (size_t i = 0; i < COUNT_OF(telling_keys); i++)
            suggest_offer(&suggest, str_of(telling_keys[i].key));
        if (suggest.best.ptr && !str_is(suggest.typed, "name"))
            reader_refuse(reader, "unknown key `%s`%s", suggest.typed.ptr, suggest_hint(reader->scratch, &suggest, ""));
    }
    reader_refuse(reader, "a rule needs one of the keys placeholder, secret, drop, shape, list, loosen and policy");
}

const kind_t *kind_of_rule(reader_t *reader)
{
    const kind_t *kind = NULL;
    const char *told_by = NULL;
    for (size_t i = 0; i < COUNT_OF(telling_keys); i++) {
        if (!reader_has(reader, telling_keys[i].key))
            continue;
        if (kind)
            reader_refuse(reader, "a rule takes either `%s` or `%s`", told_by, telling_keys[i].key);
        kind = telling_keys[i].kind;
        told_by = telling_keys[i].key;
    }
    if (!kind)
        refuse_untold(reader);
    return kind;
}
