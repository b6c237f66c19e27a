/* Calls that have ended and cannot be appended yet, because the database is away or another node must go first.
 *
 * Each is a file, <data>/spool/<node>/<run>/<ended>-<started>-<call>, with times in microseconds. What the file holds
 * is the recorder's affair (recorder/spool_file.c). Only the run's worker touches the run's folder. Once that folder
 * exists, the run's later calls join it, and the files are appended in the order of their names.
 *
 * A spooled call stays in open_calls, so that no node finishes its run without it. Its file is removed only after it is
 * on the tape, and the recorder notices one that comes twice. The next process on the data folder inherits the spool of
 * a dead one, and announces its calls again. */
#include "base/clock.h"
#include "base/fs.h"
#include "fleet/internal.h"
#include "store/nodes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TURN_MS 200 /* after which the run's other jobs, and other runs, have their turn */

/* Work on one run's folder. */
typedef struct {
    fleet_t *fleet;
    const char *run;
    const char *dead_node; /* whose folder is inherited */
} spool_task_t;

static const char *folder_of(const node_t *node, arena_t *arena, const char *owner, const char *run)
{
    return arena_printf(arena, "%s/spool/%s/%s", node->data, owner, run);
}

/* False unless the name is a call's. */
static bool parse_name(const char *name, const char *run, open_call_t *call)
{
    char *rest;
    *call = (open_call_t){.run = run, .ended_at = (double)strtoll(name, &rest, 10) / 1e6};
    call->started_at = *rest == '-' ? (double)strtoll(rest + 1, &rest, 10) / 1e6 : 0;
    return *rest == '-' && call->started_at > 0 && call_id_parse(str_of(rest + 1), &call->id);
}

static int64_t size_of(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

/* The drainer sleeps while the spool is empty. */
static void count_spooled(const fleet_t *fleet, int64_t bytes)
{
    node_count(fleet->node, COUNTER_SPOOLED_BYTES, bytes);
    member_hasten(member_of(fleet), &member_of(fleet)->drainer, DRAIN_MS);
}

bool spool_has_calls(const fleet_t *fleet, const char *run)
{
    arena_t arena = {0};
    const node_t *node = fleet->node;
    bool found = node->counters[COUNTER_SPOOLED_BYTES] > 0 && fs_exists(folder_of(node, &arena, node->id, run));
    arena_free(&arena);
    return found;
}

bool spool_add(fleet_t *fleet, const open_call_t *call, str_t packed, err_t *err)
{
    node_t *node = fleet->node;
    if (node->counters[COUNTER_SPOOLED_BYTES] + (int64_t)packed.len > config_int(node->config, "database.spool"))
        return err_set(err, ERR_LIMIT, "the spool is full (see database.spool)");
    arena_t arena = {0};
    const char *folder = folder_of(node, &arena, node->id, call->run),
               *path = arena_printf(&arena, "%s/%017.0f-%.0f-%s", folder, call->ended_at * 1e6, call->started_at * 1e6,
                                    call_id_text(call->id).text);
    bool ok = fs_make_folder(folder, err) && fs_write(path, packed, 0, err);
    if (ok) {
        count_spooled(fleet, (int64_t)packed.len);
        node_count(node, COUNTER_CALLS_SPOOLED, 1);
    } else {
        rmdir(folder);
    }
    arena_free(&arena);
    return ok;
}

static bool drain_run(struct open_run *run, void *context, err_t *err)
{
    const spool_task_t *task = context;
    fleet_t *fleet = task->fleet;
    arena_t arena = {0};
    const char *folder = folder_of(fleet->node, &arena, fleet->node->id, task->run);
    int64_t deadline = clock_monotonic_ms() + TURN_MS;
    str_list_t names = {0};
    bool ok = fs_list(&arena, folder, &names, err);
    for (size_t i = 0; ok && i < names.count && clock_monotonic_ms() < deadline; i++) {
        const char *path = fs_join(&arena, folder, names.items[i].ptr);
        open_call_t call;
        bool is_call = parse_name(names.items[i].ptr, task->run, &call);
        int64_t bytes = is_call ? size_of(path) : 0;
        if (is_call && !(member_call_is_next(fleet, &call) && fleet->recorder.append_spooled(run, call.id, path)))
            break;
        ok = fs_remove(path, err);
        node_count(fleet->node, COUNTER_SPOOLED_BYTES, ok ? -bytes : 0);
    }
    rmdir(folder);
    arena_free(&arena);
    return ok;
}

static void drain_in_turn(void *context, const char *run)
{
    fleet_t *fleet = context;
    err_t err;
    if (fleet->is_in_sync(fleet) &&
        !fleet->recorder.with_run(fleet->recorder.self, run, drain_run, &(spool_task_t){fleet, run, NULL}, &err) &&
        err.kind != ERR_NOT_FOUND)
        node_note_recording(fleet->node, &err);
}

void spool_drain(void *member)
{
    const fleet_t *fleet = member;
    arena_t arena = {0};
    str_list_t runs = {0};
    if (fleet->node->counters[COUNTER_SPOOLED_BYTES] > 0 && fleet->is_in_sync(fleet))
        fs_list(&arena, folder_of(fleet->node, &arena, fleet->node->id, ""), &runs, &(err_t){0});
    for (size_t i = 0; i < runs.count; i++)
        chores_add(member_of(fleet)->drains, drain_in_turn, runs.items[i].ptr);
    if (fleet->node->counters[COUNTER_SPOOLED_BYTES] > 0)
        member_hasten(member, &member_of(fleet)->drainer, DRAIN_MS);
    arena_free(&arena);
}

void spool_close(const fleet_t *fleet)
{
    arena_t arena = {0};
    rmdir(folder_of(fleet->node, &arena, fleet->node->id, ""));
    arena_free(&arena);
}

bool spool_list(const node_t *node, arena_t *arena, const char *dead_node, const char **folder, str_list_t *runs,
                err_t *err)
{
    *folder = folder_of(node, arena, dead_node, "");
    return !fs_exists(*folder) || fs_list(arena, *folder, runs, err);
}

static bool inherit_run(struct open_run *run, void *context, err_t *err)
{
    (void)run;
    const spool_task_t *task = context;
    node_t *node = task->fleet->node;
    arena_t arena = {0};
    const char *from = folder_of(node, &arena, task->dead_node, task->run),
               *to = folder_of(node, &arena, node->id, task->run);
    str_list_t names = {0};
    bool ok = fs_list(&arena, from, &names, err) && fs_make_folder(to, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *path = fs_join(&arena, to, names.items[i].ptr);
        open_call_t call;
        if (!parse_name(names.items[i].ptr, task->run, &call))
            continue;
        ok = rename(fs_join(&arena, from, names.items[i].ptr), path) == 0 ||
             err_errno(err, "cannot move a call to %s", to);
        if (ok)
            open_calls_put(member_of(task->fleet)->open_calls, &call);
        count_spooled(task->fleet, size_of(path));
    }
    rmdir(to);
    arena_free(&arena);
    return ok;
}

bool spool_inherit(fleet_t *fleet, const char *dead_node, err_t *err)
{
    arena_t arena = {0};
    const char *folder;
    str_list_t runs = {0};
    bool ok = spool_list(fleet->node, &arena, dead_node, &folder, &runs, err);
    for (size_t i = 0; ok && i < runs.count; i++) {
        spool_task_t task = {fleet, runs.items[i].ptr, dead_node};
        ok = fleet->recorder.with_run(fleet->recorder.self, task.run, inherit_run, &task, err);
    }
    ok = ok && fs_remove(folder, err) && open_calls_wait(member_of(fleet)->open_calls, err) &&
         store_node_vouch(fleet->node->db, dead_node, err);
    arena_free(&arena);
    return ok;
}
