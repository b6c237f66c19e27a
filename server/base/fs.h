/* Files and folders. Errors name the path. What we create is private: files 0600, folders 0700. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* How fs_write names a file until it is whole. One that a dead process left can be removed. */
#define FS_DRAFT_PREFIX ".draft-"

typedef enum {
    FS_SYNC = 1,      /* on disk, with its folder entry, before the call returns */
    FS_EXCLUSIVE = 2, /* ERR_CONFLICT if the file exists */
} fs_flags_t;

char *fs_join(arena_t *arena, const char *folder, const char *name);
char *fs_parent(arena_t *arena, const char *path);

/* With links resolved; NULL if there is no such file, or for NULL. */
const char *fs_real_path(arena_t *arena, const char *path);
bool fs_exists(const char *path);
bool fs_is_folder(const char *path);

/* Whether an id can be one file name: 1 to 200 of [A-Za-z0-9._-], starting with neither a dot nor a dash. */
bool fs_name_is_safe(str_t name);

/* The whole file, followed by a NUL. ERR_LIMIT past `limit` bytes. */
bool fs_read(arena_t *arena, const char *path, size_t limit, str_t *out, err_t *err);
bool fs_read_fd(arena_t *arena, int fd, size_t limit, str_t *out, err_t *err);

/* Readers see the old file or the whole new one, whenever this process dies. */
bool fs_write(const char *path, str_t bytes, int flags, err_t *err);

/* The same, of a file in an open folder. `path` names it in an error, and only its last part counts. */
bool fs_write_in(int folder, const char *path, str_t bytes, int flags, err_t *err);

/* Adds to the end of a file, which is made if need be. */
bool fs_append(const char *path, str_t bytes, err_t *err);

/* Writes all of it, or fails with errno set. */
bool fs_write_fd(int fd, str_t bytes);
bool fs_sync(const char *path, err_t *err);

/* With its parents. */
bool fs_make_folder(const char *path, err_t *err);

/* Tells the file system that the folders in this one are unrelated, as `chattr +T` does. One with no such hint, or a
 * folder that is not ours, stays as it is. */
void fs_spread_folders(const char *path);

/* The names in a folder, sorted, each followed by a NUL. */
bool fs_list(arena_t *arena, const char *path, str_list_t *names, err_t *err);

/* A file or a whole tree, never following a link. What is not there is no error. */
bool fs_remove(const char *path, err_t *err);
