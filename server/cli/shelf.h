/* Adding a finished run to the data folder, whole or not at all. */
#pragma once

#include "cli/tapes.h"

/* The run's name, if the tape is final and the name can be a folder's. */
const char *cli_shelf_name(arena_t *arena, const json_t *index, err_t *err);

/* An empty folder in the data folder, to be cleared whatever happens. Clearing NULL does nothing. */
const char *cli_shelf_stage(cli_t *cli, err_t *err);
void cli_shelf_clear(const char *staged);

/* The row of a tape, for the caller to amend. */
store_run_t cli_shelf_row(arena_t *arena, const json_t *index, tape_seal_t seal);

/* Makes `staged`, which holds `tape`, that run's folder, and audits it as `event`. ERR_CONFLICT if the name is taken.
 */
bool cli_shelf_add(cli_t *cli, const char *staged, const store_run_t *row, const char *event, err_t *err);
