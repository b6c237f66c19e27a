#include "base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/fault.h"

char *fs_join(arena_t *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, str_ends(str_of(folder), STR("/")) ? "" : "/", name);
}

char *fs_parent(arena_t *arena, const char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    while (end > 0 && path[end - 1] != '/')
        end--;
    while (end > 1 && path[end - 1] == '/')
        end--;
    return arena_cstr(arena, end ? (str_t){path, end} : STR("."));
}

bool fs_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool fs_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool fs_name_is_safe(str_t name)
{
    if (name.len == 0 || name.len > 200 || name.ptr[0] == '.' || name.ptr[0] == '-')
        return false;
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (!(c >= '0' && c <= '9') && !((c | 32) >= 'a' && (c | 32) <= 'z') && c != '.' && c != '_' && c != '-')
            return false;
    }
    return true;
}

bool fs_read_fd(arena_t *arena, int fd, size_t limit, str_t *out, err_t *err)
{
    struct stat info;
    size_t expected = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? (size_t)info.st_size : 0;
    if (expected > limit)
        return err_set(err, ERR_LIMIT, "it is larger than the limit of %zu bytes", limit);
    /* The spare byte shows the end without a second buffer, and then holds the NUL. */
    size_t len = 0, capacity = expected ? expected + 1 : 4096;
    char *bytes = arena_alloc(arena, capacity);
    for (;;) {
        ssize_t got = read(fd, bytes + len, capacity - len);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return err_errno(err, "reading failed");
        len += got > 0 ? (size_t)got : 0;
        if (len > limit)
            return err_set(err, ERR_LIMIT, "it is larger than the limit of %zu bytes", limit);
        bytes = arena_grow(arena, bytes, len, &capacity, 1);
    }
    bytes[len] = '\0';
    *out = (str_t){bytes, len};
    return true;
}

bool fs_read(arena_t *arena, const char *path, size_t limit, str_t *out, err_t *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return err_errno(err, "cannot read %s", path);
    bool ok = fs_read_fd(arena, fd, limit, out, err) || err_wrap(err, "cannot read %s", path);
    close(fd);
    return ok;
}

bool fs_write_fd(int fd, str_t bytes)
{
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.ptr, bytes.len);
        if (written < 0 && errno != EINTR)
            return false;
        bytes = str_slice(bytes, written > 0 ? (size_t)written : 0, bytes.len);
    }
    return true;
}

bool fs_append(const char *path, str_t bytes, err_t *err)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 && fs_write_fd(fd, bytes)) || err_errno(err, "cannot write %s", path);
    /* A network file system may report a failed write only now. */
    if (fd >= 0 && close(fd) != 0 && ok)
        return err_errno(err, "cannot write %s", path);
    return ok;
}

bool fs_sync(const char *path, err_t *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || err_errno(err, "cannot sync %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool write_draft(int folder, const char *draft, str_t bytes, bool sync)
{
    if (fault_point("fs.write")) {
        errno = ENOSPC;
        return false;
    }
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool ok = fs_write_fd(fd, bytes) && (!sync || fsync(fd) == 0);
    return close(fd) == 0 && ok;
}

static bool publish(int folder, const char *draft, const char *name, bool exclusive)
{
    if (!exclusive)
        return renameat(folder, draft, folder, name) == 0;
    if (renameat2(folder, draft, folder, name, RENAME_NOREPLACE) == 0)
        return true;
    /* Network file systems have no such rename. */
    return errno == EINVAL && linkat(folder, draft, folder, name, 0) == 0 && unlinkat(folder, draft, 0) == 0;
}

/* The seeded hash tells apart processes of one pid, in containers that share a folder. */
static unsigned long long draft_number(void)
{
    static atomic_ulong drafts;
    unsigned long serial[2] = {(unsigned long)getpid(), drafts++};
    return str_hash((str_t){(const char *)serial, sizeof serial});
}

static bool write_by_draft(int folder, const char *draft, const char *name, const char *path, str_t bytes, int flags,
                           err_t *err)
{
    if (write_draft(folder, draft, bytes, flags & FS_SYNC) && publish(folder, draft, name, flags & FS_EXCLUSIVE))
        return true;
    err_format_errno(err, "cannot write %s", path);
    int cause = errno;
    if (cause == EEXIST)
        err->kind = ERR_CONFLICT;
    unlinkat(folder, draft, 0);
    errno = cause;
    return false;
}

bool fs_write(const char *path, str_t bytes, int flags, err_t *err)
{
    arena_t arena = {0};
    const char *folder = fs_parent(&arena, path);
    const char *draft = arena_printf(&arena, "%s/" FS_DRAFT_PREFIX "%016llx", folder, draft_number());
    bool ok =
        write_by_draft(AT_FDCWD, draft, path, path, bytes, flags, err) && (!(flags & FS_SYNC) || fs_sync(folder, err));
    arena_free(&arena);
    return ok;
}

bool fs_write_in(int folder, const char *path, str_t bytes, int flags, err_t *err)
{
    const char *slash = strrchr(path, '/');
    char draft[sizeof FS_DRAFT_PREFIX + 16];
    snprintf(draft, sizeof draft, FS_DRAFT_PREFIX "%016llx", draft_number());
    return write_by_draft(folder, draft, slash ? slash + 1 : path, path, bytes, flags, err) &&
           (!(flags & FS_SYNC) || fsync(folder) == 0 || err_errno(err, "cannot sync the folder of %s", path));
}

bool fs_make_folder(const char *path, err_t *err)
{
    if (mkdir(path, 0700) == 0)
        return true;
    if (errno == ENOENT && *path) {
        arena_t arena = {0};
        const char *parent = fs_parent(&arena, path);
        bool ok = fs_is_folder(parent) || fs_make_folder(parent, err);
        arena_free(&arena);
        if (!ok || mkdir(path, 0700) == 0)
            return ok;
    }
    err_format_errno(err, "cannot make the folder %s", path);
    return fs_is_folder(path);
}

void fs_spread_folders(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), flags = 0;
    if (fd < 0)
        return;
    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && !(flags & FS_TOPDIR_FL))
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_TOPDIR_FL});
    close(fd);
}

static int by_name(const void *a, const void *b)
{
    return str_compare(*(const str_t *)a, *(const str_t *)b);
}

bool fs_list(arena_t *arena, const char *path, str_list_t *names, err_t *err)
{
    *names = (str_list_t){0};
    DIR *folder = opendir(path);
    if (!folder)
        return err_errno(err, "cannot list %s", path);
    for (struct dirent *item; errno = 0, (item = readdir(folder));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            LIST_PUSH(arena, names, arena_str(arena, str_of(item->d_name)));
    bool ok = errno == 0 || err_errno(err, "cannot list %s", path);
    closedir(folder);
    if (names->count > 1)
        qsort(names->items, names->count, sizeof *names->items, by_name);
    return ok;
}

/* Tools such as Go's leave folders that even their owner cannot empty as they are. */
static int unlock_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)place;
    if ((kind == FTW_D || kind == FTW_DNR) && (info->st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, S_IRWXU);
    return 0;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool fs_remove(const char *path, err_t *err)
{
    if (remove(path) == 0 || errno == ENOENT)
        return true;
    nftw(path, unlock_one, 32, FTW_PHYS);
    return nftw(path, remove_one, 32, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           err_errno(err, "cannot remove %s", path);
}

const char *fs_real_path(arena_t *arena, const char *path)
{
    char resolved[PATH_MAX];
    return path && realpath(path, resolved) ? arena_cstr(arena, str_of(resolved)) : NULL;
}
