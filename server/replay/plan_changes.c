/* Saving a plan at a cost that does not grow with it. A save adds only what changed, and the whole plan is written
 * again when the changes would outweigh it. So no more is ever rewritten than about as much as was added. */
#include "base/mem.h"
#include "replay/plan.h"

#include <stdlib.h>

/* A plan that fits one block of a disk costs as little whole, and then its file needs no other. */
#define SMALL_PLAN_BYTES 4096

void replay_plan_mark_saved(replay_saved_t *saved, const replay_plan_t *plan)
{
    size_t links = plan->private.links.count;
    saved->plan = *plan;
    saved->dropped_forgiven.count = saved->dropped_passed.count = 0;
    saved->repeated = NULL;
    if (links > 0) {
        saved->links = mem_resize(saved->links, links, sizeof *saved->links);
        memcpy(saved->links, plan->private.links.items, links * sizeof *saved->links);
    }
}

void replay_plan_free_saved(replay_saved_t *saved)
{
    free(saved->links);
}

size_t replay_plan_room(size_t room, const store_replay_t *stored)
{
    if (stored->plan.ptr)
        room = stored->plan.len > SMALL_PLAN_BYTES ? stored->plan.len : 0;
    for (size_t i = 0; i < stored->changes.count; i++)
        room -= room < stored->changes.items[i].len ? room : stored->changes.items[i].len;
    return room;
}

/* Whoever reads only the whole plan learns at once how the replay stands. */
static bool is_turning_point(const replay_plan_t *plan, const replay_plan_t *saved)
{
    return plan->status != saved->status || plan->ended_at != saved->ended_at;
}

bool replay_plan_save(db_t *db, replay_plan_t *plan, replay_saved_t *saved, err_t *err)
{
    arena_t arena = {0};
    size_t room = is_turning_point(plan, &saved->plan) ? 0 : saved->room;
    bool added = false;
    plan->private.revision++;
    str_t change = room > 0 ? json_text(&arena, replay_plan_change(&arena, plan, saved)) : STR_NONE;
    bool ok = !change.ptr || change.len > room ||
              store_replay_add_change(db, plan->id, plan->private.revision, change, &added, err);
    str_t whole = ok && !added ? json_text(&arena, replay_plan_stored(&arena, plan)) : STR_NONE;
    ok = ok && (added || store_replay_write(db, plan->id, whole, err));
    /* A failure may leave half a line, to which nothing can be added. */
    saved->room = !ok ? 0 : added ? room - change.len : replay_plan_room(0, &(store_replay_t){.plan = whole});
    replay_plan_mark_saved(saved, plan);
    arena_free(&arena);
    return ok;
}

void replay_plan_drop_forgiven(arena_t *arena, replay_plan_t *plan, replay_saved_t *saved, size_t place)
{
    if (place < saved->plan.forgiven.count) {
        LIST_PUSH(arena, &saved->dropped_forgiven, place);
        saved->plan.forgiven.count--;
    }
    REPLAY_TAKE_OUT(&plan->forgiven, place);
}

size_t replay_plan_unpass(replay_private_t *private, size_t seq)
{
    for (size_t place = private->passed.count; place-- > 0;) {
        if (private->passed.items[place].seq == seq) {
            REPLAY_TAKE_OUT(&private->passed, place);
            return place;
        }
    }
    return SIZE_MAX;
}

void replay_plan_drop_passed(arena_t *arena, replay_plan_t *plan, replay_saved_t *saved, size_t seq)
{
    if (replay_plan_unpass(&plan->private, seq) < saved->plan.private.passed.count) {
        LIST_PUSH(arena, &saved->dropped_passed, seq);
        saved->plan.private.passed.count--;
    }
}

/* A line that a crash cut short is no JSON, and what follows a lost change has nothing to build on. */
bool replay_plan_catch_up(arena_t *arena, replay_plan_t *plan, const str_list_t *changes, err_t *err)
{
    for (size_t i = 0; i < changes->count; i++) {
        const json_t *change = json_parse(arena, arena_str(arena, changes->items[i]), &(err_t){0});
        int64_t revision = json_as_int(json_get(json_get(change, "private"), "revision"), 0);
        if (revision == (int64_t)plan->private.revision + 1 && !replay_plan_apply(arena, plan, change, err))
            return err_wrap(err, "change %lld to the plan of %s cannot be read", (long long)revision, plan->id);
    }
    return true;
}
