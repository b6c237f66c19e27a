/* The plan's list of what was forgiven. The counts go on past the list's limit. */
#include "replay/judge.h"

#define MAX_FORGIVEN 1000

static bool is_doubtful(const json_t *difference)
{
    return json_is(json_get(difference, "doubtful"), JSON_TRUE);
}

/* Noise must not crowd a doubtful difference out of a full list. */
static void drop_last_noise(replay_t *replay)
{
    const replay_differences_t *all = &replay->plan.forgiven;
    size_t at = all->count;
    while (at > 0 && is_doubtful(all->items[at - 1]))
        at--;
    if (at > 0)
        replay_plan_drop_forgiven(&replay->arena, &replay->plan, &replay->saved, at - 1);
}

void forgiven_add(replay_t *replay, size_t seq, const json_t *difference)
{
    arena_t *arena = &replay->arena;
    replay_differences_t *all = &replay->plan.forgiven;
    replay->plan.forgiven_count++;
    replay->plan.doubtful_count += is_doubtful(difference);
    if (all->count >= MAX_FORGIVEN && is_doubtful(difference))
        drop_last_noise(replay);
    if (all->count >= MAX_FORGIVEN)
        return;
    json_t *listed = json_copy(arena, difference);
    json_set(arena, listed, "seq", json_int(arena, (int64_t)seq));
    LIST_PUSH(arena, all, listed);
}

static str_t identity_of(arena_t *arena, const json_t *difference)
{
    static const char *const keys[] = {"rule", "want", "got", "doubtful"};
    json_t *identity = json_array(arena);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_push(arena, identity, json_get(difference, keys[i]) ? json_get(difference, keys[i]) : json_null(arena));
    return json_text(arena, identity);
}

/* What is no tool's output, such as the date in a prompt, comes again with every request, and is listed once. */
static bool is_repeated(attempt_t *attempt, const json_t *difference)
{
    replay_t *replay = attempt->replay;
    const replay_differences_t *all = &replay->plan.forgiven;
    /* After a restart, and on another node, the plan knows more than this process does. */
    size_t unknown = replay->plan.forgiven_count - replay->forgiven_known;
    for (size_t i = unknown < all->count ? all->count - unknown : 0; i < all->count; i++) {
        if (!json_get(all->items[i], "tool"))
            remember(replay, &replay->forgiven_once, identity_of(attempt->arena, all->items[i]), STR(""));
    }
    replay->forgiven_known = replay->plan.forgiven_count;
    if (json_get(difference, "tool"))
        return false;
    str_t identity = identity_of(attempt->arena, difference);
    bool repeated = map_get(&replay->forgiven_once, identity) != NULL;
    remember(replay, &replay->forgiven_once, identity, STR(""));
    return repeated;
}

static void add_all(attempt_t *attempt, size_t seq, const json_t *differences)
{
    replay_t *replay = attempt->replay;
    for (size_t i = 0; i < json_count(differences); i++) {
        const json_t *difference = json_at(differences, i);
        /* A strict replay has forgiven none of these: it got here by tolerating them. */
        if ((replay->plan.strict && is_doubtful(difference)) || is_repeated(attempt, difference))
            continue;
        forgiven_add(replay, seq, difference);
        replay->forgiven_known++;
    }
}

static void count_results(replay_t *replay, const verdict_t *verdict, bool *has_chosen)
{
    for (size_t i = 0; i < verdict->results.count; i++) {
        const result_verdict_t *result = &verdict->results.items[i];
        *has_chosen |= result->chosen;
        if (result->chosen)
            replay->plan.from_tape_count++;
        else if (!result->from_tape)
            replay->plan.private.compared_outputs = true;
    }
}

bool forgiven_note_step(attempt_t *attempt, const side_t *want, bool *has_chosen)
{
    const tape_step_t *step = &want->step->step;
    *has_chosen = false;
    add_all(attempt, step->seq, judge_dropped(attempt, want));
    for (size_t i = 0; i < want->fields.count + want->items.count; i++) {
        bool is_item = i >= want->fields.count;
        size_t index = is_item ? i - want->fields.count : i;
        if (is_item && want->items.items[index].index < step->first_new)
            continue;
        verdict_t *verdict = judge_pieces(attempt, want, index, is_item);
        if (!verdict)
            return false;
        count_results(attempt->replay, verdict, has_chosen);
        attempt->replay->plan.placeholders_unknown |= verdict->hid_unknown;
        if (!verdict->is_listed)
            add_all(attempt, step->seq, verdict->differences);
        verdict->is_listed = true;
    }
    return true;
}
