/* The other nodes, as the rest of a gateway sees them.
 *
 * A gateway on PostgreSQL is a member of a fleet (member.c), and one on SQLite is a single node (single_node.c). Both
 * fill the same table, so no caller asks which it has. Where the two must differ, add a member to the table.
 *
 * The recorder and the loop stand above this layer and call down into it. What it needs from them is in two small
 * tables, which gateway/gateway.c fills. */
#pragma once

#include "node/node.h"
#include "rules/rules.h"
#include "store/runs.h"

#define FLEET_DECISION_LAG 0.05 /* seconds by which a decision allows for the clocks of other nodes */
#define FLEET_PATIENCE 2.0      /* seconds that a decision waits for a call that is known to have ended */

typedef struct fleet fleet_t;

/* A call that this node has taken, and that is not yet on a tape. */
typedef struct {
    call_id_t id;
    const char *run, *grant;     /* `grant` may be NULL */
    double started_at, ended_at; /* `ended_at` is 0 while it is in flight */
    size_t request_bytes;        /* by which it is charged if its node dies */
} open_call_t;

typedef enum {
    ANNOUNCEMENT_PENDING,
    ANNOUNCEMENT_STORED,
    ANNOUNCEMENT_STUCK, /* the database is away, or too slow to wait for */
} announcement_state_t;

/* What to do with a call that has ended. */
typedef enum {
    FLEET_APPEND_NOW,
    FLEET_ASK_AGAIN, /* in a few milliseconds: another node has an earlier call of the run to append */
    FLEET_SPOOL,
} fleet_order_t;

/* What the store's taint of a session does not show yet. */
typedef struct {
    bool has_unread_call, has_pending_taint;
} fleet_backlog_t;

struct recorder;
struct open_run;
struct loop;

/* Each is the function recorder_NAME of recorder/recorder.h. */
typedef struct {
    struct recorder *self;
    bool (*with_run)(struct recorder *self, const char *run, bool (*work)(struct open_run *, void *, err_t *),
                     void *context, err_t *err);
    bool (*append_spooled)(struct open_run *run, call_id_t id, const char *path);
    bool (*add_lost_call)(struct recorder *self, const char *run, const char *grant, size_t request_bytes,
                          const char *reason, err_t *err);
    bool (*read_ended_calls)(struct recorder *self, const char *session, const char *sandbox_run,
                             bool *has_pending_taint, err_t *err);
} fleet_recorder_t;

/* Each is the function loop_NAME of proxy/loop.h. */
typedef struct {
    struct loop *self;
    size_t (*wait_for_calls)(struct loop *self, const char *run, int64_t ms, bool finishes);
    void (*release_withheld_soon)(struct loop *self);
    void (*refresh_grants_soon)(struct loop *self);
} fleet_loop_t;

struct fleet {
    node_t *node;
    fleet_recorder_t recorder; /* these two are set before `start` */
    fleet_loop_t loop;

    /* ---- Facts that never change ---- */
    const char *node_name; /* by which other nodes know this one, or NULL */
    db_t *tape_db;         /* which stores open tapes; NULL if they are folders */
    int64_t least_workers;
    int64_t grants_poll_ms;     /* how often a node that hears others reads the grants' changes anyway */
    int64_t rules_poll_ms;      /* the same for the rules in force */
    int64_t hook_count_wait_ms; /* how long a hook waits for its call to be counted */
    bool caches_every_grant;    /* since a grant's first call on this node may come while the database is away */
    bool others_finish_runs;    /* at any moment, and from what is stored alone */
    bool others_serve_replays;  /* so a replay's calls, and its state, move between nodes */
    bool others_ask_tower;      /* so what is owed to it may be on its way from another node */
    bool waits_out_outages;     /* what cannot be written while the store is away is tried again, and is no gap */
    bool has_one_data_folder;   /* which every process on the store sees */

    /* ---- Its life: it stops before the recorder's workers do, and leaves after them ---- */
    void (*start)(fleet_t *fleet);
    void (*stop)(fleet_t *fleet);
    bool (*leave)(fleet_t *fleet); /* false if it leaves work for the next process on this data folder */
    void (*close)(fleet_t *fleet);

    /* ---- Its health. Any thread may ask, the loop too ---- */

    /* Whether the cached grants can be trusted: not past grants.grace, nor just after this process stood still. */
    bool (*knows_grants)(const fleet_t *fleet);
    /* Whether a query is known to be in vain, and might take a timeout to fail. */
    bool (*is_cut_off)(const fleet_t *fleet);
    /* False from a failure of the database until every node has since reported its open calls. */
    bool (*is_in_sync)(const fleet_t *fleet);
    double (*seconds_since_outage)(const fleet_t *fleet);
    void (*note_outage)(fleet_t *fleet);

    /* ---- Open calls. The loop may call the first four, which never wait ---- */

    /* Tells the other nodes of a call, or of its end. Gives the announcement's number, or 0 if nobody is to be told. */
    uint64_t (*announce)(fleet_t *fleet, const open_call_t *call);
    announcement_state_t (*announcement_state)(const fleet_t *fleet, uint64_t announcement);
    void (*close_call)(fleet_t *fleet, call_id_t id);
    /* Whether the other nodes would count this one's open calls if it died now. */
    bool (*guards_calls)(const fleet_t *fleet);
    /* These three are for the worker of the call's run. */
    fleet_order_t (*order_of)(fleet_t *fleet, const open_call_t *call);
    bool (*spool)(fleet_t *fleet, const open_call_t *call, str_t packed, err_t *err);
    /* Whether a call of the run that ended before then waits in the spool or on another node, or may do so. */
    bool (*has_unwritten_call)(fleet_t *fleet, const char *run, double before);
    /* Takes over the spool that a dead process left in this data folder. */
    bool (*inherit_spool)(fleet_t *fleet, const char *dead_node, err_t *err);
    /* Whether a call became a step. It cannot be one of the first `after_step`. */
    bool (*tape_has_call)(const fleet_t *fleet, const char *run, size_t after_step, call_id_t id);

    /* ---- Waiting, on any thread but the loop and the workers ---- */

    /* Waits until every node goes by that version of the grants; 0 is for the newest. */
    bool (*wait_for_grants)(fleet_t *fleet, int64_t version, err_t *err);
    /* Waits, for FLEET_PATIENCE at most, until the run's next job here would see the calls that have ended anywhere. */
    void (*wait_for_ended_calls)(fleet_t *fleet, const char *run);
    /* The same, with the calls that end within `ms`. */
    void (*wait_for_ending_calls)(fleet_t *fleet, const char *run, int64_t ms);
    /* Waits, for a moment at most, until the ended calls of every run are on their tapes. */
    void (*wait_for_every_run)(fleet_t *fleet);
    /* Before a finish: waits up to `ms` for the run's calls on any node, and counts those still in flight.
     * ERR_UNAVAILABLE if one has ended and is not yet written. */
    bool (*wait_until_idle)(fleet_t *fleet, const char *run, int64_t ms, size_t *in_flight, err_t *err);
    /* For a session that has no call in flight on this node. Read its taint from the store afterwards. */
    bool (*find_backlog)(fleet_t *fleet, const char *session, const char *sandbox_run, fleet_backlog_t *backlog,
                         err_t *err);

    /* ---- What the nodes share ---- */

    /* Tells the other nodes at once which grants this one goes by, and whether it is a server. */
    void (*beat_soon)(fleet_t *fleet);
    /* Adds `more` to a run's counts. `sums` comes with this node's own, and leaves with those of all nodes. */
    bool (*count_tools)(fleet_t *fleet, const char *run, store_tool_counts_t more, store_tool_counts_t *sums,
                        err_t *err);
    /* As store_rules_put and store_rules_get. A single node's revision is always 0. */
    bool (*put_rules)(fleet_t *fleet, const rules_bundle_t *bundle, bool only_if_new, int64_t *revision, err_t *err);
    bool (*get_rules)(fleet_t *fleet, arena_t *arena, int64_t *revision, str_t *digest, err_t *err);
};

/* Chooses by the node's store, which `store` opened. It starts no thread. */
fleet_t *fleet_open(node_t *node, db_options_t store, err_t *err);
