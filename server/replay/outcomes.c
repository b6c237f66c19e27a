/* Repeating what was decided about the recording's tool calls. */
#include "replay/internal.h"

/* By its id, which is in one step's answer and no other; or else by the step's number. */
static bool is_of_this_step(const replay_t *replay, const json_t *outcome, str_t id)
{
    const json_t *ids = json_get(conversation_index(replay->tape), "tool_ids"),
                 *served = json_get(replay->plan, "served");
    str_t placeholder = json_as_str(json_get_str(ids, json_as_str(json_get(outcome, "id"))));
    const str_t *ours = placeholder.len > 0 ? map_get(&replay->values, placeholder) : NULL;
    if (placeholder.len > 0)
        return ours && str_eq(*ours, id);
    return json_count(served) > 0 && json_equal(json_at(served, json_count(served) - 1), json_get(outcome, "step"));
}

bool replay_repeat_outcome(replay_t *replay, str_t tool, str_t args_hash, str_t id, const json_t **outcome, err_t *err)
{
    const json_t *recorded = json_get(conversation_index(replay->tape), "tool_calls");
    json_t *repeated = json_get(replay->own, "repeated");
    *outcome = NULL;
    for (size_t i = 0; json_is(recorded, JSON_OBJECT) && !replay_is_live(replay) && i < recorded->count; i++) {
        json_member_t call = recorded->members[i];
        if (json_get_str(repeated, call.key) || !str_eq(json_as_str(json_get(call.value, "tool")), tool) ||
            !str_eq(json_as_str(json_get(call.value, "args_hash")), args_hash) ||
            !is_of_this_step(replay, call.value, id))
            continue;
        repeated = json_is(repeated, JSON_OBJECT)
                       ? repeated
                       : json_set(&replay->arena, replay->own, "repeated", json_object(&replay->arena));
        json_set_str(&replay->arena, repeated, call.key, json_bool(&replay->arena, true));
        if (!replay_plan_write(replay->data, replay->plan, err))
            return false;
        *outcome = call.value;
        break;
    }
    return true;
}
