#include "tree/git.h"

#include "base/fs.h"
#include "base/spawn.h"
#include "tree/copy.h"
#include "tree/tree.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT_BYTES ((size_t)256 << 20)

/* Files are kept byte for byte, whatever the project's own attributes ask for. */
#define ATTRIBUTES "* -text -eol -filter -ident -working-tree-encoding\n"

typedef LIST(char *) words_t;

git_t git_snapshots(arena_t *arena, const char *folder, const char *root)
{
    return (git_t){.store = fs_join(arena, folder, "snapshots"), .work = root};
}

/* For between quotes, where a colon does not end a path. */
static const char *escaped(arena_t *arena, const char *path)
{
    return arena_cstr(arena, arena_replace(arena, arena_replace(arena, str_of(path), STR("\\"), STR("\\\\")), STR("\""),
                                           STR("\\\"")));
}

static char **environment(arena_t *arena, const git_t *git)
{
    words_t env = {0};
    for (char **variable = environ; *variable; variable++) {
        str_t text = str_of(*variable);
        bool is_personal = str_starts(text, STR("HOME=")) || str_starts(text, STR("XDG_CONFIG_HOME=")) ||
                           str_starts(text, STR("GIT_CONFIG_GLOBAL="));
        if (str_starts(text, STR("PATH=")) || (is_personal && !git->store && !git->home))
            LIST_PUSH(arena, &env, *variable);
    }
    if (git->home)
        LIST_PUSH(arena, &env, arena_printf(arena, "HOME=%s", git->home));
    /* A partial clone would fetch what it lacks, by whatever command its settings name. */
    LIST_PUSH(arena, &env, "GIT_ALLOW_PROTOCOL=none");
    LIST_PUSH(arena, &env, "GIT_OPTIONAL_LOCKS=0");
    if (git->store) {
        LIST_PUSH(arena, &env, "GIT_CONFIG_NOSYSTEM=1");
        LIST_PUSH(arena, &env, arena_printf(arena, "GIT_DIR=%s", git->store));
    }
    if (git->store && git->work)
        LIST_PUSH(arena, &env, arena_printf(arena, "GIT_WORK_TREE=%s", git->work));
    if (git->index)
        LIST_PUSH(arena, &env, arena_printf(arena, "GIT_INDEX_FILE=%s", git->index));
    if (git->other_store)
        LIST_PUSH(
            arena, &env,
            arena_printf(arena, "GIT_ALTERNATE_OBJECT_DIRECTORIES=\"%s/objects\"", escaped(arena, git->other_store)));
    LIST_PUSH(arena, &env, NULL);
    return env.items;
}

static bool spawn_and_wait(arena_t *arena, const git_t *git, const char *const *args, const int streams[3], int *status,
                           err_t *err)
{
    static const char *const start[] = {
        "git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "core.looseCompression=1"};
    words_t argv = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        LIST_PUSH(arena, &argv, (char *)start[i]);
    /* A split index would leave each of its earlier shared files in the store for two weeks. */
    if (git->store && !git->index) {
        LIST_PUSH(arena, &argv, "-c");
        LIST_PUSH(arena, &argv, "splitIndex.sharedIndexExpire=now");
    }
    do
        LIST_PUSH(arena, &argv, (char *)*args);
    while (*args++);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    int cause = spawn_set_folder(&actions, git->work ? git->work : "/");
    /* In a group of its own, so that a Ctrl-C meant for the agent spares it. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    if (cause == 0)
        cause = posix_spawnp(&child, "git", &actions, &attributes, argv.items, environment(arena, git));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = cause;
    if (cause != 0)
        return err_errno(err, "cannot run git");
    while (waitpid(child, status, 0) < 0) {
        if (errno != EINTR)
            return err_errno(err, "cannot wait for git");
    }
    return true;
}

/* A tree from another machine may list without end. A file that cannot grow stops git, and takes no memory unused. */
static bool bound(int fd)
{
    return ftruncate(fd, (off_t)MAX_OUTPUT_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0;
}

static bool read_back(arena_t *arena, int fd, str_t *text, err_t *err)
{
    off_t end = lseek(fd, 0, SEEK_CUR);
    if (end < 0 || ftruncate(fd, end) != 0 || lseek(fd, 0, SEEK_SET) != 0)
        return err_errno(err, "cannot read what git said");
    return fs_read_fd(arena, fd, MAX_OUTPUT_BYTES, text, err);
}

bool git_run(arena_t *arena, const git_t *git, const char *const *args, str_t input, str_t *output, err_t *err)
{
    int streams[3], status = 0;
    str_t said;
    bool ok = true;
    for (int i = 0; i < 3; i++)
        ok &= (streams[i] = memfd_create("git", MFD_CLOEXEC | MFD_ALLOW_SEALING)) >= 0 && (i == 0 || bound(streams[i]));
    ok = (ok && fs_write_fd(streams[0], input) && lseek(streams[0], 0, SEEK_SET) == 0) ||
         err_errno(err, "cannot run git");
    ok = ok && spawn_and_wait(arena, git, args, streams, &status, err);
    if (ok && status != 0 && lseek(streams[1], 0, SEEK_CUR) > (off_t)(MAX_OUTPUT_BYTES - ((size_t)1 << 20)))
        ok = err_set(err, ERR_LIMIT, "git %s: its output passes the limit of %zu MiB", args[0], MAX_OUTPUT_BYTES >> 20);
    else if (ok && status != 0)
        ok = read_back(arena, streams[2], &said, err) &&
             err_set(err, ERR_FAILED, "git %s: %.*s", args[0], STR_FMT(str_trim(said)));
    ok = ok && (!output || read_back(arena, streams[1], output, err));
    for (int i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return ok;
}

const char *git_line(arena_t *arena, const git_t *git, const char *const *args, err_t *err)
{
    str_t output;
    if (!git_run(arena, git, args, STR_NONE, &output, err))
        return NULL;
    output.len -= str_ends(output, STR("\n"));
    return arena_cstr(arena, output);
}

bool git_names(arena_t *arena, const git_t *git, const char *const *args, str_list_t *names, err_t *err)
{
    str_t output, name;
    if (!git_run(arena, git, args, STR_NONE, &output, err))
        return false;
    while (str_split(&output, '\0', &name)) {
        if (name.len > 0)
            LIST_PUSH(arena, names, name);
    }
    return true;
}

const char *git_format_of(const char *digest)
{
    return strlen(digest) == 64 ? "sha256" : "sha1";
}

bool git_is_digest(str_t text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((unsigned char)text.ptr[i]) && (text.ptr[i] < 'a' || text.ptr[i] > 'f'))
            return false;
    }
    return text.len == 40 || text.len == 64;
}

bool git_check_out(arena_t *arena, const git_t *git, const char *digest, err_t *err)
{
    return git_run(arena, git, GIT_ARGS("read-tree", "--reset", "-u", "--end-of-options", digest), STR_NONE, NULL, err);
}

bool git_unlock_index(arena_t *arena, const git_t *git, err_t *err)
{
    return fs_remove(arena_printf(arena, "%s.lock", git->index ? git->index : fs_join(arena, git->store, "index")),
                     err);
}

bool git_copy_index(arena_t *arena, const char *from, const char *to, err_t *err)
{
    str_list_t names = {0};
    bool ok = fs_list(arena, from, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].ptr;
        if (str_is(names.items[i], "index") || str_starts(names.items[i], STR("sharedindex.")))
            ok = tree_copy(fs_join(arena, from, name), fs_join(arena, to, name), (tree_copy_t){0}, err);
    }
    return ok;
}

bool git_check_content(arena_t *arena, const git_t *git, const char *digest, err_t *err)
{
    /* An index that is made from a listing has no files' times and no folders' digests, so git works out all anew. */
    git_t fresh = *git;
    fresh.index = fs_join(arena, git->store, "checked-index");
    str_t listing;
    const char *found;
    if (!git_run(arena, git, GIT_ARGS("ls-files", "--stage", "-z"), STR_NONE, &listing, err) ||
        !git_run(arena, &fresh, GIT_ARGS("update-index", "-z", "--index-info"), listing, NULL, err) ||
        !(found = git_line(arena, &fresh, GIT_ARGS("write-tree"), err)))
        return false;
    return (strcmp(found, digest) == 0 &&
            git_run(arena, &fresh, GIT_ARGS("update-index", "--ignore-submodules", "--refresh"), STR_NONE, NULL,
                    &(err_t){0})) ||
           err_set(err, ERR_BROKEN, "the snapshot %s is damaged: its files are not those that the tape names", digest);
}

bool git_check_size(arena_t *arena, const git_t *git, const char *digest, err_t *err)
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

static bool write_in(arena_t *arena, const char *store, const char *name, str_t text, err_t *err)
{
    const char *path = fs_join(arena, store, name);
    return fs_make_folder(fs_parent(arena, path), err) && fs_write(path, text, 0, err);
}

bool git_make_store(arena_t *arena, const char *store, const char *format, const char *borrowed, str_t excludes,
                    err_t *err)
{
    return fs_make_folder(store, err) &&
           git_run(
               arena, &(git_t){.store = store},
               GIT_ARGS("init", "--quiet", "--bare", "--template=", arena_printf(arena, "--object-format=%s", format)),
               STR_NONE, NULL, err) &&
           write_in(arena, store, "info/attributes", STR(ATTRIBUTES), err) &&
           write_in(arena, store, "info/exclude", excludes, err) &&
           (!borrowed || write_in(arena, store, "objects/info/alternates", str_of(borrowed), err));
}
