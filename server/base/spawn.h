/* What posix_spawn can do only with a newer glibc than the portable build is made against. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>

/* Gives 0 or an errno. */
static inline int spawn_set_folder(posix_spawn_file_actions_t *actions, const char *folder)
{
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 29
    /* A portable build is made against a glibc that lacks this function, and finds it where the program runs. */
    extern int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *, const char *)
        __attribute__((weak, visibility("default")));
    if (!posix_spawn_file_actions_addchdir_np)
        return ENOSYS;
#endif
    return posix_spawn_file_actions_addchdir_np(actions, folder);
}

/* Closes every descriptor from `first` on. Gives 0 or an errno. */
static inline int spawn_close_from(posix_spawn_file_actions_t *actions, int first)
{
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 34
    extern int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t *, int)
        __attribute__((weak, visibility("default")));
    if (!posix_spawn_file_actions_addclosefrom_np) {
        /* Each must be named. One that another thread opens after this is left to its close-on-exec flag. */
        DIR *folder = opendir("/proc/self/fd");
        int problem = 0;
        if (!folder)
            return errno;
        for (const struct dirent *item; !problem && (item = readdir(folder));) {
            long fd = strtol(item->d_name, NULL, 10);
            if (fd >= first)
                problem = posix_spawn_file_actions_addclose(actions, (int)fd);
        }
        closedir(folder);
        return problem;
    }
#endif
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
}
