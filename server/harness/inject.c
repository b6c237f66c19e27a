#include "harness/inject.h"

#include "harness/process.h"

/* The mode is set before the content arrives, so the content never stands on disk under another. */
static const char script[] =
    "umask 077 && mkdir -p \"${1%/*}/\" && touch \"$1\" && chmod \"$2\" \"$1\" && cat > \"$1\"";

bool harness_inject(arena_t *arena, const harness_injector_t *injector, const harness_file_t *file, err_t *err)
{
    const char *command[] = {"sh", "-c", script, "sh", file->path, arena_printf(arena, "%o", file->mode), NULL};
    LIST(const char *) words = {0};
    for (const char *const *word = injector->exec; *word; word++)
        LIST_PUSH(arena, &words, *word);
    for (size_t i = 0; i < COUNT_OF(command); i++)
        LIST_PUSH(arena, &words, command[i]);

    harness_program_t program = {.argv = (char *const *)words.items, .env = injector->env};
    harness_exit_t exit;
    if (harness_run_bounded(arena, &program, file->content, injector->timeout_ms, &exit, err)) {
        if (exit.status == 0)
            return true;
        const char *status = exit.timed_out ? arena_printf(arena, "timed out after %g s, with no exit status",
                                                           (double)injector->timeout_ms / 1000)
                                            : arena_printf(arena, "exit status %d", exit.status);
        err_format(err, ERR_FAILED, "%s%s%.*s", status, exit.errors.len ? ": " : "", STR_FMT(exit.errors));
    }
    return err_wrap(err, "cannot write %s in %s", file->path, injector->target);
}
