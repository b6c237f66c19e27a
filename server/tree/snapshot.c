#include "base/fs.h"
#include "base/log.h"
#include "base/map.h"
#include "base/utf8.h"
#include "tree/history.h"
#include "tree/ignored.h"
#include "tree/repository.h"
#include "tree/survey.h"

#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* Git writes its index twice for a snapshot. Once this many files have come at one time, it is told to keep them in a
 * second file, and from then on it writes only the entries that differ from that file's. */
#define SPLIT_INDEX_FILES 1000

static void add_exclusion(buf_t *out, const char *within)
{
    buf_add_char(out, '\n');
    for (; *within; within++)
        buf_printf(out, "%s%c", strchr("\\*?[ #!", *within) ? "\\" : "", *within);
}

static str_t excludes_of(arena_t *arena, const tree_t *tree, str_t personal, str_t repository)
{
    buf_t excludes = {0};
    buf_printf(&excludes, "%.*s\n%.*s", STR_FMT(personal), STR_FMT(str_skip_bom(repository)));
    for (size_t i = 0; i < tree->skip.count; i++) {
        if (tree_is_within(tree->skip.items[i].ptr, tree->root))
            add_exclusion(&excludes, tree->skip.items[i].ptr + strlen(tree->root));
    }
    buf_add_char(&excludes, '\n');
    return buf_finish(&excludes, arena);
}

static bool remove_from_index(arena_t *arena, const git_t *git, const str_list_t *names, err_t *err)
{
    buf_t input = {0};
    for (size_t i = 0; i < names->count; i++)
        buf_add(&input, (str_t){names->items[i].ptr, names->items[i].len + 1});
    return names->count == 0 || git_run(arena, git, GIT_ARGS("update-index", "--force-remove", "-z", "--stdin"),
                                        buf_finish(&input, arena), NULL, err);
}

/* A name that ends with "/" is another repository, which counts as ignored. What is not a file or a link is removed. */
static bool update(arena_t *arena, const git_t *git, const str_list_t *names, err_t *err)
{
    buf_t added = {0};
    str_list_t removed = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < names->count && names->count <= TREE_MAX_FILES; i++) {
        struct stat file;
        bool kept = lstat(fs_join(arena, git->work, names->items[i].ptr), &file) == 0 &&
                    (S_ISREG(file.st_mode) || S_ISLNK(file.st_mode));
        bytes += kept ? (uint64_t)file.st_size : 0;
        if (kept)
            buf_add(&added, (str_t){names->items[i].ptr, names->items[i].len + 1});
        else if (!str_ends(names->items[i], STR("/")))
            LIST_PUSH(arena, &removed, names->items[i]);
    }
    str_t to_add = buf_finish(&added, arena);
    if (names->count > TREE_MAX_FILES || bytes > TREE_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "%s holds more than %d files or %d GiB that no .gitignore names", git->work,
                       TREE_MAX_FILES, (int)(TREE_MAX_BYTES >> 30));
    if (!remove_from_index(arena, git, &removed, err))
        return false;
    const char *const *args =
        names->count >= SPLIT_INDEX_FILES
            ? GIT_ARGS("update-index", "--split-index", "--add", "--remove", "--replace", "-z", "--stdin")
            : GIT_ARGS("update-index", "--add", "--remove", "--replace", "-z", "--stdin");
    return to_add.len == 0 || git_run(arena, git, args, to_add, NULL, err);
}

/* `names` has the files that the user's repository tracks, and gets the others. */
static const char *first_snapshot(arena_t *arena, const git_t *git, str_list_t *names, err_t *err)
{
    bool ok = git_names(arena, git, GIT_ARGS("ls-files", "-z", "--others", "--exclude-standard"), names, err) &&
              update(arena, git, names, err);
    return ok ? git_line(arena, git, GIT_ARGS("write-tree"), err) : NULL;
}

/* `ignored` (may be NULL) gets the outermost files and folders that the snapshot leaves out. */
static const char *later_snapshot(arena_t *arena, const git_t *git, str_list_t *changed, str_list_t *ignored,
                                  err_t *err)
{
    str_list_t gone = {0}, tops = {0};
    if (!survey_tree(arena, git, changed, &gone, &tops, err))
        return NULL;
    /* A folder may have taken the name of a file that is gone, or have lost its last file. Git lists it only now. */
    if (gone.count > 0) {
        tops.count = 0;
        if (!remove_from_index(arena, git, &gone, err) || !ignored_list_tops(arena, git, &tops, err))
            return NULL;
    }
    size_t known = changed->count;
    if (!survey_new_files(arena, git, &tops, changed, err) || !update(arena, git, changed, err))
        return NULL;
    if (ignored && changed->count > known &&
        !survey_narrow_tops(arena, git, &(str_list_t){.items = changed->items + known, .count = changed->count - known},
                            &tops, err))
        return NULL;
    if (ignored)
        *ignored = tops;
    return git_line(arena, git, GIT_ARGS("write-tree"), err);
}

typedef struct {
    arena_t *arena;
    const char *root;
    json_t *files;
    map_t listed;
} listing_t;

/* Each as [name, mode, seconds, nanoseconds], with a folder before what is in it. */
static void list_file(listing_t *listing, str_t name)
{
    arena_t *arena = listing->arena;
    const char *slash = memrchr(name.ptr, '/', name.len);
    struct stat file;
    if (!utf8_valid(name) || map_get(&listing->listed, name) ||
        lstat(fs_join(arena, listing->root, arena_cstr(arena, name)), &file) != 0)
        return;
    if (slash)
        list_file(listing, str_slice(name, 0, (size_t)(slash - name.ptr)));
    json_t *entry = json_push(arena, listing->files, json_array(arena));
    map_put(&listing->listed, name, entry);
    json_push(arena, entry, json_string_ref(arena, name));
    json_push(arena, entry, json_int(arena, file.st_mode));
    json_push(arena, entry, json_int(arena, file.st_mtim.tv_sec));
    json_push(arena, entry, json_int(arena, file.st_mtim.tv_nsec));
}

static str_t without_slash(str_t name)
{
    return str_slice(name, 0, name.len - str_ends(name, STR("/")));
}

static bool is_skipped(arena_t *arena, const tree_t *tree, str_t name)
{
    const char *path = fs_join(arena, tree->root, arena_cstr(arena, name));
    for (size_t i = 0; i < tree->skip.count; i++) {
        if (tree_is_within(path, tree->skip.items[i].ptr))
            return true;
    }
    return false;
}

static bool describe(arena_t *arena, const tree_t *tree, const git_t *git, const str_list_t *names, json_t *start,
                     err_t *err)
{
    str_list_t ignored = {0}, folders = {0};
    if (!git_names(arena, git, GIT_ARGS("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"),
                   &ignored, err) ||
        !git_names(arena, git, GIT_ARGS("ls-files", "-z", "--others", "--directory", "--exclude-standard"), &folders,
                   err))
        return false;
    listing_t listing = {arena, tree->root, json_set(arena, start, "files", json_array(arena)), {0}};
    json_t *borrowed = json_set(arena, start, "ignored", json_array(arena));
    list_file(&listing, STR("."));
    if (fs_is_folder(fs_join(arena, tree->root, ".git")))
        list_file(&listing, STR(".git"));
    /* A folder of ours shows in a listing of the tree, so the copy has it too, empty. */
    for (size_t i = 0; i < tree->skip.count; i++) {
        str_t skipped = tree->skip.items[i];
        if (tree_is_within(skipped.ptr, tree->root) && fs_is_folder(skipped.ptr))
            list_file(&listing, str_slice(skipped, strlen(tree->root) + 1, skipped.len));
    }
    for (size_t i = 0; i < names->count; i++) {
        list_file(&listing, without_slash(names->items[i]));
        if (str_ends(names->items[i], STR("/")))
            LIST_PUSH(arena, &ignored, names->items[i]);
    }
    for (size_t i = 0; i < folders.count; i++)
        list_file(&listing, without_slash(folders.items[i]));
    for (size_t i = 0; i < ignored.count; i++) {
        if (utf8_valid(ignored.items[i]) && !is_skipped(arena, tree, without_slash(ignored.items[i])))
            json_push(arena, borrowed, json_string_ref(arena, without_slash(ignored.items[i])));
    }
    map_free(&listing.listed);
    return true;
}

/* By the clock that stamps files, which lags the usual one. */
static int64_t file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return tree_nanoseconds(now);
}

/* A failure here costs a later fork some exactness, which it reports, and so does not cost the snapshot. */
static json_t *keep_state(arena_t *arena, const tree_t *tree, const str_list_t *tops, tree_notes_t *notes, int64_t now)
{
    json_t *state = json_object(arena);
    const char *ignored;
    struct stat times;
    err_t err;
    if (!ignored_snapshot(arena, tree, tops, notes, &ignored, &err))
        log_warn("could not keep the working tree's ignored files", LOG_ERR(&err));
    notes->last = now;
    json_set(arena, state, "at", json_double(arena, (double)(now - now % 10000) / 1e9));
    json_set(arena, state, "ignored", ignored ? json_cstr(arena, ignored) : NULL);
    if (stat(fs_join(arena, tree->folder, TREE_TIMES), &times) == 0)
        json_set(arena, state, "times", json_int(arena, times.st_size));
    return state;
}

static void describe_surroundings(arena_t *arena, const tree_t *tree, const tree_origin_t *origin,
                                  const tree_repository_t *repository, json_t *start)
{
    json_set(arena, start, "root", json_cstr(arena, origin->seen_as));
    if (strcmp(origin->seen_as, tree->root) != 0)
        json_set(arena, start, "folder", json_cstr(arena, tree->root));
    if (origin->git_above)
        json_set(arena, start, "git_above", json_cstr(arena, origin->git_above));
    if (!repository->own || strcmp(repository->own, repository->common) == 0)
        return;
    json_t *worktree = json_set(arena, start, "worktree", json_object(arena));
    json_set(arena, worktree, "name", json_cstr(arena, strrchr(repository->own, '/') + 1));
    json_set(arena, worktree, "common",
             json_cstr(arena, origin->seen_common ? origin->seen_common : repository->common));
}

bool tree_start(arena_t *arena, const tree_t *tree, const tree_origin_t *origin, err_t *err)
{
    git_t git = git_snapshots(arena, tree->folder, tree->root), theirs = {.work = tree->root, .home = origin->home};
    tree_repository_t repository;
    str_t ignores;
    if (!fs_make_folder(fs_join(arena, tree->folder, TREE_LOCAL), err) ||
        !settings_keep_personal(arena, &theirs, tree->redactor, fs_join(arena, tree->folder, TREE_SETTINGS), &ignores,
                                err) ||
        !repository_keep(arena, &theirs, tree->redactor, fs_join(arena, tree->folder, "repository"), &repository,
                         err) ||
        !git_make_store(arena, git.store, repository.format, repository.own ? "../../repository/objects" : NULL,
                        excludes_of(arena, tree, repository.own ? ignores : STR(""), repository.excludes), err))
        return false;
    const char *digest = first_snapshot(arena, &git, &repository.tracked, err);
    json_t *start = json_object(arena);
    str_list_t tops = {0};
    if (!digest || (!origin->files_only && !ignored_list_tops(arena, &git, &tops, err)) ||
        !describe(arena, tree, &git, &repository.tracked, start, err))
        return false;
    tree_notes_t notes = {.files_only = origin->files_only,
                          .is_copy = origin->is_copy,
                          .own = repository.own,
                          .common = repository.common,
                          .earlier = origin->earlier,
                          .skip = tree->skip,
                          .sources = origin->sources,
                          .began = file_clock()};
    json_set(arena, start, "schema", json_cstr(arena, TREE_SCHEMA));
    json_set(arena, start, "tree", json_cstr(arena, digest));
    json_set(arena, start, "tree_state", notes.files_only ? NULL : keep_state(arena, tree, &tops, &notes, notes.began));
    describe_surroundings(arena, tree, origin, &repository, start);
    return notes_write(arena, tree->folder, &notes, err) &&
           fs_write(fs_join(arena, tree->folder, "start.json"), json_text(arena, start), 0, err);
}

/* With the folders that hold them, as a build may look at those too. */
static bool keep_times(arena_t *arena, const tree_t *tree, const str_list_t *names, err_t *err)
{
    listing_t listing = {arena, tree->root, json_array(arena), {0}};
    buf_t lines = {0};
    for (size_t i = 0; i < names->count; i++) {
        if (!str_ends(names->items[i], STR("/")))
            list_file(&listing, names->items[i]);
    }
    map_free(&listing.listed);
    for (size_t i = 0; i < json_count(listing.files); i++) {
        json_write(&lines, json_at(listing.files, i));
        buf_add_char(&lines, '\n');
    }
    str_t text = buf_finish(&lines, arena);
    return text.len == 0 || fs_append(fs_join(arena, tree->folder, TREE_TIMES), text, err);
}

static const char *snapshot_again(arena_t *arena, const tree_t *tree, json_t **state, err_t *err)
{
    git_t git = git_snapshots(arena, tree->folder, tree->root);
    str_list_t changed = {0}, tops = {0};
    tree_notes_t notes;
    if (!notes_read(arena, tree->folder, &notes, err) || !git_unlock_index(arena, &git, err))
        return NULL;
    const char *digest = later_snapshot(arena, &git, &changed, state && !notes.files_only ? &tops : NULL, err);
    if (!digest || notes.files_only)
        return digest;
    if (!keep_times(arena, tree, &changed, err))
        return NULL;
    if (!state)
        return digest;
    /* A command in the background may remove a file between our listing it and git's reading it. */
    err_t cause;
    bool has_git = false;
    for (int attempt = 0; attempt < 2 && !has_git; attempt++)
        has_git = history_snapshot(arena, tree, &notes, &cause);
    if (!has_git)
        log_warn("could not keep the state of the working tree's repository", LOG_ERR(&cause));
    *state = keep_state(arena, tree, &tops, &notes, file_clock());
    json_set(arena, *state, "git",
             !has_git     ? NULL
             : *notes.git ? json_cstr(arena, notes.git)
                          : json_bool(arena, false));
    return notes_write(arena, tree->folder, &notes, err) ? digest : NULL;
}

/* Under a lock, since a run may end while its last call is still being snapshotted. */
const char *tree_snapshot_with_state(arena_t *arena, const tree_t *tree, json_t **state, err_t *err)
{
    if (state)
        *state = NULL;
    int lock = open(tree->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool locked = (lock >= 0 && flock(lock, LOCK_EX) == 0) || err_errno(err, "cannot lock %s", tree->folder);
    const char *digest = locked ? snapshot_again(arena, tree, state, err) : NULL;
    if (lock >= 0)
        close(lock);
    return digest;
}

const char *tree_snapshot(arena_t *arena, const tree_t *tree, err_t *err)
{
    return tree_snapshot_with_state(arena, tree, NULL, err);
}

bool tree_apply_patch(arena_t *arena, const tree_t *tree, str_t patch, err_t *err)
{
    git_t git = git_snapshots(arena, tree->folder, tree->root);
    err_t again;
    if (!str_ends(patch, STR("\n")))
        patch = str_of(arena_printf(arena, "%.*s\n", STR_FMT(patch)));
    if (git_run(arena, &git, GIT_ARGS("apply", "--whitespace=nowarn"), str_skip_bom(patch), NULL, err))
        return true;
    /* An editor may have saved the patch of a file with LF line ends with CRLF. */
    str_t plain = arena_replace(arena, str_skip_bom(patch), STR("\r\n"), STR("\n"));
    return git_run(arena, &git, GIT_ARGS("apply", "--whitespace=nowarn"), plain, NULL, &again);
}
