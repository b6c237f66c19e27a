/* What the fleet's own files share. */
#pragma once

#ifndef INSIDE_FLEET
#error "only fleet/ may see this state"
#endif

#include "base/chores.h"
#include "base/thread.h"
#include "fleet/open_calls.h"

#define DEAD_MS 5000 /* a node whose beat stands still for so long is taken for dead */
#define DOUBT_MS 200 /* how often the other nodes are looked at while one of them may be dead or out of sync */
#define DRAIN_MS 50  /* how often the spool is tried while it has calls */

/* Another node's beat, as this one last saw it. */
typedef struct {
    const char *id;
    int64_t beat, since;
    bool heard; /* since the database last failed */
} seen_beat_t;

/* This node as one of several. */
typedef struct {
    fleet_t fleet; /* first, so that member_of can cast */
    db_t *writer_db;
    open_calls_t *open_calls;
    pthread_mutex_t tickers_lock; /* over the next two, which any thread may hasten while they are being stopped */
    ticker_t *watcher, *drainer;
    ticker_t *pulse;
    chores_t *drains;
    atomic_uint_fast64_t outages, in_sync_after; /* the fleet is in sync while they are equal */
    atomic_int_fast64_t outage_at, grants_everywhere, pulse_at, woke_at;

    /* The watcher's own. */
    uint64_t outages_seen;
    arena_t arena;
    LIST(seen_beat_t) seen;
} member_t;

static inline member_t *member_of(const fleet_t *fleet)
{
    return (member_t *)fleet;
}

/* single_node.c, member.c */
fleet_t *single_node_open(node_t *node);
/* Whether no other node has a call to append before this one. */
bool member_call_is_next(fleet_t *fleet, const open_call_t *call);
/* As ticker_hasten, for the member's watcher or drainer. It does nothing once that has been stopped. */
void member_hasten(member_t *member, ticker_t *const *ticker, int64_t ms);

/* takeover.c. One look at the other nodes, on the watcher's thread. */
void takeover_watch(void *context); /* the member */

/* spool.c. The first two are for the run's worker. */
bool spool_has_calls(const fleet_t *fleet, const char *run);
bool spool_add(fleet_t *fleet, const open_call_t *call, str_t packed, err_t *err);
void spool_drain(void *member);
void spool_close(const fleet_t *fleet);
/* A dead process's folder, and the runs that it has calls of. */
bool spool_list(const node_t *node, arena_t *arena, const char *dead_node, const char **folder, str_list_t *runs,
                err_t *err);
bool spool_inherit(fleet_t *fleet, const char *dead_node, err_t *err);
