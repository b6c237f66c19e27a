#include "tree/repository.h"

#include "base/buf.h"
#include "base/fs.h"
#include "tree/copy.h"
#include "tree/git.h"
#include "tree/tree.h"

#include <fnmatch.h>
#include <sys/stat.h>

#define MAX_EXCLUDE_BYTES ((size_t)4 << 20)
#define COPIED_HISTORY_BYTES ((uint64_t)256 << 20) /* a larger one on another file system is only pointed to */

/* What changes the output of everyday commands, and neither runs a program nor holds a credential. */
static const char *const kept_settings[] = {"core.filemode",  "core.autocrlf", "core.ignorecase",    "core.abbrev",
                                            "user.name",      "user.email",    "branch.*.merge",     "branch.*.remote",
                                            "remote.*.fetch", "remote.*.url",  "init.defaultbranch", "log.*",
                                            "status.*"};

const char *tree_find_root(arena_t *arena, const char *cwd)
{
    err_t ignored;
    const char *top = git_line(arena, &(git_t){.work = cwd}, GIT_ARGS("rev-parse", "--show-toplevel"), &ignored);
    return top && *top && tree_is_within(cwd, top) ? top : cwd;
}

static void add_quoted(buf_t *out, str_t text)
{
    buf_add_char(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '"' || text.ptr[i] == '\\')
            buf_add_char(out, '\\');
        buf_add(out, text.ptr[i] == '\n' ? STR(" ") : str_slice(text, i, i + 1));
    }
    buf_add_char(out, '"');
}

static void add_setting(buf_t *out, const char *key, str_t value)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    bool kept = false;
    for (size_t i = 0; i < COUNT_OF(kept_settings); i++)
        kept |= fnmatch(kept_settings[i], key, 0) == 0;
    if (!kept || (str_starts(value, STR("http")) && str_contains(value, STR("@"))))
        return;
    buf_printf(out, "[%.*s", (int)(first - key), key);
    if (last > first) {
        buf_add_char(out, ' ');
        add_quoted(out, (str_t){first + 1, (size_t)(last - first - 1)});
    }
    buf_printf(out, "]\n\t%s = ", last + 1);
    add_quoted(out, value);
    buf_add_char(out, '\n');
}

static bool keep_settings(arena_t *arena, const git_t *git, const char *format, const char *to, err_t *err)
{
    str_list_t settings = {0};
    buf_t config = {0};
    if (!git_names(arena, git, GIT_ARGS("config", "--list", "-z"), &settings, err))
        return false;
    if (strcmp(format, "sha1") != 0)
        buf_printf(&config, "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = %s\n", format);
    for (size_t i = 0; i < settings.count; i++) {
        str_t setting = settings.items[i];
        size_t end = str_find(setting, STR("\n"));
        if (end != STR_NOT_FOUND)
            add_setting(&config, arena_cstr(arena, str_slice(setting, 0, end)),
                        str_slice(setting, end + 1, setting.len));
    }
    return fs_write(fs_join(arena, to, "config"), buf_finish(&config, arena), 0, err);
}

/* Objects never change, so hard links keep them at no cost, whatever the user later prunes. */
static bool keep_objects(arena_t *arena, const char *common, const char *to, err_t *err)
{
    const char *objects = fs_join(arena, common, "objects"), *info = fs_join(arena, to, "objects/info");
    struct stat theirs, ours;
    bool same_disk = stat(objects, &theirs) == 0 && stat(to, &ours) == 0 && theirs.st_dev == ours.st_dev;
    if (same_disk || !tree_is_larger(objects, COPIED_HISTORY_BYTES))
        return tree_copy(objects, fs_join(arena, to, "objects"), (tree_copy_t){.link = true}, err);
    return fs_make_folder(info, err) && fs_write(fs_join(arena, info, "alternates"), str_of(objects), 0, err);
}

static bool keep_files(arena_t *arena, const char *from, const char *to, const char *const *patterns, err_t *err)
{
    str_list_t names = {0};
    bool ok = fs_list(arena, from, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].ptr;
        for (const char *const *pattern = patterns; ok && *pattern; pattern++)
            ok = fnmatch(*pattern, name, 0) != 0 ||
                 tree_copy(fs_join(arena, from, name), fs_join(arena, to, name), (tree_copy_t){0}, err);
    }
    return ok;
}

bool tree_keep_repository(arena_t *arena, const char *root, const char *to, tree_repository_t *repository, err_t *err)
{
    git_t git = {.work = root};
    *repository = (tree_repository_t){.format = "sha1", .excludes = STR("")};
    const char *own = fs_exists(fs_join(arena, root, ".git"))
                          ? git_line(arena, &git, GIT_ARGS("rev-parse", "--absolute-git-dir"), err)
                          : NULL;
    if (!own)
        return true;
    const char *common =
        git_line(arena, &git, GIT_ARGS("rev-parse", "--path-format=absolute", "--git-common-dir"), err);
    const char *excludes = fs_join(arena, to, "info/exclude");
    repository->found = true;
    repository->format = git_line(arena, &git, GIT_ARGS("rev-parse", "--show-object-format"), err);
    return common && repository->format && fs_make_folder(fs_join(arena, to, "refs"), err) &&
           keep_objects(arena, common, to, err) &&
           keep_files(arena, common, to, GIT_ARGS("refs", "packed-refs", "shallow", "info", "logs"), err) &&
           keep_files(arena, own, to, GIT_ARGS("*HEAD", "MERGE_*", "index", "sharedindex.*", "rebase-*"), err) &&
           keep_settings(arena, &git, repository->format, to, err) &&
           (!fs_exists(excludes) || fs_read(arena, excludes, MAX_EXCLUDE_BYTES, &repository->excludes, err)) &&
           git_names(arena, &git, GIT_ARGS("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"),
                     &repository->tracked, err);
}
