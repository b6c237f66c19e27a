/* A fleet's tapes, as the texts of their files. Writers hold db_exclusive on the run's name. */
#pragma once

#include "store/db.h"

/* A numbered member of an index's field that is not in the index yet, and follows those that are. */
typedef struct {
    str_t field, value;
} store_unindexed_t;

typedef LIST(store_unindexed_t) store_unindexed_list_t;

typedef struct {
    int64_t revision;     /* of the index; 0 if there is no tape */
    str_t index;          /* absent if its revision is the one that the caller has */
    str_t seal, location; /* absent until it is final, and until its steps have moved to that outbox */
    str_list_t entries;   /* the next few */
    bool has_copies;      /* some of them came from files, and so may not be canonical JSON */
    bool more;
    double started_at; /* of the run, which tells it from an earlier one of that name; 0 if there is none */
} store_tape_t;

/* What is newer than `revision` and the first `steps` steps, as of one moment. */
bool store_tape_read(db_t *db, arena_t *arena, const char *run, int64_t revision, size_t steps, store_tape_t *tape,
                     err_t *err);
/* The index and what it lacks, as of one moment, and no entries. */
bool store_tape_read_index(db_t *db, arena_t *arena, const char *run, store_tape_t *tape,
                           store_unindexed_list_t *unindexed, err_t *err);
/* Makes it the next revision. One with a seal must have the unindexed members, which are removed. ERR_CONFLICT if the
 * run has no row. */
bool store_tape_put_index(db_t *db, const char *run, str_t index, str_t seal, err_t *err);
/* ERR_CONFLICT if that step is taken. */
bool store_tape_add_step(db_t *db, const char *run, size_t seq, str_t call_id, str_t entry, err_t *err);
/* `may_add` is false while the fleet has a node of the first release, which would finish the run without them. */
bool store_tape_count_unindexed(db_t *db, const char *run, const char *field, size_t *count, bool *may_add, err_t *err);
/* `seq` is one more than their count. The tape must have an index. */
bool store_tape_add_unindexed(db_t *db, const char *run, const char *field, size_t seq, str_t value, err_t *err);
bool store_tape_has_call(db_t *db, const char *call_id, bool *has, err_t *err);
/* Its steps are now at `location`, and go from here. */
bool store_tape_move_out(db_t *db, const char *run, const char *location, err_t *err);
