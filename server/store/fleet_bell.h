/* How a node wakes the others of its fleet: PostgreSQL's LISTEN and NOTIFY. A thread with a connection of its own
 * sleeps until a notification comes, and sends this node's. A notification can be lost, and a pooler may carry none, so
 * whoever listens must also look by itself now and then. */
#pragma once

#include "store/db.h"

typedef struct fleet_bell fleet_bell_t;

/* `heard` comes on the bell's thread, for the rings of other processes. It comes for every kind each time that the
 * bell has connected, since rings may have been missed. `options` must outlast the bell. */
fleet_bell_t *fleet_bell_open(const db_options_t *options, void (*heard)(void *context, unsigned kind), void *context,
                              err_t *err);
void fleet_bell_close(fleet_bell_t *bell); /* NULL is ignored */

/* Call it outside any transaction. `bell` is NULL in a process that does not listen, which then waits for `db`. */
void fleet_bell_ring(fleet_bell_t *bell, db_t *db, unsigned kind);
