/* A replay's plan: what was asked for, and how far it has got. It is all of a replay's state that outlasts a process.
 *
 * It is stored and shown as JSON (docs/replay.md), and only plan_json.c knows that spelling. The differences in it stay
 * JSON throughout: they are reports for people and for rules, in the shapes that explain.c and forgiven.c give them. */
#pragma once

#include "store/replays.h"

#define REPLAY_SCHEMA "hangar.replay/v1"
#define REPLAY_MODES "replay-strict|replay-prefix|fork" /* in the order of replay_mode_t */

typedef enum {
    REPLAY_STRICT, /* no call reaches the provider */
    REPLAY_PREFIX, /* a fork that replays the steps through `at_seq` */
    REPLAY_FORK,   /* a fork that skips them (splice.c) */
} replay_mode_t;

typedef enum {
    REPLAY_WAITING,
    REPLAY_REPLAYING,
    REPLAY_COMPLETE,
    REPLAY_DIVERGED,
    REPLAY_LIVE,
} replay_status_t;

typedef enum {
    REPLAY_TREES_UNKNOWN,
    REPLAY_TREES_EQUAL,
    REPLAY_TREES_DIFFER,
} replay_trees_t;

/* Takes an item out of a LIST. Those after it keep their order. */
#define REPLAY_TAKE_OUT(list, place)                                                                                   \
    memmove((list)->items + (place), (list)->items + (place) + 1, (--(list)->count - (place)) * sizeof(*(list)->items))

typedef LIST(size_t) replay_seqs_t;
typedef LIST(json_t *) replay_differences_t;

/* A step that counts as served though the agent has not asked for it. */
typedef struct {
    size_t seq;
    bool may_repeat;
} replay_passed_t;

/* Which strand of the tape one of the agent's conversations stands for, and where it is on that strand's route. */
typedef struct {
    size_t first;       /* the strand's first step */
    size_t opening;     /* how many items the agent's first request had, */
    const char *digest; /* and their digest */
    size_t stage;       /* in the route */
    size_t own;         /* how many items the agent had when it reached that stage */
    const char *tools;  /* the digest of the tools that it last offered */
} replay_link_t;

/* What only the gateway needs, and no user is shown. */
typedef struct {
    size_t revision; /* of the stored plan, so that a node sees when another has changed it */
    bool in_data;    /* the tape is the data folder's own, wherever that is moved; else it is in `folder` */
    const char *folder, *head, *rules; /* the tape's */
    const char *seed;                  /* of the ids that are made up */
    const char *cwd, *home;            /* the agent's */
    bool other_checkout;

    size_t passed_over; /* how many steps are in `passed` */
    LIST(replay_passed_t) passed;
    size_t passed_edits; /* not stored: how many entries the applied changes have added to `passed` or dropped */
    json_t *repeated;    /* its keys are the recorded tool decisions and refusals that have been given out */

    replay_trees_t trees;    /* at the last comparison */
    json_t *tree_difference; /* kept back until the end; may be NULL */
    bool advanced;           /* the tree has been brought to a snapshot */
    bool compared_outputs;   /* some tool's output did not come from the tape */

    size_t anchor; /* the step at which a replayed prefix went live */
    const char *say;
    size_t said_after;   /* how many items precede that message, */
    const char *said_in; /* and their digest */
    json_t *warm_up;     /* the registry's turns for the agent; may be NULL */
    LIST(replay_link_t) links;
} replay_private_t;

/* Texts that are not set are NULL, and such steps and times are 0. */
typedef struct {
    const char *id, *run, *live_run, *grant, *harness, *model;
    replay_mode_t mode;
    size_t steps, at_seq, live_at;
    bool tolerates_tools, live_on_divergence;
    bool strict; /* a doubtful difference is a divergence */
    str_list_t from_tape;
    bool has_todays_rules; /* the tape's own are not on this machine */
    bool untrusted;
    json_t *untrusted_reasons;
    double created_at, ended_at;

    replay_status_t status;
    replay_seqs_t served, spliced;
    size_t verified_through, live_since;
    json_t *divergence; /* may be NULL */
    replay_differences_t mismatches, forgiven;
    size_t forgiven_count, doubtful_count, from_tape_count;
    bool tree_compared, placeholders_unknown;
    const char *tree_left_behind;
    str_list_t notes;

    replay_private_t private;
    const json_t *stored; /* as it was read, or NULL. Fields that another version added or lacked stay that way */
} replay_plan_t;

typedef LIST(const replay_plan_t *) replay_plans_t;

/* What tells a plan that is in use from the stored one, so that a save need write only the difference. */
typedef struct {
    replay_plan_t plan;   /* a shallow copy as of the last save. Of its lists, only the counts hold */
    replay_link_t *links; /* they change in place, so they are copied */
    /* The saved items that were taken out since: by their places as the list then stood, and by their steps. */
    replay_seqs_t dropped_forgiven, dropped_passed;
    json_t *repeated; /* the keys that were added since; may be NULL */
    size_t room;      /* for how many bytes of changes; then the whole plan is written again */
} replay_saved_t;

typedef struct {
    const char *folder; /* of the tape */
    bool in_data;       /* it is the data folder's own, so the plan holds wherever that is moved */
    bool fork;
    size_t at_seq;
    size_t live_at; /* for a fork that skips the past, its point's step (fork.h); else 0 */
    bool tolerate_tools, live_on_divergence, past_gaps;
    bool strict;                      /* a doubtful difference is a divergence */
    bool other_checkout;              /* the files are not the recorded ones, so their times mean nothing */
    str_list_t from_tape;             /* patterns for the tool calls whose outputs come from the tape */
    const char *model, *say;          /* for a fork; may be NULL */
    const char *harness, *cwd, *home; /* the replaying agent's; may be NULL */
} replay_options_t;

/* Checks that the tape is whole and that the options fit it. `index` gets its index. Nothing is written. */
replay_plan_t *replay_plan_new(arena_t *arena, const replay_options_t *options, const json_t **index, err_t *err);

const char *replay_plan_folder(arena_t *arena, const char *data, const replay_plan_t *plan); /* of its tape */
bool replay_plan_write(db_t *db, const replay_plan_t *plan, err_t *err);
replay_plan_t *replay_plan_of(arena_t *arena, const char *id, const store_replay_t *stored, err_t *err);
replay_plan_t *replay_plan_read(arena_t *arena, db_t *db, const char *id, err_t *err);

/* plan_changes.c */
void replay_plan_mark_saved(replay_saved_t *saved, const replay_plan_t *plan);
void replay_plan_free_saved(replay_saved_t *saved);
bool replay_plan_save(db_t *db, replay_plan_t *plan, replay_saved_t *saved, err_t *err);
void replay_plan_drop_forgiven(arena_t *arena, replay_plan_t *plan, replay_saved_t *saved, size_t place);
void replay_plan_drop_passed(arena_t *arena, replay_plan_t *plan, replay_saved_t *saved, size_t seq);
size_t replay_plan_unpass(replay_private_t *private, size_t seq); /* the place that it had in `passed`, or SIZE_MAX */
/* Makes those of the stored changes that follow the plan's revision. */
bool replay_plan_catch_up(arena_t *arena, replay_plan_t *plan, const str_list_t *changes, err_t *err);
/* For how many bytes of changes a plan has room, once these are stored. */
size_t replay_plan_room(size_t room, const store_replay_t *stored);

bool replay_seqs_have(const replay_seqs_t *seqs, size_t seq);
size_t replay_difference_seq(const json_t *difference); /* 0 for NULL */

/* plan_json.c. The result points into `stored`. ERR_BROKEN names a field that is not what it should be. */
replay_plan_t *replay_plan_parse(arena_t *arena, const json_t *stored, err_t *err);
replay_plan_t *replay_plan_copy(arena_t *arena, const replay_plan_t *plan);
json_t *replay_plan_stored(arena_t *arena, const replay_plan_t *plan);
json_t *replay_plan_shown(arena_t *arena, const replay_plan_t *plan); /* without its private part */
/* A change has the form of a plan, with only the fields that differ, and in each list only what is new. */
json_t *replay_plan_change(arena_t *arena, const replay_plan_t *plan, const replay_saved_t *saved);
bool replay_plan_apply(arena_t *arena, replay_plan_t *plan, const json_t *change, err_t *err);
bool replay_mode_named(str_t name, replay_mode_t *mode);
