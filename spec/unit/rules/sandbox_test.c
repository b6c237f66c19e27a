#include <pthread.h>

#include "base/fault.h"
#include "fixture.h"

static void assert_gives(const char *body, const char *facts, const char *want)
{
    fixture_load_probe(body);
    str_t got = fixture_ask("probe", facts);
    assert_ok(got.ptr, &fixture.err);
    assert_str(got, want);
}

static void assert_stopped(const char *body, const char *why)
{
    fixture_load_probe(body);
    bool ran = fixture_ask("probe", "{\"list\":[1]}").ptr;
    if (ran || !strstr(fixture.err.message, why))
        print_error("script: %s\n", body);
    assert_fails(ran, &fixture.err, why);
    assert_fails(ran, &fixture.err, "rule probe (");
}

static void assert_refused_at_load(const char *script, const char *why)
{
    fixture_write("tree/normalize/bad.lua", arena_printf(&fixture.arena, "\n%s\nreturn {}", script));
    bool loaded = fixture_load();
    if (loaded || !strstr(fixture.err.message, why))
        print_error("script: %s\n", script);
    assert_fails(loaded, &fixture.err, why);
    assert_fails(loaded, &fixture.err, "normalize/bad.lua:2: ");
}

static void files_programs_and_loaders_are_out_of_reach(void **state)
{
    (void)state;
    static const char *const names[] = {"io",     "os",        "debug",       "package",    "load",           "dofile",
                                        "rawset", "loadfile",  "print",       "warn",       "collectgarbage", "xpcall",
                                        "arg",    "coroutine", "string.dump", "('x').dump", "math.random"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_gives(arena_printf(&fixture.arena, "return type(%s)", names[i]), "{}", "\"nil\"");
    assert_stopped("return io.open('probe.lua')", "global 'io'");
    assert_stopped("return os.execute('true')", "global 'os'");
}

static void require_stays_inside_the_tree(void **state)
{
    (void)state;
    fixture_write("outside.lua", "return 'outside'");
    fixture_write("tree/lib/inside.lua", "return 'inside'");
    assert_gives("return require('lib.inside')", "{}", "\"inside\"");
    const char *names[] = {"io",
                           "os",
                           "debug",
                           "_G",
                           "lfs",
                           "../outside",
                           "lib/../../outside",
                           "tapegate.engine",
                           fixture_path("outside")};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_stopped(arena_printf(&fixture.arena, "return require('%s')", names[i]), "there is no module");
    fixture_write("tree/lib/circle.lua", "return require('lib.circle')");
    assert_stopped("return require('lib.circle')", "requires itself");
}

static void bytecode_is_refused(void **state)
{
    (void)state;
    fixture_write("tree/lib/compiled.lua", "\033LuaT");
    assert_fails(fixture_load(), &fixture.err, "lib/compiled.lua:1: this is compiled Lua");
}

static void globals_and_libraries_cannot_be_changed(void **state)
{
    (void)state;
    static const char *const changes[] = {"shared = 1",         "_G.shared = 1",    "pairs = nil",
                                          "string.upper = 1",   "table.concat = 1", "json.encode = 1",
                                          "re.match = 1",       "math.pi = 3",      "require('cjson').encode = 1",
                                          "table.insert(_G, 1)"};
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        assert_stopped(changes[i], "read-only");
    assert_stopped("setmetatable(_G, {})", "cannot be changed");
    assert_stopped("setmetatable(string, {})", "cannot be changed");
    assert_gives("return { getmetatable(''), getmetatable(_G), getmetatable(facts), getmetatable(json.null) }", "{}",
                 "[false,false,false,false]");
}

static void a_file_cannot_change_the_module_that_another_uses(void **state)
{
    (void)state;
    fixture_write("tree/lib/shared.lua", "return { word = 'first' }");
    fixture_write("tree/policies/meddler.lua",
                  "return { name = 'meddler', policy = 'side_effect', decide = function()\n"
                  "local shared = require('lib.shared') shared.word = 'changed'\n"
                  "return shared.word end }");
    fixture_load_probe("return require('lib.shared').word");
    assert_str(fixture_ask("meddler", "{}"), "\"changed\"");
    assert_str(fixture_ask("probe", "{}"), "\"first\"");
}

static void a_file_that_never_ends_is_refused_at_load(void **state)
{
    (void)state;
    static const char *const scripts[] = {
        "while true do end",
        "::again:: goto again",
        "local function f() return f() end f()",
        "while true do pcall(function() while true do end end) end",
        "local function f() while true do pcall(f) end end f()",
        "string.find(('a'):rep(60), ('a*'):rep(30) .. 'b')",
        "table.move({}, 1, math.maxinteger - 1, 2)",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        assert_refused_at_load(scripts[i], "ran past its budget");
    assert_refused_at_load("local s = 'x' while true do s = s .. s end", "MiB of memory");
    assert_refused_at_load("coroutine.wrap(function() while true do end end)()", "global 'coroutine'");
    assert_refused_at_load("local function f() return 1 + f() end f()", "");
}

static void pcall_does_not_outlast_a_budget(void **state)
{
    (void)state;
    assert_stopped("pcall(function() while true do end end) return 'escaped'", "ran past its budget");
    assert_stopped("pcall(string.rep, 'x', 1 << 30) return 'escaped'", "MiB of memory");
    assert_gives("return { pcall(error, 'mine') }", "{}", "[false,\"mine\"]");
}

static void library_functions_do_not_outlast_a_budget(void **state)
{
    (void)state;
    assert_stopped("return (('a'):rep(60)):gsub(('a-'):rep(30) .. 'b', '')", "ran past its budget");
    assert_stopped("return re.match(('a'):rep(60) .. '!', '(a+)+$')", "backtracked");
    assert_gives("return string.rep('', math.maxinteger)", "{}", "\"\"");
    assert_stopped("local t = {} for i = 62, 0, -1 do t[1 << i] = 1 end table.move(t, 1, 1 << 62, 2)", "budget");
    assert_stopped("return table.concat({ ('x'):rep(1 << 20) }, '', 1, 1):rep(200)", "MiB of memory");
    assert_stopped("local t = { 1 } for _ = 1, 40 do t = { t, t } end return t", "budget");
    assert_stopped("return require('cjson').decode(('1'):rep(1 << 20))", "at most");
}

static void code_cannot_be_left_to_run_later(void **state)
{
    (void)state;
    assert_stopped("setmetatable({}, { __gc = function() while true do end end })", "__gc");
    assert_stopped("local _ <close> = setmetatable({}, { __close = function() end })", "__close");
    assert_gives("local meta = {} setmetatable({}, meta) meta.__gc = function() while true do end end return 1", "{}",
                 "1");
}

static void a_failure_leaves_the_bundle_usable_and_is_listed(void **state)
{
    (void)state;
    fixture_load_probe("if facts.fail then error('no luck') end return 'fine'");
    assert_fails(fixture_ask("probe", "{\"fail\":true}").ptr, &fixture.err, "probe.lua:2): line 3: no luck");
    assert_str(fixture_ask("probe", "{}"), "\"fine\"");
    const json_t *failure = json_at(rules_failures(&fixture.arena), 0);
    assert_str(json_as_str(json_get(failure, "rule")), "probe");
    assert_str(json_as_str(json_get(failure, "error")), "line 3: no luck");
}

static void an_error_does_not_repeat_what_may_be_a_secret(void **state)
{
    (void)state;
    fixture_load_probe("error('cannot read ' .. facts.text)");
    assert_fails(fixture_ask("probe", "{\"text\":\"key Zq81mmT0aa93kfUU\"}").ptr, &fixture.err, "key [hidden]");
}

static void json_crosses_without_loss(void **state)
{
    (void)state;
    const char *value = "{\"a\":[],\"b\":{},\"big\":123456789012345678901234567890,\"f\":1.0,\"n\":null,"
                        "\"s\":\"\\u0000\\ud800\",\"x\":0.30000000000000004}";
    assert_gives("return facts", value, value);
    assert_gives("return json.copy(facts)", value, value);
    assert_gives("return json.decode(json.encode(facts))", value, value);
    assert_gives("return { #facts, facts[1], json.type(facts[2]), json.get(facts, 3, 'k'), json.array() }",
                 "[7,null,{\"k\":\"v\"}]", "[3,7,\"null\",\"v\",[]]");
    assert_gives("return json.find(facts, '*.k')", "[{\"k\":1},{},{\"k\":2}]", "[1,2]");
    assert_gives("return require('cjson').decode(require('cjson').encode({ k = 'v' }))", "{}", "{\"k\":\"v\"}");
}

static void handles_are_read_only_and_last_one_call(void **state)
{
    (void)state;
    assert_stopped("facts.list[1] = 2", "read-only");
    fixture_write("tree/lib/kept.lua", "return {}");
    assert_gives("local kept = require('lib.kept') kept.facts = kept.facts or facts return kept.facts.k", "{\"k\":1}",
                 "1");
    assert_fails(fixture_ask("probe", "{}").ptr, &fixture.err, "from an earlier call");
}

static void what_json_cannot_hold_is_an_error(void **state)
{
    (void)state;
    assert_stopped("return function() end", "cannot hold a function");
    assert_stopped("return 0 / 0", "not finite");
    assert_stopped("return { 1, key = 2 }", "named key");
    assert_stopped("local t = {} t.t = t return t", "holds itself");
}

static void scripts_have_pcre2(void **state)
{
    (void)state;
    assert_gives("return { re.match('a12 b3', [[[a-z](\\d+)]]), re.all('a12 b3', [[\\d+]]), { re.find('ab', 'b') } }",
                 "{}", "[\"12\",[\"12\",\"3\"],[2,2]]");
    assert_gives("return { re.replace('a1b2', [[\\d]], function(digit) return digit == '1' and '_' end) }", "{}",
                 "[\"a_b2\",2]");
    assert_gives("return (re.replace('ab', 'x*', '-'))", "{}", "\"-a-b-\"");
    assert_stopped("return re.match('a', '(')", "parenthesis");
}

static void *ask_often(void *wrong)
{
    const rules_policy_t *rule = &rules_of(fixture.bundle)->policies.items[0];
    arena_t arena = {0};
    for (int i = 0; i < 500; i++, arena_reset(&arena)) {
        const json_t *number = json_int(&arena, i);
        json_t *answer;
        err_t err;
        if (!rules_call(fixture.bundle, &rule->head, rule->decide, &number, 1, &arena, &answer, &err) ||
            json_as_int(answer, -1) != i + 1)
            ++*(int *)wrong;
    }
    arena_free(&arena);
    return NULL;
}

static void threads_share_a_bundle(void **state)
{
    (void)state;
    fixture_load_probe("return facts + 1");
    pthread_t threads[4];
    int wrong[4] = {0};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, ask_often, &wrong[i]);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong[0] + wrong[1] + wrong[2] + wrong[3], 0);
}

static void running_out_of_memory_at_any_point_is_an_error(void **state)
{
    (void)state;
    fixture_load_probe("return { re.all(facts.text, 'a'), (facts.text:gsub('a', 'b')) }");
    long nth = 1;
    for (bool fired = true; fired; nth++) {
        assert_ok(fixture_load(), &fixture.err);
        fault_arm("lua.alloc", nth);
        str_t got = fixture_ask("probe", "{\"text\":\"aa\"}");
        fired = fault_fired();
        fault_arm(NULL, 0);
        assert_true(got.ptr || fired);
        if (got.ptr)
            assert_str(got, "[[\"a\",\"a\"],\"bb\"]");
    }
    assert_true(nth > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(files_programs_and_loaders_are_out_of_reach),
        FIXTURE_TEST(require_stays_inside_the_tree),
        FIXTURE_TEST(bytecode_is_refused),
        FIXTURE_TEST(globals_and_libraries_cannot_be_changed),
        FIXTURE_TEST(a_file_cannot_change_the_module_that_another_uses),
        FIXTURE_TEST(a_file_that_never_ends_is_refused_at_load),
        FIXTURE_TEST(pcall_does_not_outlast_a_budget),
        FIXTURE_TEST(library_functions_do_not_outlast_a_budget),
        FIXTURE_TEST(code_cannot_be_left_to_run_later),
        FIXTURE_TEST(a_failure_leaves_the_bundle_usable_and_is_listed),
        FIXTURE_TEST(an_error_does_not_repeat_what_may_be_a_secret),
        FIXTURE_TEST(json_crosses_without_loss),
        FIXTURE_TEST(handles_are_read_only_and_last_one_call),
        FIXTURE_TEST(what_json_cannot_hold_is_an_error),
        FIXTURE_TEST(scripts_have_pcre2),
        FIXTURE_TEST(threads_share_a_bundle),
        FIXTURE_TEST(running_out_of_memory_at_any_point_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
