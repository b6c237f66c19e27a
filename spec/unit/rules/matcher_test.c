#include "fixture.h"
#include "rules/program.h"

/* Runs in the sandbox and in plain Lua alike. */
#define OBSERVE                                                                                                        \
    "return function(case)\n"                                                                                          \
    "  local text, pattern, from, seen = case[1], case[2], case[3], {}\n"                                              \
    "  local function note(ok, ...) seen[#seen + 1] = ok and table.concat({ ... }, ',') or 'error' end\n"              \
    "  note(pcall(string.find, text, pattern, from))\n"                                                                \
    "  note(pcall(string.find, text, pattern, from, true))\n"                                                          \
    "  note(pcall(string.match, text, pattern, from))\n"                                                               \
    "  note(pcall(string.gsub, text, pattern, case[4]))\n"                                                             \
    "  note(pcall(string.gsub, text, pattern, { a = 'A' }, 2))\n"                                                      \
    "  note(pcall(function() for a, b in text:gmatch(pattern, from) do note(true, a, b) end end))\n"                   \
    "  return table.concat(seen, '|')\n"                                                                               \
    "end"

static bool observe(void *context, arena_t *arena, const json_t *args, json_t **result, err_t *err)
{
    (void)context;
    const rules_policy_t *rule = &rules_of(fixture.bundle)->policies.items[0];
    const json_t *facts = json_at(args, 0);
    return rules_call(fixture.bundle, &rule->head, rule->decide, &facts, 1, arena, result, err);
}

static void patterns_match_as_in_lua_itself(void **state)
{
    (void)state;
    fixture_write("tree/lib/observe.lua", OBSERVE);
    fixture_load_probe("return require('lib.observe')(facts)");
    rules_program_t program = {.path = SOURCE_DIR "/spec/unit/rules/matcher_cases.lua",
                               .argument = json_cstr(&fixture.arena, OBSERVE),
                               .exports = (const rules_export_t[]){{"observe", observe}, {0}}};
    int differences = -1;
    assert_ok(rules_run_program(&program, &differences, &fixture.err), &fixture.err);
    assert_int_equal(differences, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(patterns_match_as_in_lua_itself)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
