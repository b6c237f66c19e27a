/* The index of a tape in a fleet's database. Numbered members of its fields, which are the outcomes of tool calls, are
 * rows of their own until the tape is final, so that each costs one short write and no open index grows with them. */
#pragma once

#include "store/tapes.h"

/* As store_tape_read_index, with those members in `tape->index`. */
bool tape_shared_read_index(db_t *db, arena_t *arena, const char *run, store_tape_t *tape, err_t *err);

/* Adds them to an index that is about to be sealed. The tape must be held. */
bool tape_shared_complete_index(db_t *db, arena_t *arena, const char *run, json_t *index, err_t *err);
