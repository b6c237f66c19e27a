/* Repeating what was decided about the recording's tool calls and requests. */
#include "replay/internal.h"

/* By its id, which is in one step's answer and no other; or else by the step's number. */
static bool is_of_this_step(const replay_t *replay, const json_t *outcome, str_t id)
{
    const json_t *ids = json_get(conversation_index(replay->tape), "tool_ids");
    const replay_seqs_t *served = &replay->plan.served;
    str_t placeholder = json_as_str(json_get_str(ids, json_as_str(json_get(outcome, "id"))));
    const str_t *ours = placeholder.len > 0 ? map_get(&replay->values, placeholder) : NULL;
    if (placeholder.len > 0)
        return ours && str_eq(*ours, id);
    return served->count > 0 && (int64_t)served->items[served->count - 1] == json_as_int(json_get(outcome, "step"), 0);
}

typedef struct {
    replay_t *replay;
    str_t tool, args_hash, id;
    const json_t *outcome;
} asking_t;

static void note_repeated(replay_t *replay, str_t key)
{
    json_t **sets[] = {&replay->plan.private.repeated, &replay->saved.repeated};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        *sets[i] = *sets[i] ? *sets[i] : json_object(&replay->arena);
        json_set_str(&replay->arena, *sets[i], key, json_bool(&replay->arena, true));
    }
}

static bool take_outcome(void *context, err_t *err)
{
    asking_t *asking = context;
    replay_t *replay = asking->replay;
    const json_t *recorded = json_get(conversation_index(replay->tape), "tool_calls");
    replay_private_t *private = &replay->plan.private;
    for (size_t i = 0; json_is(recorded, JSON_OBJECT) && !replay_is_live(replay) && i < recorded->count; i++) {
        json_member_t call = recorded->members[i];
        /* That a call once ran unasked is no approval of it. What the gate on answers decided is in the answer. */
        if (json_get_str(private->repeated, call.key) || json_get(call.value, "gate") ||
            str_is(json_as_str(json_get(call.value, "source")), "unasked") ||
            !str_eq(json_as_str(json_get(call.value, "tool")), asking->tool) ||
            !str_eq(json_as_str(json_get(call.value, "args_hash")), asking->args_hash) ||
            !is_of_this_step(replay, call.value, asking->id))
            continue;
        note_repeated(replay, call.key);
        if (!replay_save(replay, err))
            return false;
        asking->outcome = call.value;
        break;
    }
    return true;
}

bool replay_repeat_outcome(replay_t *replay, const replay_today_t *today, str_t tool, str_t args_hash, str_t id,
                           const json_t **outcome, err_t *err)
{
    asking_t asking = {replay, tool, args_hash, id, NULL};
    bool ok = replay_hold(replay, today, take_outcome, &asking, err);
    *outcome = ok ? asking.outcome : NULL;
    return ok;
}

/* The tape keeps nothing of a refused request, so it is known only by its place. */
const json_t *outcomes_take_refusal(replay_t *replay, arena_t *arena)
{
    const json_t *recorded = json_get(conversation_index(replay->tape), "refusals");
    for (size_t i = 0; json_is(recorded, JSON_OBJECT) && i < recorded->count; i++) {
        json_member_t refusal = recorded->members[i];
        str_t key = str_of(arena_printf(arena, "refusal %zu", i));
        if (json_get_str(replay->plan.private.repeated, key) ||
            !json_is(json_get(refusal.value, "reason"), JSON_STRING) ||
            json_as_int(json_get(refusal.value, "step"), 0) > (int64_t)replay->plan.served.count)
            continue;
        note_repeated(replay, key);
        return json_copy(arena, refusal.value);
    }
    return NULL;
}
