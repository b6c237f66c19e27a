/* Starting a replay: a plan, and a grant whose calls it answers. */
#pragma once

#include "gateway/gateway.h"
#include "replay/plan.h"
#include "tape/seal.h"

/* How far a tape can be believed. */
typedef struct {
    json_t *index;
    json_t *untrusted_reasons; /* empty for a trusted one */
    bool vouched_for;          /* a trusted key sealed it */
} gateway_provenance_t;

/* Adds the seal keys that this gateway trusts. */
bool gateway_trusted_keys(gateway_t *gateway, arena_t *arena, str_list_t *trusted, err_t *err);

/* `row` is the store's, or has no name. `trusted` are seal keys. Fails if the seal does not fit. */
bool gateway_provenance(arena_t *arena, const char *folder, const store_run_t *row, const str_list_t *trusted,
                        gateway_provenance_t *provenance, err_t *err);

/* Of `grant`, the provider, harness, cwd and home are the recording's unless they are set. */
json_t *gateway_replay_add(gateway_t *gateway, arena_t *arena, replay_options_t options, const store_run_t *row,
                           const gateway_provenance_t *provenance, gateway_grant_request_t grant,
                           gateway_granted_t *granted, err_t *err);
