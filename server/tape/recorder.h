/* Writing one run's tape. A recorder is a cache of what is stored: it can be closed at any time and opened again, in
 * this process or another. It locks the tape for each write, and first takes in what others have written. One thread
 * uses it at a time. */
#pragma once

#include "base/crypto.h"
#include "normalize/wire.h"
#include "scrub/scrub.h"
#include "store/db.h"
#include "tape/use.h"

typedef struct tape_recorder tape_recorder_t;

typedef struct {
    db_t *db;           /* a fleet's, which then holds the tape; or NULL */
    const char *folder; /* <data>/tapes/<run>/tape; made at the first write */
    const char *run, *session_id, *run_id, *sandbox_id, *provider; /* the ids may be NULL */
    const char *harness, *harness_digest;                          /* may be NULL */
    const char *cwd, *home; /* the agent's folders, which become placeholders; may be NULL */
    double started_at;
    rules_bundle_t *bundle; /* the one that the run began with; the recorder takes a reference */
    const json_t *extra;    /* more fields for the index, such as a fork's parent; may be NULL */
} tape_run_t;

/* Starts the tape, or goes on from its last entry, whatever its index says. Copies what it needs of `run`.
 * ERR_CONFLICT if the tape is final. */
tape_recorder_t *tape_recorder_open(const tape_run_t *run, err_t *err);

/* Forgets the recorder and writes nothing; flush first. */
void tape_recorder_close(tape_recorder_t *recorder);

typedef struct {
    tape_tokens_t tokens; /* also after an error, as far as the answer was read */
    bill_t bill;          /* empty after an error */
    bool repeats;         /* the answer has usage, which an earlier call was billed for */
    const json_t *resp;   /* as it is stored; NULL after an error */
    size_t seq;
    str_t model;         /* as it is stored; may be absent */
    const json_t *added; /* the items that the request added to its growing list, as parts; may be NULL */
    bool extends;        /* they follow an earlier step's */
    str_t answer_id;     /* the provider's own id for an answer that this call began, if it can be polled */
} tape_appended_t;

/* Normalizes the call and appends its entry. ERR_CONFLICT if the tape has become final. After any other error nothing
 * of the call is stored, the recorder is still good, and the caller notes a gap. `arena` is for scratch. */
bool tape_recorder_append(tape_recorder_t *recorder, const scrub_redactor_t *redactor, arena_t *arena,
                          const tape_call_t *call, tape_appended_t *appended, err_t *err);

/* Counts calls that were sent and are not on the tape. They reach the disk with the next flush. */
void tape_recorder_add_gap(tape_recorder_t *recorder, const char *reason, size_t count);

/* The tape in a folder is known to have had so many steps, or so many steps and gaps. Any that it lacks become gaps. */
void tape_recorder_expect_steps(tape_recorder_t *recorder, size_t steps);
void tape_recorder_expect_calls(tape_recorder_t *recorder, size_t steps, size_t gaps);

/* Sets a field of the index (copied), such as "exit_status". */
void tape_recorder_set(tape_recorder_t *recorder, const char *key, const json_t *value);

/* Sets one member of a field that is an object. With a NULL key it is numbered, from 00001, as it is written. */
void tape_recorder_set_in(tape_recorder_t *recorder, const char *field, const char *key, const json_t *value);

/* Adds a member that is numbered in the same way; ERR_LIMIT if the field has `most` already. It is safe from a crash at
 * once, unless the recorder then has notes. The index gets it with the next flush; in a fleet, with the finish. */
bool tape_recorder_add_numbered(tape_recorder_t *recorder, arena_t *arena, const char *field, const json_t *value,
                                size_t most, err_t *err);

/* Rewrites the index if it is behind. Appending leaves that to this call, so that a burst of calls pays for it once. */
bool tape_recorder_flush(tape_recorder_t *recorder, err_t *err);

/* Makes the tape final, seals it, and syncs it all to disk. `untrusted_reasons` is an array of strings, or NULL.
 * It may be tried again after an error. */
bool tape_recorder_finish(tape_recorder_t *recorder, const json_t *untrusted_reasons, const ed25519_key_t *seal_key,
                          err_t *err);

/* The index as it would be written now. Beyond the base format it has `gaps`, `rules` (the bundle's digest) and
 * `tokens` ({input, output, cache_read, cache_write}). */
json_t *tape_recorder_index(const tape_recorder_t *recorder, arena_t *arena);

const char *tape_recorder_model(const tape_recorder_t *recorder); /* as in the index; may be NULL */
size_t tape_recorder_steps(const tape_recorder_t *recorder);
bool tape_recorder_has_notes(const tape_recorder_t *recorder); /* gaps or fields that wait for a flush */
bool tape_recorder_is_stale(const tape_recorder_t *recorder);  /* it found its name on a newer run, so open another */
/* Takes in what other processes have written, as each write does first. */
bool tape_recorder_catch_up(tape_recorder_t *recorder, err_t *err);

/* What the steps add to the spending, from the first that was not forgotten. */
const tape_uses_t *tape_recorder_uses(const tape_recorder_t *recorder);
void tape_recorder_forget_uses(tape_recorder_t *recorder);

/* Gives up the memory that only makes it faster. */
void tape_recorder_shrink(tape_recorder_t *recorder);

/* The memory that it holds, for whoever decides which recorders to close. */
size_t tape_recorder_bytes(const tape_recorder_t *recorder);
