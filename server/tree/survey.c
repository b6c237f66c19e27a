#include "tree/survey.h"

#include "base/fs.h"
#include "base/map.h"
#include "base/thread.h"
#include "tree/ignored.h"

#define MAX_NAMED 64 /* git tries each named path on each file that it meets, so with more a whole walk is quicker */

/* What `git ls-files --others` lists with that option, within `tops`. */
static bool list_within(arena_t *arena, const git_t *git, const char *option, const str_list_t *tops, str_list_t *names,
                        err_t *err)
{
    const char *args[MAX_NAMED + 6] = {"ls-files", "-z", "--others", option, "--"};
    for (size_t i = 0; i < tops->count && tops->count <= MAX_NAMED; i++)
        args[5 + i] = arena_printf(arena, ":(literal)%s", tops->items[i].ptr);
    return tops->count == 0 || git_names(arena, git, args, names, err);
}

/* Unlike `ls-files --modified`, this uses several threads. It also names a file that was only touched, so the index
 * learns its new time, and the file is not read again at every snapshot. */
static bool compare_files(arena_t *arena, const git_t *git, str_list_t *changed, str_list_t *gone, err_t *err)
{
    str_list_t pairs = {0};
    if (!git_names(arena, git, GIT_ARGS("diff-files", "-z", "--name-status"), &pairs, err))
        return false;
    for (size_t i = 0; i + 1 < pairs.count; i += 2) {
        str_t status = pairs.items[i], name = pairs.items[i + 1];
        if (str_is(status, "D") || (str_is(status, "T") && tree_is_real_folder(fs_join(arena, git->work, name.ptr))))
            LIST_PUSH(arena, gone, name);
        else
            LIST_PUSH(arena, changed, name);
    }
    return true;
}

typedef struct {
    arena_t arena;
    const git_t *git;
    str_list_t tops;
    bool ok;
    err_t err;
} walk_t;

static void *walk_folders(void *context)
{
    walk_t *walk = context;
    walk->ok = ignored_list_tops(&walk->arena, walk->git, &walk->tops, &walk->err);
    return NULL;
}

/* Git walks the folders on one thread, so that is done while it looks at the files. */
bool survey_tree(arena_t *arena, const git_t *git, str_list_t *changed, str_list_t *gone, str_list_t *tops, err_t *err)
{
    walk_t walk = {.git = git};
    pthread_t thread;
    bool has_thread = thread_try_start("survey", walk_folders, &walk, &thread);
    bool ok = compare_files(arena, git, changed, gone, err);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        walk_folders(&walk);
    for (size_t i = 0; i < walk.tops.count; i++)
        LIST_PUSH(arena, tops, arena_str(arena, walk.tops.items[i]));
    if (ok && !walk.ok)
        *err = walk.err;
    arena_free(&walk.arena);
    return ok && walk.ok;
}

static bool is_in_other_repository(arena_t *arena, const char *root, str_t name)
{
    for (const char *slash; (slash = memrchr(name.ptr, '/', name.len));) {
        name.len = (size_t)(slash - name.ptr);
        if (lstat(arena_printf(arena, "%s/%.*s/.git", root, STR_FMT(name)), &(struct stat){0}) == 0)
            return true;
    }
    return false;
}

/* The index has nothing within `tops`, so git is spared reading it. It still needs the index for a whole walk, and to
 * enter a folder of ours that has become a repository. */
bool survey_new_files(arena_t *arena, const git_t *git, const str_list_t *tops, str_list_t *names, err_t *err)
{
    git_t unindexed = *git;
    unindexed.index = fs_join(arena, git->store, "no-index");
    bool needs_index = tops->count > MAX_NAMED;
    for (size_t i = 0; !needs_index && i < tops->count; i++)
        needs_index = is_in_other_repository(arena, git->work, tops->items[i]);
    return list_within(arena, needs_index ? git : &unindexed, "--exclude-standard", tops, names, err);
}

/* Takes `names` out of `tops`, if each of them is one. */
static bool drop_new_files(arena_t *arena, const str_list_t *names, str_list_t *tops)
{
    map_t added = {0};
    str_list_t left = {0};
    for (size_t i = 0; i < names->count; i++)
        map_put(&added, names->items[i], &names->items[i]);
    for (size_t i = 0; i < tops->count; i++) {
        if (!map_get(&added, tops->items[i]))
            LIST_PUSH(arena, &left, tops->items[i]);
    }
    map_free(&added);
    bool are_all_tops = tops->count - left.count == names->count;
    if (are_all_tops)
        *tops = left;
    return are_all_tops;
}

bool survey_narrow_tops(arena_t *arena, const git_t *git, const str_list_t *names, str_list_t *tops, err_t *err)
{
    str_list_t files = {0};
    for (size_t i = 0; i < names->count; i++) {
        if (!str_ends(names->items[i], STR("/")))
            LIST_PUSH(arena, &files, names->items[i]);
    }
    /* Only a new folder needs git, since it may also hold what is ignored. */
    if (drop_new_files(arena, &files, tops))
        return true;
    str_list_t before = *tops;
    *tops = (str_list_t){0};
    bool ok = list_within(arena, git, "--directory", &before, tops, err);
    ignored_drop_slashes(arena, tops);
    return ok;
}
