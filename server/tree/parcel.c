#include "tree/parcel.h"

#include "base/fs.h"
#include "base/map.h"
#include "tree/copy.h"
#include "tree/git.h"
#include "tree/tree.h"

#include <stdio.h>

#define MAX_PACK_BYTES ((size_t)1 << 30)
#define BATCH_BYTES ((int64_t)32 << 20)
#define MAX_FINDINGS 1000

typedef struct {
    arena_t *arena;
    git_t git;
    const scrub_redactor_t *redactor;
    str_list_t *files, *findings;
    map_t told;
    err_t *err;
} packing_t;

static const char *format_of(const json_t *start)
{
    return json_as_str(json_get(start, "tree")).len == 64 ? "sha256" : "sha1";
}

static void tell_once(packing_t *packing, str_list_t *list, str_t text)
{
    if (map_get(&packing->told, text))
        return;
    text = arena_str(packing->arena, text);
    map_put(&packing->told, text, list);
    LIST_PUSH(packing->arena, list, text);
}

static bool scan_text(packing_t *packing, arena_t *scratch, str_t name, str_t content)
{
    scrub_edits_t edits;
    if (!scrub_find_secrets(packing->redactor, scratch, content, SCRUB_TEXT, &edits, packing->err))
        return err_wrap(packing->err, "%.*s", STR_FMT(name));
    for (size_t i = 0; i < edits.count && packing->findings->count < MAX_FINDINGS; i++)
        tell_once(packing, packing->findings,
                  str_of(arena_printf(scratch, "%.*s: %s", STR_FMT(name),
                                      edits.items[i].rule ? edits.items[i].rule->name : "a stored secret")));
    return true;
}

/* Without its NULs, the ASCII in UTF-16 reads as text. */
static bool scan(packing_t *packing, arena_t *scratch, str_t name, str_t content)
{
    return scan_text(packing, scratch, name, content) &&
           (!str_contains(content, STR("\0")) ||
            scan_text(packing, scratch, name, arena_replace(scratch, content, STR("\0"), STR(""))));
}

/* Takes "OBJECT TYPE SIZE" off the start of a row of git's. */
static int64_t take_head(str_t *row, str_t *object, str_t *type)
{
    str_t digits;
    int64_t size;
    return str_split(row, ' ', object) && str_split(row, ' ', type) && str_split(row, ' ', &digits) &&
                   str_to_int(digits, &size)
               ? size
               : -1;
}

/* `wanted` has a line "OBJECT NAME" for each. */
static bool scan_batch(packing_t *packing, str_t wanted)
{
    arena_t scratch = {0};
    str_t rest = STR_NONE, name, object = STR(""), type = STR("");
    bool ok =
        wanted.len == 0 || git_run(&scratch, &packing->git,
                                   GIT_ARGS("cat-file", "--batch=%(objectname) %(objecttype) %(objectsize) %(rest)"),
                                   wanted, &rest, packing->err);
    while (ok && rest.len > 0 && str_split(&rest, '\n', &name)) {
        size_t size = (size_t)take_head(&name, &object, &type);
        ok = scan(packing, &scratch,
                  name.len > 0 ? name : str_of(arena_printf(&scratch, "%.*s %.12s", STR_FMT(type), object.ptr)),
                  str_slice(rest, 0, size));
        rest = str_slice(rest, size + 1, rest.len);
    }
    arena_free(&scratch);
    return ok;
}

static bool scan_objects(packing_t *packing, str_t objects)
{
    str_t rows, row, object, type;
    buf_t batch = {0};
    int64_t bytes = 0;
    bool ok = git_run(packing->arena, &packing->git,
                      GIT_ARGS("cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"), objects,
                      &rows, packing->err);
    while (ok && str_split(&rows, '\n', &row)) {
        int64_t size = take_head(&row, &object, &type);
        if (size < 0 || str_is(type, "tree"))
            continue;
        if (str_is(type, "blob"))
            tell_once(packing, packing->files, row);
        if (bytes + size > BATCH_BYTES) {
            ok = scan_batch(packing, buf_str(&batch));
            batch.len = 0;
            bytes = 0;
        }
        buf_printf(&batch, "%.*s %.*s\n", STR_FMT(object), STR_FMT(row));
        bytes += size;
    }
    ok = ok && scan_batch(packing, buf_str(&batch));
    buf_free(&batch);
    return ok;
}

/* The repository's own files: hooks, logs and settings may hold a secret too. */
static bool scan_folder(packing_t *packing, const char *root, const char *name)
{
    arena_t scratch = {0};
    const char *path = fs_join(&scratch, root, name);
    str_list_t names = {0};
    str_t content;
    bool ok = fs_is_folder(path) ? fs_list(&scratch, path, &names, packing->err)
                                 : fs_read(&scratch, path, MAX_PACK_BYTES, &content, packing->err) &&
                                       scan(packing, &scratch, str_of(name), content);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = scan_folder(packing, root, fs_join(&scratch, name, names.items[i].ptr));
    arena_free(&scratch);
    return ok;
}

/* Submodules stay behind, as their files do. */
static bool copy_repository(arena_t *arena, const char *from, const char *to, err_t *err)
{
    const char *repository = fs_join(arena, from, "repository");
    str_list_t skip = {0};
    LIST_PUSH(arena, &skip, str_of(fs_join(arena, repository, "objects")));
    LIST_PUSH(arena, &skip, str_of(fs_join(arena, repository, "modules")));
    LIST_PUSH(arena, &skip, str_of(fs_join(arena, repository, "commondir")));
    return tree_copy(repository, fs_join(arena, to, "repository"), (tree_copy_t){.skip = &skip, .no_links = true},
                     err) &&
           tree_copy(fs_join(arena, from, "start.json"), fs_join(arena, to, "start.json"), (tree_copy_t){0}, err);
}

/* Git runs in a store of our own making, with only the names of the kept one, whose settings may be a stranger's. */
static bool list_objects(packing_t *packing, const char *folder, const json_t *start, const str_list_t *snapshots,
                         str_t *objects)
{
    static const char *const names[] = {"HEAD", "refs", "packed-refs", "shallow", "index", "logs"};
    arena_t *arena = packing->arena;
    buf_t roots = {0};
    bool ok = git_make_store(arena, packing->git.store, format_of(start), fs_join(arena, folder, "snapshots/objects"),
                             STR(""), packing->err);
    for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
        const char *kept = arena_printf(arena, "%s/repository/%s", folder, names[i]),
                   *copy = fs_join(arena, packing->git.store, names[i]);
        ok = !fs_exists(kept) ||
             (fs_remove(copy, packing->err) && tree_copy(kept, copy, (tree_copy_t){0}, packing->err));
    }
    buf_printf(&roots, "%.*s\n", STR_FMT(json_as_str(json_get(start, "tree"))));
    for (size_t i = 0; i < snapshots->count; i++)
        buf_printf(&roots, "%.*s\n", STR_FMT(snapshots->items[i]));
    str_t input = buf_finish(&roots, arena);
    return ok && git_run(arena, &packing->git,
                         GIT_ARGS("rev-list", "--objects", "--all", "--reflog", "--indexed-objects", "--stdin"), input,
                         objects, packing->err);
}

/* An object is listed under one of its names, and files that are equal are one object. */
static bool list_files(packing_t *packing, const json_t *start, const str_list_t *snapshots)
{
    arena_t scratch = {0};
    const char *before = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i <= snapshots->count; i++, arena_reset(&scratch)) {
        const char *digest =
            i == 0 ? json_as_cstr(packing->arena, json_get(start, "tree")) : snapshots->items[i - 1].ptr;
        str_list_t names = {0};
        if (!before || strcmp(before, digest) != 0)
            ok = git_names(&scratch, &packing->git,
                           before ? GIT_ARGS("diff-tree", "-r", "-z", "--name-only", "--end-of-options", before, digest)
                                  : GIT_ARGS("ls-tree", "-r", "-z", "--name-only", "--end-of-options", digest),
                           &names, packing->err);
        for (size_t j = 0; j < names.count; j++)
            tell_once(packing, packing->files, names.items[j]);
        before = digest;
    }
    arena_free(&scratch);
    return ok;
}

static bool write_pack(packing_t *packing, str_t objects, const char *to)
{
    arena_t *arena = packing->arena;
    const char *base = fs_join(arena, packing->git.store, "parcel");
    str_t name;
    if (!git_run(arena, &packing->git, GIT_ARGS("pack-objects", "--quiet", base), objects, &name, packing->err))
        return false;
    const char *pack = arena_printf(arena, "%s-%.*s.pack", base, STR_FMT(str_trim(name)));
    if (tree_is_larger(pack, MAX_PACK_BYTES))
        return err_set(packing->err, ERR_LIMIT, "the tree and its history pass the limit of 1 GiB, packed");
    return rename(pack, fs_join(arena, to, TREE_PARCEL_PACK)) == 0 || err_errno(packing->err, "cannot move %s", pack);
}

bool tree_parcel_make(arena_t *arena, const char *folder, const str_list_t *snapshots, const scrub_redactor_t *redactor,
                      const char *to, str_list_t *files, str_list_t *findings, err_t *err)
{
    packing_t packing = {arena, {.store = arena_printf(arena, "%s.store", to)}, redactor, files, findings, {0}, err};
    const json_t *start = tree_read_start(arena, folder, err);
    str_t objects;
    bool ok = start && fs_make_folder(to, err) && copy_repository(arena, folder, to, err) &&
              scan_folder(&packing, to, "start.json") &&
              (!fs_exists(fs_join(arena, to, "repository")) || scan_folder(&packing, to, "repository")) &&
              list_objects(&packing, folder, start, snapshots, &objects) && list_files(&packing, start, snapshots) &&
              scan_objects(&packing, objects) && write_pack(&packing, objects, to);
    map_free(&packing.told);
    return fs_remove(packing.git.store, ok ? err : &(err_t){0}) && ok;
}

/* A few objects can stand for a tree of any size. */
static bool check_size(arena_t *arena, const git_t *git, const char *digest, err_t *err)
{
    str_list_t sizes = {0};
    uint64_t bytes = 0;
    if (!git_names(arena, git, GIT_ARGS("ls-tree", "-r", "-t", "-z", "-l", "--end-of-options", digest), &sizes, err))
        return false;
    for (size_t i = 0; i < sizes.count; i++) {
        str_t head = str_slice(sizes.items[i], 0, str_find(sizes.items[i], STR("\t")));
        const char *space = memrchr(head.ptr, ' ', head.len);
        int64_t size;
        if (space && str_to_int(str_slice(head, (size_t)(space + 1 - head.ptr), head.len), &size))
            bytes += (uint64_t)size;
    }
    return (sizes.count <= 2 * (size_t)TREE_MAX_FILES && bytes <= TREE_MAX_BYTES) ||
           err_set(err, ERR_LIMIT, "its working tree holds more than %d files or %d GiB", TREE_MAX_FILES,
                   (int)(TREE_MAX_BYTES >> 30));
}

bool tree_parcel_open(arena_t *arena, const char *parcel, const char *folder, err_t *err)
{
    const json_t *start = tree_read_start(arena, parcel, err);
    const char *repository = fs_join(arena, folder, "repository"), *objects = fs_join(arena, repository, "objects");
    git_t git = git_snapshots(arena, folder, NULL);
    arena_t large = {0};
    str_t pack;
    bool ok = start && fs_make_folder(folder, err) && copy_repository(arena, parcel, folder, err) &&
              git_make_store(arena, git.store, format_of(start), NULL, STR(""), err) &&
              fs_read(&large, fs_join(arena, parcel, TREE_PARCEL_PACK), MAX_PACK_BYTES, &pack, err) &&
              git_run(&large, &git, GIT_ARGS("index-pack", "--stdin"), pack, NULL, err) &&
              check_size(&large, &git, json_as_cstr(arena, json_get(start, "tree")), err);
    arena_free(&large);
    return ok && (!fs_is_folder(repository) ||
                  (fs_make_folder(fs_join(arena, repository, "refs"), err) &&
                   tree_copy(fs_join(arena, git.store, "objects"), objects, (tree_copy_t){.link = true}, err)));
}
