#include "governance/words.h"

#define MAX_ID_BYTES 256
#define UNAVAILABLE "approval service unavailable"
#define TOOL_CALL_ONLY                                                                                                 \
    {                                                                                                                  \
        [GOVERNANCE_TOOL_CALL] = true                                                                                  \
    }
#define EVERY_KIND                                                                                                     \
    {                                                                                                                  \
        true, true, true, true, true                                                                                   \
    }

// clang-format off
const governance_failure_row_t governance_failures[GOVERNANCE_FAILURE_COUNT] = {
    /*                            name            reason                       retry  outage contract denies */
    [GOVERNANCE_NO_FAILURE]   = {NULL,           "not decided",               false, false, false, EVERY_KIND},
    [GOVERNANCE_UNREACHABLE]  = {"unreachable",  UNAVAILABLE,                 true,  true,  false, TOOL_CALL_ONLY},
    [GOVERNANCE_TIMEOUT]      = {"timeout",      UNAVAILABLE,                 true,  true,  false, TOOL_CALL_ONLY},
    [GOVERNANCE_SERVER_ERROR] = {"server_error", UNAVAILABLE,                 true,  true,  false, TOOL_CALL_ONLY},
    [GOVERNANCE_RATE_LIMITED] = {"rate_limited", UNAVAILABLE,                 true,  true,  false, TOOL_CALL_ONLY},
    [GOVERNANCE_AUTH]         = {"auth",         UNAVAILABLE,                 false, false, false, TOOL_CALL_ONLY},
    [GOVERNANCE_CONTRACT]     = {"contract",     UNAVAILABLE,                 false, false, true,  TOOL_CALL_ONLY},
    [GOVERNANCE_MALFORMED]    = {"malformed",    UNAVAILABLE,                 false, false, true,  TOOL_CALL_ONLY},
    [GOVERNANCE_CIRCUIT_OPEN] = {"circuit_open", UNAVAILABLE,                 true,  false, false, TOOL_CALL_ONLY},
    [GOVERNANCE_DEADLINE]     = {"deadline",     "nobody decided in time",    false, false, false, EVERY_KIND},
    [GOVERNANCE_POLICY]       = {"policy",       "a rule failed",             true,  false, false, TOOL_CALL_ONLY},
    [GOVERNANCE_OVERLOADED]   = {"overloaded",   UNAVAILABLE,                 true,  false, false, TOOL_CALL_ONLY},
    [GOVERNANCE_INTERNAL]     = {"internal",     "the decision was not kept", true,  false, false, TOOL_CALL_ONLY},
};
// clang-format on

const char *const governance_kind_names[] = {"job.release", "tool.call", "landing.approve", "egress.request",
                                             "secret.request"};
const char *const governance_mode_names[] = {"off", "shadow", "enforce"};
const char *const governance_outcome_names[] = {"deny", "wait", "allow"};
const char *const governance_source_names[] = {"fail_closed", "local", "workspace"};

bool governance_kind_parse(str_t name, governance_kind_t *kind, err_t *err)
{
    str_t prefix = STR(GOVERNANCE_WIRE_PREFIX);
    str_t bare = str_starts_nocase(name, prefix) ? str_slice(name, prefix.len, name.len) : name;
    for (*kind = 0; *kind < GOVERNANCE_KIND_COUNT; (*kind)++)
        if (str_eq_nocase(bare, str_of(governance_kind_names[*kind])))
            return true;
    *kind = GOVERNANCE_TOOL_CALL;
    return err_set(err, ERR_USAGE,
                   "unknown kind \"%.*s\"; use job.release, tool.call, landing.approve, egress.request or "
                   "secret.request",
                   STR_FMT(str_slice(name, 0, 64)));
}

bool governance_mode_parse(str_t name, governance_mode_t *mode, err_t *err)
{
    for (*mode = 0; *mode < GOVERNANCE_MODE_COUNT; (*mode)++)
        if (str_eq_nocase(name, str_of(governance_mode_names[*mode])))
            return true;
    *mode = GOVERNANCE_ENFORCE;
    return err_set(err, ERR_USAGE, "unknown mode \"%.*s\"; use off, shadow or enforce",
                   STR_FMT(str_slice(name, 0, 64)));
}

governance_failure_t governance_failure_of(const char *name)
{
    if (!name)
        return GOVERNANCE_NO_FAILURE;
    for (governance_failure_t failure = GOVERNANCE_UNREACHABLE; failure < GOVERNANCE_FAILURE_COUNT; failure++)
        if (strcmp(name, governance_failures[failure].name) == 0)
            return failure;
    return GOVERNANCE_INTERNAL;
}

bool governance_is_one_of(str_t text, const char *choices)
{
    str_t rest = str_of(choices), choice;
    while (str_split(&rest, '|', &choice))
        if (str_eq(choice, text))
            return true;
    return false;
}

bool governance_is_id(str_t text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] <= ' ' || text.ptr[i] > '~')
            return false;
    return text.len > 0 && text.len <= MAX_ID_BYTES;
}
