/* Where replays' plans are kept: in <data>/replays, or a fleet's database. Each is a whole plan, and the changes that
 * were made to it since. replay/plan.h says what they mean. */
#pragma once

#include "store/db.h"

#define STORE_REPLAY_CHANGES ".changes.v1.jsonl" /* follows the id in the name of their file */

typedef struct {
    str_t plan;
    str_list_t changes; /* oldest first. A crash may have left some that the plan already holds */
} store_replay_t;

/* It replaces the changes too. */
bool store_replay_write(db_t *db, const char *id, str_t plan, err_t *err);

/* `added` is false if the whole plan must be written instead: it is gone, or a node of 0.1.0 would miss the change. */
bool store_replay_add_change(db_t *db, const char *id, size_t revision, str_t change, bool *added, err_t *err);

bool store_replay_read(db_t *db, arena_t *arena, const char *id, store_replay_t *stored, err_t *err);

/* For a fleet's node that has the plan at `revision`. If the later changes are all that it lacks, `plan` is absent. */
bool store_replay_read_since(db_t *db, arena_t *arena, const char *id, size_t revision, store_replay_t *stored,
                             err_t *err);

bool store_replay_missing(const char *id, err_t *err); /* sets the error for a plan that is not there */
bool store_replay_remove(db_t *db, const char *id, err_t *err);

/* Removes those of these runs that have ended, since a plan quotes its tape. */
bool store_replays_remove_of(db_t *db, const str_list_t *runs, err_t *err);

/* Their ids, the most recently changed first. */
bool store_replays_list(db_t *db, arena_t *arena, str_list_t *ids, err_t *err);

/* Removes those that have not changed since then. */
bool store_replays_purge(db_t *db, double before, err_t *err);
