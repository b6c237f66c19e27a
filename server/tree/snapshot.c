#include "base/fs.h"
#include "base/map.h"
#include "base/utf8.h"
#include "tree/copy.h"
#include "tree/git.h"
#include "tree/repository.h"
#include "tree/tree.h"

#include <sys/stat.h>

#define MAX_COMPARED_BYTES ((size_t)1 << 20)

static void add_exclusion(buf_t *out, const char *within)
{
    buf_add_char(out, '\n');
    for (; *within; within++)
        buf_printf(out, "%s%c", strchr("\\*?[ #!", *within) ? "\\" : "", *within);
}

static str_t excludes_of(arena_t *arena, const tree_t *tree, str_t repository_excludes)
{
    buf_t excludes = {0};
    buf_add(&excludes, repository_excludes);
    for (size_t i = 0; i < tree->skip.count; i++) {
        if (tree_is_within(tree->skip.items[i].ptr, tree->root))
            add_exclusion(&excludes, tree->skip.items[i].ptr + strlen(tree->root));
    }
    buf_add_char(&excludes, '\n');
    return buf_finish(&excludes, arena);
}

/* A name that ends with "/" is another repository, which counts as ignored. What is not a file or a link is removed. */
static bool update(arena_t *arena, const git_t *git, const str_list_t *names, err_t *err)
{
    buf_t added = {0}, removed = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < names->count && names->count <= TREE_MAX_FILES; i++) {
        struct stat file;
        bool kept = lstat(fs_join(arena, git->work, names->items[i].ptr), &file) == 0 &&
                    (S_ISREG(file.st_mode) || S_ISLNK(file.st_mode));
        bytes += kept ? (uint64_t)file.st_size : 0;
        if (!str_ends(names->items[i], STR("/")))
            buf_add(kept ? &added : &removed, (str_t){names->items[i].ptr, names->items[i].len + 1});
    }
    str_t to_add = buf_finish(&added, arena), to_remove = buf_finish(&removed, arena);
    if (names->count > TREE_MAX_FILES || bytes > TREE_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "%s holds more than %d files or %d GiB that no .gitignore names", git->work,
                       TREE_MAX_FILES, (int)(TREE_MAX_BYTES >> 30));
    return (to_remove.len == 0 ||
            git_run(arena, git, GIT_ARGS("update-index", "--force-remove", "-z", "--stdin"), to_remove, NULL, err)) &&
           (to_add.len == 0 ||
            git_run(arena, git, GIT_ARGS("update-index", "--add", "--remove", "--replace", "-z", "--stdin"), to_add,
                    NULL, err));
}

static const char *snapshot(arena_t *arena, const git_t *git, str_list_t *names, err_t *err)
{
    bool ok =
        git_names(arena, git, GIT_ARGS("ls-files", "-z", "--others", "--modified", "--exclude-standard"), names, err) &&
        update(arena, git, names, err);
    return ok ? git_line(arena, git, GIT_ARGS("write-tree"), err) : NULL;
}

const char *tree_snapshot(arena_t *arena, const tree_t *tree, err_t *err)
{
    git_t git = git_snapshots(arena, tree->folder, tree->root);
    return snapshot(arena, &git, &(str_list_t){0}, err);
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

bool tree_start(arena_t *arena, const tree_t *tree, const char *seen_as, err_t *err)
{
    git_t git = git_snapshots(arena, tree->folder, tree->root);
    tree_repository_t repository;
    if (!fs_make_folder(tree->folder, err) ||
        !tree_keep_repository(arena, tree->root, fs_join(arena, tree->folder, "repository"), &repository, err) ||
        !git_make_store(arena, git.store, repository.format, repository.found ? "../../repository/objects" : NULL,
                        excludes_of(arena, tree, repository.excludes), err))
        return false;
    const char *digest = snapshot(arena, &git, &repository.tracked, err);
    json_t *start = json_object(arena);
    json_set(arena, start, "schema", json_cstr(arena, TREE_SCHEMA));
    json_set(arena, start, "root", json_cstr(arena, seen_as));
    json_set(arena, start, "tree", json_cstr(arena, digest));
    return digest && describe(arena, tree, &git, &repository.tracked, start, err) &&
           fs_write(fs_join(arena, tree->folder, "start.json"), json_text(arena, start), 0, err);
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

/* Rows of "MODE TYPE OBJECT\tNAME", by name. */
static bool list_snapshot(arena_t *arena, const git_t *git, const char *digest, str_list_t *rows, err_t *err)
{
    return git_names(arena, git, GIT_ARGS("ls-tree", "-r", "-z", "--end-of-options", digest), rows, err);
}

static str_t name_in(const str_list_t *rows, size_t index)
{
    str_t row = rows->items[index];
    return str_slice(row, str_find(row, STR("\t")) + 1, row.len);
}

static str_t text_in(arena_t *arena, const git_t *git, const char *digest, const char *file)
{
    str_t text;
    err_t missing;
    if (!git_run(arena, git,
                 GIT_ARGS("cat-file", "blob", "--end-of-options", arena_printf(arena, "%s:%s", digest, file)), STR_NONE,
                 &text, &missing))
        return STR_NONE;
    return utf8_valid(text) && text.len <= MAX_COMPARED_BYTES ? text
                                                              : str_of(arena_printf(arena, "(%zu bytes)", text.len));
}

bool tree_compare(arena_t *arena, const char *want_folder, const char *want, const char *got_folder, const char *got,
                  tree_difference_t *difference, err_t *err)
{
    git_t wanted = git_snapshots(arena, want_folder, NULL), made = git_snapshots(arena, got_folder, NULL);
    str_list_t want_rows = {0}, got_rows = {0};
    *difference = (tree_difference_t){0};
    if (!list_snapshot(arena, &wanted, want, &want_rows, err) || !list_snapshot(arena, &made, got, &got_rows, err))
        return false;
    for (size_t w = 0, g = 0; w < want_rows.count || g < got_rows.count;) {
        int order = w == want_rows.count  ? 1
                    : g == got_rows.count ? -1
                                          : str_compare(name_in(&want_rows, w), name_in(&got_rows, g));
        if ((order != 0 || !str_eq(want_rows.items[w], got_rows.items[g])) && difference->files++ == 0)
            difference->file = arena_cstr(arena, order <= 0 ? name_in(&want_rows, w) : name_in(&got_rows, g));
        w += order <= 0;
        g += order >= 0;
    }
    if (difference->file) {
        difference->want = text_in(arena, &wanted, want, difference->file);
        difference->got = text_in(arena, &made, got, difference->file);
    }
    return true;
}
