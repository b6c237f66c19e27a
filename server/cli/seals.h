/* Telling a reader that a tape was changed after it was sealed. */
#pragma once

#include "cli/render.h"
#include "cli/tapes.h"

/* If the tape's seal is broken, says so in `render`; or on standard error, if `render` is NULL. */
void cli_warn_of_seal(arena_t *arena, const cli_tape_t *tape, render_t *render);

/* The same for a server's run, from its summary (may be NULL). */
void cli_warn_of_remote_seal(arena_t *arena, const json_t *summary, render_t *render);

/* The same on standard error, for the runs that one page of a server's search went through. */
void cli_warn_of_searched_seals(arena_t *arena, const json_t *page);
