#include "fixture.h"

#include <stdlib.h>

#include "base/fault.h"
#include "base/fs.h"

fixture_t fixture;

int fixture_setup(void **state)
{
    (void)state;
    fixture = (fixture_t){0};
    fixture.root = mkdtemp(arena_printf(&fixture.arena, "/tmp/tapegate-rules-XXXXXX"));
    return !fixture.root;
}

int fixture_teardown(void **state)
{
    (void)state;
    fault_arm(NULL, 0);
    rules_release(fixture.bundle);
    bool removed = fs_remove(fixture.root, &fixture.err);
    arena_free(&fixture.arena);
    return !removed;
}

const char *fixture_path(const char *name)
{
    return fs_join(&fixture.arena, fixture.root, name);
}

void fixture_write(const char *name, const char *text)
{
    const char *path = fixture_path(name);
    assert_ok(fs_make_folder(fs_parent(&fixture.arena, path), &fixture.err), &fixture.err);
    assert_ok(fs_write(path, str_of(text), 0, &fixture.err), &fixture.err);
}

bool fixture_load(void)
{
    const char *site = fixture_path("site");
    rules_release(fixture.bundle);
    fixture.bundle = rules_load(fixture_path("tree"), fs_exists(site) ? site : NULL, &fixture.err);
    return fixture.bundle;
}

void fixture_load_probe(const char *body)
{
    fixture_write(
        "tree/policies/probe.lua",
        arena_printf(&fixture.arena,
                     "local json, re = require('tapegate').json, require('tapegate').re\n"
                     "return { { name = 'probe', policy = 'side_effect', decide = function(facts)\n%s\nend } }",
                     body));
    assert_ok(fixture_load(), &fixture.err);
}

str_t fixture_ask(const char *policy, const char *facts)
{
    const json_t *argument = json_parse(&fixture.arena, str_of(facts), &fixture.err);
    assert_ok(argument, &fixture.err);
    const rules_t *rules = rules_of(fixture.bundle);
    for (size_t i = 0; i < rules->policies.count; i++) {
        const rules_policy_t *rule = &rules->policies.items[i];
        json_t *answer;
        if (strcmp(rule->head.name, policy) != 0)
            continue;
        if (!rules_call(fixture.bundle, &rule->head, rule->decide, &argument, 1, &fixture.arena, &answer, &fixture.err))
            return STR_NONE;
        return answer ? json_text(&fixture.arena, answer) : STR("nil");
    }
    fail_msg("there is no policy %s", policy);
    return STR_NONE;
}
