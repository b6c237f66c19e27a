/* A run's tool calls, as its hook reports them and as its tape shows them. */
#pragma once

#include "gateway/gateway.h"

typedef struct {
    const char *tool, *args_hash;
    const char *id; /* may be NULL */

    const json_t *recorded; /* in a replay: the outcome to repeat, if there is one */
} gateway_tool_call_t;

/* Notes that the hook saw a call, and says whether untrusted text has entered the run. */
bool gateway_tools_saw_call(gateway_t *gateway, const store_grant_t *grant, bool *tainted, err_t *err);

/* Marks the run if the policies say that this tool's output taints it. */
bool gateway_tools_taint(gateway_t *gateway, const store_grant_t *grant, const char *tool, err_t *err);

/* Sets `call->recorded`. */
bool gateway_tools_find_recorded(gateway_t *gateway, arena_t *arena, const store_grant_t *grant,
                                 gateway_tool_call_t *call, err_t *err);

/* Keeps an outcome in the run's index, under `tool_calls`, with the step that asked for the call. */
bool gateway_tools_keep(gateway_t *gateway, const store_grant_t *grant, const json_t *outcome, err_t *err);
