#include "replay/plan.h"
#include "unit.h"

/* With every field that a plan can have, and one that a later version might add. */
static const char full[] =
    "{'at_seq':2,'created_at':10.5,'divergence':{'seq':3},'doubtful_count':1,'ended_at':11.5,'forgiven':[{'seq':1}],"
    "'forgiven_count':2,'from_tape':['a'],'from_tape_count':3,'grant':'g','harness':'h','id':'rpl-1','later':[1],"
    "'live_at':3,'live_run':'l','live_since':1,'mismatches':[{'seq':2}],'mode':'fork','model':'m','notes':['n'],"
    "'on_divergence':'live','placeholders_compared':false,'private':{'advanced':true,'anchor':4,"
    "'compared_outputs':true,'cwd':'/c','folder':'/f','head':'hd','home':'/h','in_data':false,'links':[{'digest':'d',"
    "'first':1,'opening':2,'own':3,'stage':4,'tools':'t'}],'other_checkout':true,'passed':{'1':true,'2':false},"
    "'passed_over':2,'repeated':{'k':true},'revision':7,'rules':'r','said_after':5,'said_in':'i','say':'s','seed':'e',"
    "'tree':{'seq':4},'trees_equal':false,'warm_up':[]},'rules':'today','run':'r','schema':'hangar.replay/v1',"
    "'served':[2,1],'spliced':[3],'status':'live','steps':9,'strict':true,'tolerate':'tool','tree_compared':true,"
    "'tree_left_behind':'why','untrusted':true,'untrusted_reasons':['u'],'verified_through':1}";

/* With only the fields of version 0.1.0. */
static const char released[] =
    "{'at_seq':null,'created_at':10.5,'divergence':null,'ended_at':null,'grant':'g','harness':null,'id':'rpl-1',"
    "'live_run':'l','live_since':null,'mismatches':[],'mode':'replay-strict','model':null,'on_divergence':'stop',"
    "'private':{'cwd':null,'head':'hd','home':null,'in_data':true,'rules':'r','say':null,'seed':'e'},"
    "'rules':'recorded','run':'r','schema':'hangar.replay/v1','served':[],'status':'waiting','steps':2,"
    "'tolerate':null,'untrusted':false,'untrusted_reasons':[],'verified_through':0}";

static str_t quoted(arena_t *arena, const char *text)
{
    return arena_replace(arena, str_of(text), STR("'"), STR("\""));
}

static replay_plan_t *parse(arena_t *arena, str_t text, err_t *err)
{
    const json_t *stored = json_parse(arena, text, err);
    assert_ok(stored != NULL, err);
    return replay_plan_parse(arena, stored, err);
}

static void a_plan_is_stored_as_it_was_read(void **state)
{
    (void)state;
    arena_t arena = {0};
    err_t err;
    const char *const texts[] = {full, released};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const replay_plan_t *plan = parse(&arena, quoted(&arena, texts[i]), &err);
        assert_ok(plan != NULL, &err);
        assert_str(json_text(&arena, replay_plan_stored(&arena, plan)), arena_cstr(&arena, quoted(&arena, texts[i])));
        assert_null(json_get(replay_plan_shown(&arena, plan), "private"));
    }
    arena_free(&arena);
}

static void every_field_passes_through_the_struct(void **state)
{
    (void)state;
    arena_t arena = {0};
    err_t err;
    replay_plan_t *plan = parse(&arena, quoted(&arena, full), &err);
    assert_true(plan->mode == REPLAY_FORK && plan->status == REPLAY_LIVE && plan->private.links.items[0].stage == 4);
    plan->stored = NULL;
    assert_str(json_text(&arena, replay_plan_stored(&arena, plan)),
               arena_cstr(&arena, arena_replace(&arena, quoted(&arena, full), STR("\"later\":[1],"), STR(""))));
    arena_free(&arena);
}

static void a_field_that_makes_no_sense_is_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"'mode':'fork'", "'mode':'frok'", "`mode`"},
        {"'status':'live',", "", "`status`"},
        {"[2,1]", "[2,-1]", "`served`"},
        {"'strict':true", "'strict':1", "`strict`"},
        {"'1':true", "'one':true", "`passed`"},
        {"'digest':'d',", "", "`digest`"},
        {"replay/v1", "replay/v2", "`schema`"},
        {"'tool'", "''", "`tolerate`"},
    };
    arena_t arena = {0};
    err_t err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        str_t text =
            arena_replace(&arena, quoted(&arena, full), quoted(&arena, cases[i][0]), quoted(&arena, cases[i][1]));
        assert_fails(parse(&arena, text, &err) != NULL, &err, cases[i][2]);
    }
    arena_free(&arena);
}

static json_t *difference_at(arena_t *arena, size_t seq)
{
    json_t *difference = json_object(arena);
    json_set(arena, difference, "seq", json_int(arena, (int64_t)seq));
    return difference;
}

/* One of the things that a step does to a plan. */
static void change_somehow(arena_t *arena, replay_plan_t *plan, replay_saved_t *saved, size_t n, size_t choice)
{
    replay_private_t *private = &plan->private;
    json_t **sets[] = {&private->repeated, &saved->repeated};
    switch (choice) {
    case 0:
        LIST_PUSH(arena, &plan->served, n);
        LIST_PUSH(arena, &plan->notes, str_of(arena_printf(arena, "note %zu", n)));
        plan->verified_through = n;
        break;
    case 1:
        LIST_PUSH(arena, &plan->forgiven, difference_at(arena, n));
        LIST_PUSH(arena, &private->passed, (replay_passed_t){n, n % 2});
        break;
    case 2:
        if (plan->forgiven.count > 0)
            replay_plan_drop_forgiven(arena, plan, saved, n % plan->forgiven.count);
        if (private->passed.count > 0)
            replay_plan_drop_passed(arena, plan, saved, private->passed.items[n % private->passed.count].seq);
        break;
    case 3:
        private
        ->tree_difference = n % 2 ? difference_at(arena, n) : NULL;
        private->trees = n % 2 ? REPLAY_TREES_DIFFER : REPLAY_TREES_EQUAL;
        plan->tree_compared = plan->placeholders_unknown = true;
        break;
    case 4:
        LIST_PUSH(arena, &private->links, (replay_link_t){.first = n, .digest = "d", .tools = "t"});
        plan->tree_compared = false;
        break;
    case 5:
        private
        ->links.items[n % private->links.count].stage++;
        private->said_in = n % 2 ? arena_printf(arena, "%zu", n) : NULL;
        break;
    default:
        for (size_t i = 0; i < COUNT_OF(sets); i++)
            json_set(arena, *sets[i] = *sets[i] ? *sets[i] : json_object(arena), arena_printf(arena, "%zu", n),
                     json_bool(arena, true));
    }
}

static const json_t *passed_of(arena_t *arena, const replay_plan_t *plan)
{
    return json_get(json_get(replay_plan_stored(arena, plan), "private"), "passed");
}

static void changes_give_the_same_plan_and_do_not_grow_with_it(void **state)
{
    (void)state;
    arena_t arena = {0}, scratch = {0};
    err_t err;
    str_t start = arena_replace(&arena, quoted(&arena, full), STR("\"placeholders_compared\":false,"), STR(""));
    replay_plan_t *plan = parse(&arena, start, &err), *follower = parse(&arena, start, &err);
    replay_saved_t saved = {0};
    uint32_t random = 1;
    for (size_t n = 10; n < 1500; arena_reset(&scratch)) {
        replay_plan_mark_saved(&saved, plan);
        for (size_t end = n + 1 + n % 5; n < end; n++)
            change_somehow(&arena, plan, &saved, n, ((random = random * 1103515245 + 12345) >> 16) % 7);
        plan->private.revision++;
        str_t change = json_text(&scratch, replay_plan_change(&scratch, plan, &saved));
        /* Half a line, and a line that comes twice, change nothing. */
        str_t lines[] = {str_slice(change, 0, change.len / 2), change, change};
        const json_t *passed = passed_of(&scratch, follower);
        size_t edits = follower->private.passed_edits;
        assert_ok(replay_plan_catch_up(&arena, follower, &(str_list_t){lines, 3, 3}, &err), &err);
        assert_int_equal(follower->private.passed_edits == edits, json_equal(passed, passed_of(&scratch, follower)));
        assert_true(json_equal(replay_plan_stored(&scratch, plan), replay_plan_stored(&scratch, follower)));
        assert_in_range(change.len, 1, 600);
    }
    assert_true(json_text(&arena, replay_plan_stored(&arena, plan)).len > 15000);
    replay_plan_free_saved(&saved);
    arena_free(&scratch);
    arena_free(&arena);
}

static void a_change_that_makes_no_sense_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'served':3,'private':{'revision':8}}", "`served`"},
        {"{'id':null,'private':{'revision':8}}", "`id`"},
        {"{'dropped_forgiven':[1],'private':{'revision':8}}", "`dropped_forgiven`"},
        {"{'private':{'links':[{'place':2}],'revision':8}}", "`links`"},
    };
    arena_t arena = {0};
    err_t err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        str_t line = quoted(&arena, cases[i][0]);
        replay_plan_t *plan = parse(&arena, quoted(&arena, full), &err);
        assert_fails(replay_plan_catch_up(&arena, plan, &(str_list_t){&line, 1, 1}, &err), &err, cases[i][1]);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_is_stored_as_it_was_read),
        cmocka_unit_test(every_field_passes_through_the_struct),
        cmocka_unit_test(a_field_that_makes_no_sense_is_named),
        cmocka_unit_test(changes_give_the_same_plan_and_do_not_grow_with_it),
        cmocka_unit_test(a_change_that_makes_no_sense_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
