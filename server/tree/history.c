#include "tree/history.h"

#include "base/crypto.h"
#include "base/fs.h"
#include "base/map.h"
#include "tree/copy.h"
#include "tree/repository.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#define MAX_STATE_BYTES ((size_t)256 << 20)
#define LARGE_FILES TREE_LOCAL "/lfs" /* what Git LFS stored during the run */

/* Appends a line for each word of `text` that could name an object. */
static void add_ids(buf_t *out, str_t text, const char *prefix, const char *format)
{
    size_t length = strcmp(format, "sha1") == 0 ? 40 : 64;
    for (size_t start = 0, end = 0; end <= text.len; end++) {
        if (end < text.len && isalnum((unsigned char)text.ptr[end]))
            continue;
        if (end - start == length && git_is_digest(str_slice(text, start, end)))
            buf_printf(out, "%s%.*s\n", prefix, (int)length, text.ptr + start);
        start = end + 1;
    }
}

/* ---- Keeping ---- */

typedef struct {
    arena_t *arena;
    const tree_t *tree;
    tree_notes_t *notes;
    git_t git;
    const char *own, *common;
    err_t *err;
} history_keeper_t;

typedef struct {
    int64_t written; /* in nanoseconds */
    str_t row;
} made_t;

static const char *local_file(const history_keeper_t *keeping, const char *name)
{
    return arena_printf(keeping->arena, "%s/" TREE_LOCAL "/%s", keeping->tree->folder, name);
}

static void stamp(sha256_t *hash, const char *name, const struct stat *file)
{
    int64_t facts[] = {(int64_t)file->st_ino, file->st_size, tree_nanoseconds(file->st_ctim)};
    sha256_add(hash, (str_t){name, strlen(name) + 1});
    sha256_add(hash, (str_t){(const char *)facts, sizeof facts});
}

static void stamp_path(sha256_t *hash, const char *path)
{
    struct stat file;
    if (lstat(path, &file) == 0)
        stamp(hash, path, &file);
}

/* Whether the stamp differs from `*known`, which becomes it. */
static bool restamp(arena_t *arena, const sha256_t *hash, const char **known)
{
    digest_t now = sha256_digest(hash);
    bool differs = !*known || strcmp(*known, now.hex) != 0;
    *known = arena_cstr(arena, str_of(now.hex));
    return differs;
}

/* Links in the files under `from` that are new since the run began. `names` gets each, with when it was written. */
static bool link_new_files(const history_keeper_t *keeping, const char *from, const char *began_with, const char *to,
                           state_files_t *names)
{
    arena_t *arena = keeping->arena;
    FTS *walk = tree_walk(from);
    struct stat ours;
    bool ok = stat(keeping->tree->folder, &ours) == 0 || err_errno(keeping->err, "cannot read the kept tree");
    for (FTSENT *entry; ok && walk && (entry = fts_read(walk));) {
        const struct stat *file = entry->fts_statp;
        if (entry->fts_level == 1 && strlen(entry->fts_name) != 2 && strcmp(entry->fts_name, "pack") != 0)
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F || entry->fts_level < 2 ||
            tree_nanoseconds(file->st_ctim) < keeping->notes->began ||
            (!isxdigit((unsigned char)*entry->fts_name) && !str_starts(str_of(entry->fts_name), STR("pack-"))) ||
            (file->st_dev != ours.st_dev && (uint64_t)file->st_size > REPOSITORY_COPIED_BYTES))
            continue;
        const char *name = arena_cstr(arena, str_of(entry->fts_path + strlen(from) + 1));
        if (fs_exists(fs_join(arena, to, name)) || fs_exists(fs_join(arena, began_with, name)))
            continue;
        ok = tree_copy(entry->fts_path, fs_join(arena, to, name), (tree_copy_t){.link = true}, keeping->err);
        LIST_PUSH(arena, names, (state_file_t){name, *file});
    }
    if (walk)
        fts_close(walk);
    return ok;
}

/* The "SECONDS ZONE" that ends this header of a commit or a tag. */
static str_t date_in(str_t object, str_t header)
{
    for (str_t line; str_split(&object, '\n', &line) && line.len > 0;) {
        const char *bracket = str_starts(line, header) ? memrchr(line.ptr, '>', line.len) : NULL;
        if (bracket)
            return str_trim(str_slice(line, (size_t)(bracket + 1 - line.ptr), line.len));
    }
    return STR_NONE;
}

static int earlier_first(const void *left, const void *right)
{
    const made_t *a = left, *b = right;
    return a->written != b->written ? (a->written > b->written) - (a->written < b->written)
                                    : strcmp(strchr(a->row.ptr, ' '), strchr(b->row.ptr, ' '));
}

/* `candidates` has lines "ID WRITTEN". One that has only its id was found in a pack, and is known by its date. */
static bool read_made(const history_keeper_t *keeping, str_t candidates, str_t known, buf_t *out)
{
    arena_t *arena = keeping->arena;
    LIST(made_t) made = {0};
    buf_t dated = {0};
    str_t rest, line, type, id, size;
    if (!git_run(arena, &keeping->git, GIT_ARGS("cat-file", "--batch-check=%(objecttype) %(objectname) %(rest)"),
                 candidates, &rest, keeping->err))
        return false;
    while (str_split(&rest, '\n', &line)) {
        if (str_split(&line, ' ', &type) && (str_is(type, "commit") || str_is(type, "tag")))
            buf_printf(&dated, "%.*s\n", STR_FMT(line));
    }
    if (!git_run(arena, &keeping->git, GIT_ARGS("cat-file", "--batch=%(objectname) %(objectsize) %(rest)"),
                 buf_finish(&dated, arena), &rest, keeping->err))
        return false;
    for (int64_t bytes, written; str_split(&rest, '\n', &line) && str_split(&line, ' ', &id) &&
                                 str_split(&line, ' ', &size) && str_to_int(size, &bytes);
         rest = str_slice(rest, (size_t)bytes + 1, rest.len)) {
        str_t object = str_slice(rest, 0, (size_t)bytes), tagged = date_in(object, STR("tagger "));
        str_t committed = tagged.ptr ? tagged : date_in(object, STR("committer "));
        str_t authored = tagged.ptr ? tagged : date_in(object, STR("author "));
        if (!committed.ptr || !authored.ptr)
            continue;
        if (!str_to_int(line, &written)) {
            int64_t seconds = strtoll(committed.ptr, NULL, 10);
            if (seconds < keeping->notes->began / 1000000000 || str_contains(known, id))
                continue;
            written = tree_nanoseconds((struct timespec){.tv_sec = seconds});
        }
        LIST_PUSH(arena, &made,
                  (made_t){written, str_of(arena_printf(arena, "%.*s %.*s %.*s\n", STR_FMT(id), STR_FMT(committed),
                                                        STR_FMT(authored)))});
    }
    if (made.count > 0)
        qsort(made.items, made.count, sizeof *made.items, earlier_first);
    for (size_t i = 0; i < made.count; i++)
        buf_add(out, made.items[i].row);
    return true;
}

static bool keep_new_objects(const history_keeper_t *keeping, const state_files_t *state)
{
    arena_t *arena = keeping->arena;
    const char *folder = keeping->tree->folder, *made = local_file(keeping, HISTORY_MADE);
    const char *large_files = tree_path_inside(arena, keeping->common, "lfs/objects");
    state_files_t linked = {0};
    buf_t candidates = {0}, rows = {0};
    bool was_packed = false;
    str_t text, known = STR("");
    if (!link_new_files(keeping, fs_join(arena, keeping->common, "objects"),
                        fs_join(arena, folder, "repository/objects"), fs_join(arena, keeping->git.store, "objects"),
                        &linked) ||
        (large_files && !link_new_files(keeping, large_files, fs_join(arena, folder, "repository/lfs/objects"),
                                        fs_join(arena, folder, LARGE_FILES), &(state_files_t){0})))
        return false;
    for (const state_file_t *file = linked.items; file && file < linked.items + linked.count; file++) {
        if (file->name[2] == '/')
            buf_printf(&candidates, "%.2s%s %lld\n", file->name, file->name + 3,
                       (long long)tree_nanoseconds(file->was.st_mtim));
        else
            was_packed = true;
    }
    /* Git may have packed a commit straight after making it. */
    for (size_t i = 0; was_packed && i < state->count; i++) {
        const state_file_t *file = &state->items[i];
        if (strstr(file->name, "logs/") && tree_nanoseconds(file->was.st_mtim) >= keeping->notes->last &&
            fs_read(arena, fs_join(arena, keeping->common, file->name), MAX_STATE_BYTES, &text, &(err_t){0})) {
            add_ids(&candidates, text, "", "sha1");
            add_ids(&candidates, text, "", "sha256");
        }
    }
    text = buf_finish(&candidates, arena);
    bool ok = (!was_packed || !fs_exists(made) || fs_read(arena, made, MAX_STATE_BYTES, &known, keeping->err)) &&
              (text.len == 0 || read_made(keeping, text, known, &rows)) &&
              fs_append(made, buf_str(&rows), keeping->err);
    buf_free(&rows);
    return ok;
}

static const char *write_state(const history_keeper_t *keeping, const state_files_t *state)
{
    static const char *const ours[] = {"config", HISTORY_MADE};
    arena_t *arena = keeping->arena;
    git_t git = {.store = keeping->git.store, .index = local_file(keeping, "index")};
    buf_t paths = {0}, rows = {0};
    size_t bytes = 0;
    str_t ids = STR(""), id;
    for (size_t i = 0; i < state->count; i++) {
        buf_printf(&paths, "%s/%s\n", keeping->common, state->items[i].name);
        bytes += (size_t)state->items[i].was.st_size;
    }
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        buf_printf(&paths, "%s\n", local_file(keeping, ours[i]));
    str_t input = buf_finish(&paths, arena);
    bool ok =
        (bytes <= MAX_STATE_BYTES ||
         err_set(keeping->err, ERR_LIMIT, "git's refs, logs and index pass %zu MiB", MAX_STATE_BYTES >> 20)) &&
        git_run(arena, &git, GIT_ARGS("hash-object", "-w", "--no-filters", "--stdin-paths"), input, &ids, keeping->err);
    for (size_t i = 0; ok && i < state->count + COUNT_OF(ours) && str_split(&ids, '\n', &id); i++)
        buf_printf(&rows, "%s %.*s\t%s%c",
                   i < state->count && (state->items[i].was.st_mode & S_IXUSR) ? "100755" : "100644", STR_FMT(id),
                   i < state->count ? state->items[i].name : ours[i - state->count], '\0');
    input = buf_finish(&rows, arena);
    ok = ok && fs_remove(git.index, keeping->err) && git_unlock_index(arena, &git, keeping->err) &&
         git_run(arena, &git, GIT_ARGS("update-index", "-z", "--index-info"), input, NULL, keeping->err);
    return ok ? git_line(arena, &git, GIT_ARGS("write-tree"), keeping->err) : NULL;
}

/* In a fork these folders are the sandboxed agent's, so a link that it put there is not followed out. */
static bool is_plain_folder(const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) && strcmp(real, path) == 0 && tree_is_real_folder(path);
}

bool history_snapshot(arena_t *arena, const tree_t *tree, tree_notes_t *notes, err_t *err)
{
    const char *usual = fs_join(arena, tree->root, ".git");
    history_keeper_t keeping = {arena,
                                tree,
                                notes,
                                git_snapshots(arena, tree->folder, NULL),
                                notes->own ? notes->own : usual,
                                notes->common ? notes->common : usual,
                                err};
    if (!is_plain_folder(keeping.own) || !is_plain_folder(keeping.common) ||
        !fs_exists(fs_join(arena, keeping.own, "HEAD"))) {
        notes->git = "";
        notes->git_stamp = NULL;
        return true;
    }
    state_files_t state = repository_list_state(arena, keeping.common);
    sha256_t hash;
    settings_t settings;
    sha256_init(&hash);
    stamp_path(&hash, fs_join(arena, keeping.common, "config"));
    stamp_path(&hash, fs_join(arena, keeping.own, "config.worktree"));
    bool ok = !restamp(arena, &hash, &notes->config_stamp) ||
              (settings_of_repository(arena, keeping.own, tree->redactor, &settings, err) &&
               settings_write(arena, local_file(&keeping, "config"), "sha1", settings, err));
    for (size_t i = 0; i < state.count; i++)
        stamp(&hash, state.items[i].name, &state.items[i].was);
    for (int i = 0; i < 256; i++)
        stamp_path(&hash, arena_printf(arena, "%s/objects/%02x", keeping.common, i));
    if (ok && restamp(arena, &hash, &notes->git_stamp))
        ok = keep_new_objects(&keeping, &state) && (notes->git = write_state(&keeping, &state)) != NULL;
    if (!ok)
        notes->git = notes->git_stamp = notes->config_stamp = NULL;
    return ok;
}

/* ---- Restoring ---- */

/* A store of our own making, so that no setting in the kept one is obeyed. */
static bool borrow(arena_t *arena, const char *folder, const char *format, const char *store, err_t *err)
{
    return git_make_store(arena, store, format, fs_join(arena, folder, "snapshots/objects"), STR(""), err);
}

bool history_unpack(arena_t *arena, const char *folder, const char *state, const char *to, err_t *err)
{
    git_t git = {.store = arena_printf(arena, "%s.store", to), .work = to};
    bool ok = fs_make_folder(to, err) && borrow(arena, folder, git_format_of(state), git.store, err) &&
              git_check_size(arena, &git, state, err) && git_check_out(arena, &git, state, err);
    return fs_remove(git.store, ok ? err : &(err_t){0}) && ok;
}

/* `rev-list --all` misses what only a merge or a rebase in progress names, and a stash that was dropped. */
static void add_roots(arena_t *arena, buf_t *out, const char *state, const char *format, bool wanted)
{
    state_files_t files = repository_list_state(arena, state);
    struct stat made;
    if (wanted && lstat(fs_join(arena, state, HISTORY_MADE), &made) == 0 && S_ISREG(made.st_mode))
        LIST_PUSH(arena, &files, (state_file_t){HISTORY_MADE, made});
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].name;
        bool is_ref = str_starts(str_of(name), STR("refs/")) || strcmp(name, "packed-refs") == 0;
        str_t text;
        if ((wanted ? !is_ref && !strstr(name, "index") && !strstr(name, "hooks/") && !strstr(name, "logs/")
                    : is_ref || strcmp(name, "HEAD") == 0) &&
            fs_read(arena, fs_join(arena, state, name), MAX_STATE_BYTES, &text, &(err_t){0}))
            add_ids(out, text, wanted ? "" : "^", format);
    }
}

static bool list_in_store(arena_t *arena, const history_query_t *query, str_t *objects, err_t *err)
{
    buf_t roots = {0}, listed = {0};
    str_t rows, row;
    add_roots(arena, &roots, query->state, query->format, true);
    if (query->known)
        add_roots(arena, &roots, query->known, query->format, false);
    str_t input = buf_finish(&roots, arena);
    if (!borrow(arena, query->folder, query->format, query->scratch, err) ||
        !repository_replace_state(arena, query->state, query->scratch, err) ||
        !git_run(arena, &(git_t){.store = query->scratch},
                 GIT_ARGS("rev-list", "--objects-edge-aggressive", "--ignore-missing", "--missing=allow-any", "--all",
                          "--reflog", "--indexed-objects", "--stdin"),
                 input, &rows, err))
        return false;
    while (str_split(&rows, '\n', &row)) {
        if (row.len > 0 && *row.ptr != '-')
            buf_printf(&listed, "%.*s\n", STR_FMT(row));
    }
    *objects = buf_finish(&listed, arena);
    return true;
}

bool history_list_objects(arena_t *arena, const history_query_t *query, str_t *objects, err_t *err)
{
    bool ok = list_in_store(arena, query, objects, err);
    return fs_remove(query->scratch, ok ? err : &(err_t){0}) && ok;
}

bool history_copy_objects(arena_t *arena, const history_query_t *query, const char *to, err_t *err)
{
    const char *pack = tree_path_inside(arena, to, "objects/pack/pack");
    str_t objects;
    bool ok =
        (pack || err_set(err, ERR_BROKEN, "%s/objects is not a folder", to)) &&
        list_in_store(arena, query, &objects, err) && fs_make_folder(fs_parent(arena, pack), err) &&
        (objects.len == 0 || git_run(arena, &(git_t){.store = query->scratch},
                                     GIT_ARGS("pack-objects", "--quiet", "--window=0", pack), objects, NULL, err));
    return fs_remove(query->scratch, ok ? err : &(err_t){0}) && ok;
}

bool history_restore(arena_t *arena, const char *folder, const char *state, const char *common, const char *scratch,
                     settings_t *settings, err_t *err)
{
    history_query_t query = {folder, git_format_of(state), fs_join(arena, scratch, "state"),
                             fs_join(arena, folder, "repository"), fs_join(arena, scratch, "store")};
    const char *large_files = tree_path_inside(arena, folder, LARGE_FILES),
               *copied = tree_path_inside(arena, common, "lfs/objects");
    bool ok = history_unpack(arena, folder, state, query.state, err) &&
              history_copy_objects(arena, &query, common, err) &&
              repository_replace_state(arena, query.state, common, err) &&
              settings_of_file(arena, fs_join(arena, query.state, "config"), false, settings, err) &&
              (!tree_is_real_folder(large_files) || !copied ||
               tree_copy(large_files, copied, (tree_copy_t){.no_links = true}, err));
    return fs_remove(scratch, ok ? err : &(err_t){0}) && ok;
}
