#include "base/fs.h"
#include "fixture.h"
#include "rules/precompiled.h"

#define TICKET "{ name = 'ticket-id', pattern = [[\\bTCK-[0-9A-F]{8}\\b]], placeholder = 'ticket', numbered = true }"
#define RULE(name, more) "{ name = '" name "', pattern = 'x', placeholder = 'x', " more " },"
#define ACME                                                                                                           \
    "return { name = 'acme', secret = 'ACME_KEY', send_key = { header = 'X-Acme-Key' },\n"                             \
    "apis = { { name = 'acme-chat', model_field = 'model', user_item = function(text) return { text } end } },\n"      \
    "routes = { { method = 'post', path = '/v2/talk', api = 'acme-chat' }, { method = 'GET', path = '/v2/list' } },\n" \
    "error = function(status, message) return { code = status, why = message } end }"

static void assert_loads(void)
{
    assert_ok(fixture_load(), &fixture.err);
}

static str_t names_in_order(void)
{
    buf_t names = {0};
    const rules_t *rules = rules_of(fixture.bundle);
    for (size_t i = 0; i < rules->all.count; i++)
        buf_printf(&names, "%s%s", i ? " " : "", rules->all.items[i]->name);
    return buf_finish(&names, &fixture.arena);
}

static const char *digest(void)
{
    assert_loads();
    return arena_cstr(&fixture.arena, str_of(rules_of(fixture.bundle)->digest));
}

static void the_shipped_tree_loads(void **state)
{
    (void)state;
    fixture.bundle = rules_load(SOURCE_DIR "/lua", NULL, &fixture.err);
    assert_ok(fixture.bundle, &fixture.err);
    assert_true(rules_of(fixture.bundle)->providers.count >= 3);
}

static void the_build_has_compiled_every_shipped_file(void **state)
{
    (void)state;
    sources_t sources = {0};
    assert_ok(sources_read(&fixture.arena, SOURCE_DIR "/lua", false, &sources, &fixture.err), &fixture.err);
    assert_true(precompiled_attach(&sources));
}

static void with_a_site_every_pattern_is_probed(void **state)
{
    (void)state;
    fixture_write("site/normalize/ticket.lua", "return " TICKET);
    fixture.bundle = rules_load(SOURCE_DIR "/lua", fixture_path("site"), &fixture.err);
    assert_ok(fixture.bundle, &fixture.err);
    fixture_write("site/normalize/ticket.lua", "return { name = 'slow', pattern = '(a+)+$', placeholder = 'x' }");
    assert_null(rules_load(SOURCE_DIR "/lua", fixture_path("site"), &fixture.err));
    assert_non_null(strstr(fixture.err.message, "backtracks without end"));
}

static void a_changed_or_moved_file_does_not_get_the_builds_bytecode(void **state)
{
    (void)state;
    sources_t sources = {0};
    assert_ok(sources_read(&fixture.arena, SOURCE_DIR "/lua", false, &sources, &fixture.err), &fixture.err);
    sources.items[0].text = STR("return {}");
    sources.items[1].text = sources.items[2].text;
    assert_false(precompiled_attach(&sources));
    assert_null(sources.items[0].bytecode.ptr);
    assert_null(sources.items[1].bytecode.ptr);
    assert_non_null(sources.items[2].bytecode.ptr);
}

static void a_bad_declaration_is_refused_with_its_file_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {RULE("b", "numberd = true"), "unknown key `numberd`; did you mean numbered?"},
        {RULE("b", "colour = 1"), "unknown key `colour`; the keys here are name,"},
        {RULE("b", "numbered = 'yes'"), "b: `numbered` must be true or false, not a string"},
        {RULE("b", "priority = 1.5"), "b: `priority` must be a whole number"},
        {RULE("b", "secret = true"), "a rule takes either `placeholder` or `secret`"},
        {RULE("b", "fresh = true"), "b: `tool_id` and `fresh` need `numbered = true`"},
        {RULE("b", "api = 'any'"), "b: a placeholder takes no `api`"},
        {"{ name = 'b', pattern = 'x', secret = true, harness = 'any' }", "b: a secret takes no `api` or `harness`"},
        {"{ name = 'b', list = 'items', api = 'nothing' }", "b: there is no api named nothing"},
        {RULE("ticket-id", ""), "ticket-id: duplicate name, first used at "},
        {RULE("two words", ""), "`name` must be letters"},
        {"{ pattern = 'x', placeholder = 'x' }", "`name` is missing"},
        {"{ name = 'b', pattern = 'x', placeholdr = 'x' }", "unknown key `placeholdr`; did you mean placeholder?"},
        {"{ name = 'b', pattern = 'x' }", "a rule needs one of the keys"},
        {"{ name = 'b', pattern = 'x*', secret = true }", "b: `pattern` can match the empty string"},
        {"{ name = 'b', pattern = [[\\b]], secret = true }", "b: `pattern` can match the empty string"},
        {"{ name = 'b', pattern = '(?=x)', secret = true }", "b: `pattern` can match the empty string"},
        {"{ name = 'b', pattern = '(x', secret = true }", "b: `pattern`: missing closing parenthesis"},
        {"{ name = 'b', pattern = '\\bx', secret = true }", "b: `pattern` holds a backspace"},
        {"{ name = 'b', pattern = '(a+)+$', secret = true }", "b: `pattern` backtracks without end"},
        {"{ name = 'b', at = 'a', having = 'c', drop = true }",
         "b: `having` is for a rule that has a `shape` function"},
        {"{ name = 'b', at = 'a..b', drop = true }", "b: `at` must be keys joined by single dots"},
        {"{ name = 'b', list = 'items', lookback = 0 }", "b: `lookback` must be a whole number from 1 to 1024"},
        {"{ name = 'b', loosen = 'b' }", "b: a loosener needs `pattern`, `at` or both"},
        {"{ name = 'b', policy = 'p', decide = 'allow' }", "b: `decide` must be a function"},
        {"{ name = 'b', disable = true }", "b: `disable` is for a site folder"},
        {"{ name = = 'b' }", "unexpected symbol near '='"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture_write("tree/normalize/a.lua",
                      arena_printf(&fixture.arena, "return {\n" TICKET ",\n\n%s\n}", cases[i][0]));
        assert_fails(fixture_load(), &fixture.err, arena_printf(&fixture.arena, "normalize/a.lua:4: %s", cases[i][1]));
        assert_int_equal(fixture.err.kind, ERR_USAGE);
    }
}

static void a_file_that_would_do_nothing_is_refused(void **state)
{
    (void)state;
    fixture_write("tree/normalize/a.lua", "local rules = { " TICKET " }");
    assert_fails(fixture_load(), &fixture.err, "a.lua:1: this file returns nothing");
    fixture_write("tree/normalize/a.lua", "return {}");
    fixture_write("tree/normalise/a.lua", "return { " TICKET " }");
    assert_fails(fixture_load(), &fixture.err, "normalise/a.lua:1: this file would never be used");
}

static void order_is_priority_then_site_then_file_then_place(void **state)
{
    (void)state;
    fixture_write("tree/normalize/b.lua", "return {" RULE("b1", "") RULE("first", "priority = 1") "}");
    fixture_write("tree/normalize/a.lua", "return {" RULE("last", "priority = -1") RULE("a2", "") RULE("a1", "") "}");
    fixture_write("site/normalize/z.lua", "return {" RULE("site", "") "}");
    assert_loads();
    assert_str(names_in_order(), "first site a2 a1 b1 last");
}

static void a_site_replaces_and_disables_by_name(void **state)
{
    (void)state;
    fixture_write("tree/normalize/a.lua", "return {" RULE("one", "") RULE("two", "") RULE("three", "") "}");
    fixture_write("site/normalize/a.lua",
                  "return {" RULE("three", "numbered = true") "{ name = 'two', disable = true } }");
    assert_loads();
    assert_str(names_in_order(), "one three");
    assert_true(rules_of(fixture.bundle)->placeholders.items[1].numbered);
    fixture_write("site/normalize/a.lua", "return { { name = 'thre', disable = true } }");
    assert_fails(fixture_load(), &fixture.err, "there is no rule named thre; did you mean three?");
    fixture_write("site/normalize/a.lua", "return { { name = 'one', pattern = 'x', secret = true } }");
    assert_fails(fixture_load(), &fixture.err, "this secret would replace the placeholder");
}

static void the_digest_follows_the_rules_and_not_the_editor(void **state)
{
    (void)state;
    fixture_write("tree/normalize/a.lua", "return {\n" TICKET "\n}\n");
    const char *plain = digest();
    fixture_write("tree/normalize/a.lua", "\xEF\xBB\xBFreturn {\r\n" TICKET "\r\n}\r\n");
    fixture_write("tree/normalize/.#a.lua", "an editor's lock");
    fixture_write("tree/normalize/a.lua~", "an editor's backup");
    fixture_write("tree/normalize/a_spec.lua", "describe()");
    assert_string_equal(digest(), plain);
    fixture_write("site/normalize/a.lua", "return {" RULE("more", "") "}");
    assert_string_not_equal(digest(), plain);
    fixture_write("site/normalize/a.lua", "return {}\n-- caf\xE9");
    assert_fails(fixture_load(), &fixture.err, "a.lua:2: this is not UTF-8");
}

static void a_saved_bundle_outlives_its_files(void **state)
{
    (void)state;
    err_t *err = &fixture.err;
    const char *folder = fixture_path("bundles");
    fixture_write("site/normalize/a.lua", "return {" TICKET "}");
    fixture_load_probe("return 'old'");
    str_t saved = str_of(digest());
    assert_ok(rules_save(fixture.bundle, folder, err), err);
    fixture_load_probe("return 'new'");

    rules_release(fixture.bundle);
    assert_ok(fixture.bundle = rules_load_saved(folder, saved, err), err);
    assert_str(fixture_ask("probe", "{}"), "\"old\"");
    assert_str(names_in_order(), "ticket-id probe");

    str_list_t digests = {0};
    assert_ok(rules_list_saved(&fixture.arena, folder, &digests, err), err);
    assert_int_equal(digests.count, 1);
    assert_ok(rules_remove_saved(folder, digests.items[0], err), err);
    assert_null(rules_load_saved(folder, saved, err));
    assert_int_equal(err->kind, ERR_NOT_FOUND);
    assert_fails(rules_load_saved(folder, STR("sha256:../tree"), err), err, "64 digits");
}

static void a_changed_bundle_is_not_loaded(void **state)
{
    (void)state;
    fixture_load_probe("return 'old'");
    str_t saved = str_of(digest()), packed = rules_pack(&fixture.arena, fixture.bundle);
    strstr(packed.ptr, "'old'")[1] = 'a';
    assert_fails(rules_load_packed(packed, saved, &fixture.err), &fixture.err, "its files were changed");
    assert_fails(
        rules_load_packed(STR("{\"format\":\"tapegate.rules/v1\",\"tree\":{\"lib/a.lua\":1}}"), saved, &fixture.err),
        &fixture.err, "its files were changed");
}

static void a_provider_becomes_tables(void **state)
{
    (void)state;
    fixture_write("tree/providers/acme.lua", ACME);
    assert_loads();
    const rules_provider_t *acme = rules_find_provider(fixture.bundle, STR("acme"));
    assert_string_equal(acme->accept_key.items[0].header, "x-acme-key");
    assert_string_equal(rules_find_route(acme, STR("POST"), STR("/v2/talk"))->api->head.name, "acme-chat");
    assert_null(rules_find_route(acme, STR("GET"), STR("/v2/list"))->api);
    assert_null(rules_find_route(acme, STR("GET"), STR("/v2/talk")));
    assert_null(rules_find_route(acme, STR("POST"), STR("/v2/talk\n")));
    assert_null(rules_find_route(acme, STR("POST"), STR("/x/v2/talk")));
    buf_t body = {0};
    rules_write_error(&body, acme, 403, STR("a \"b\""));
    assert_str(buf_finish(&body, &fixture.arena), "{\"code\":403,\"why\":\"a \\\"b\\\"\"}");
}

static void a_provider_may_be_like_another_or_extended(void **state)
{
    (void)state;
    fixture_write("tree/providers/acme.lua", ACME);
    fixture_write("site/providers/more.lua",
                  "return { { name = 'twin', like = 'acme', apis = { name = 'twin-chat', like = 'acme-chat' } },\n"
                  "{ extend = 'acme', routes = { method = 'GET', path = '/v2/more' } } }");
    assert_loads();
    const rules_provider_t *twin = rules_find_provider(fixture.bundle, STR("twin"));
    assert_null(twin->secret);
    assert_non_null(rules_find_route(twin, STR("POST"), STR("/v2/talk")));
    assert_non_null(rules_find_route(rules_find_provider(fixture.bundle, STR("acme")), STR("GET"), STR("/v2/more")));

    const rules_api_t *api = rules_find_api(fixture.bundle, STR("twin-chat"));
    const json_t *text = json_cstr(&fixture.arena, "hi");
    json_t *item;
    assert_ok(rules_call(fixture.bundle, &api->head, api->user_item, &text, 1, &fixture.arena, &item, &fixture.err),
              &fixture.err);
    assert_str(json_text(&fixture.arena, item), "[\"hi\"]");

    fixture_write("site/providers/more.lua", "return { { name = 'a', like = 'b' }, { name = 'b', like = 'a' } }");
    assert_fails(fixture_load(), &fixture.err, "circle");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_shipped_tree_loads),
        FIXTURE_TEST(the_build_has_compiled_every_shipped_file),
        FIXTURE_TEST(with_a_site_every_pattern_is_probed),
        FIXTURE_TEST(a_changed_or_moved_file_does_not_get_the_builds_bytecode),
        FIXTURE_TEST(a_bad_declaration_is_refused_with_its_file_and_line),
        FIXTURE_TEST(a_file_that_would_do_nothing_is_refused),
        FIXTURE_TEST(order_is_priority_then_site_then_file_then_place),
        FIXTURE_TEST(a_site_replaces_and_disables_by_name),
        FIXTURE_TEST(the_digest_follows_the_rules_and_not_the_editor),
        FIXTURE_TEST(a_saved_bundle_outlives_its_files),
        FIXTURE_TEST(a_changed_bundle_is_not_loaded),
        FIXTURE_TEST(a_provider_becomes_tables),
        FIXTURE_TEST(a_provider_may_be_like_another_or_extended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
