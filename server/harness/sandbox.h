/* Running a command under bubblewrap: with the system's and the program's folders read-only, no network but one port
 * that leads to a Unix socket, and nothing else of this machine. */
#pragma once

#include "harness/registry.h"
#include "scrub/scrub.h"

typedef struct {
    const char *from, *to;
    bool writable;
} harness_mount_t;

typedef struct {
    LIST(harness_mount_t) mounts;
    str_list_t hidden;      /* paths that stay out of sight even where a mount would show them */
    const char *tree, *cwd; /* as the command sees them */
    const char *socket;     /* to which the port leads */
    const char *port;
    bool own_terminal; /* its terminal is not the user's, so it may keep it */
} harness_sandbox_t;

/* ERR_UNAVAILABLE says why this machine cannot. */
bool harness_sandbox_probe(arena_t *arena, err_t *err);

/* Whether a mount can be made there: not under a read-only folder that lacks it. */
bool harness_sandbox_can_mount(const char *path);

/* Adds, read-only, the folders that `program` and the programs on the PATH of `env` run from. */
void harness_sandbox_show_programs(arena_t *arena, harness_sandbox_t *sandbox, const char *program, const json_t *env,
                                   const char *user_home);

/* Adds the files outside the tree that `command` names, such as its script. Copies of them go in the folder `copies`.
 */
void harness_sandbox_show_named_files(arena_t *arena, harness_sandbox_t *sandbox, char *const *command,
                                      const char *copies);

/* The command line that runs `command` in it. */
char **harness_sandbox_wrap(arena_t *arena, const harness_sandbox_t *sandbox, char *const *command, err_t *err);

/* What runs first inside: relays the port to the socket, and becomes the command. Returns only on failure. */
bool harness_sandbox_enter(const char *socket, const char *port, char *const *command, err_t *err);

/* Removes each variable that may hold a credential or lead to a service, but for those in `keep`. */
void harness_env_drop_credentials(arena_t *arena, json_t *env, const json_t *keep, const scrub_redactor_t *redactor);

/* Makes a home folder that has the user's settings for this agent (`harness` may be NULL), without their secrets. */
bool harness_make_home(arena_t *arena, const harness_t *harness, const char *user_home, const char *home,
                       const char *tree, const scrub_redactor_t *redactor, err_t *err);

/* The paths above `tree`, an absolute one, at which this agent looks for instructions. NULL ends them. */
char **harness_parent_files(arena_t *arena, const harness_t *harness, const char *tree);
