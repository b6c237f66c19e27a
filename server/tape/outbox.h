#pragma once

#include "json/json.h"

/* Copies a final tape to <outbox>/v1/tapes/{date}/<run>/tape/, the index last, so that a tape with an index is whole.
 * The date is that of `finished_at`, in UTC. Safe to repeat. */
bool tape_outbox_write(const char *outbox, const char *folder, err_t *err);
