/* The admin API, and the model port's routes other than /model/. It knows nothing of the HTTP server.
 *
 * server/api/routes_NAME.c defines `const api_route_t api_routes_NAME[]`, ended by {0}. Handlers run on a small pool of
 * threads, so they may use the store and the disk; one that waits for long uses api_wait. */
#pragma once

#include "gateway/gateway.h"
#include "normalize/call.h"
#include "store/tokens.h"

#include <stdatomic.h>

#define API_MAX_BODY_BYTES ((size_t)4 << 20)
#define API_MAX_GRANT_BODY_BYTES ((size_t)32 << 20) /* from a grant: a hook is sent all that a tool is to write */
#define API_MAX_PENDING 4096                        /* requests, on each port; past that, 503 */

typedef struct api api_t;

typedef enum {
    API_ADMIN_PORT,
    API_MODEL_PORT,
    API_BOTH_PORTS, /* for a route */
} api_port_t;

typedef struct {
    int status;
    str_t content_type, body;
    LIST(header_t) headers; /* more, with names in lower case */
    bool is_streamed;       /* its body went through api_send */
    bool is_cut;            /* and is not whole, which the client must be able to tell */
} api_response_t;

/* ---- For handlers ---- */

/* Who may use a route. A role takes in those after it, and a route that says nothing is for admins. */
typedef enum {
    API_ADMIN,
    API_OPERATOR,
    API_VIEWER,
    API_METRICS,
    API_GRANT,  /* a grant's bearer, as `Authorization: Bearer` */
    API_ANYONE, /* or whom the handler accepts */
} api_access_t;

typedef struct {
    api_t *api;
    gateway_t *gateway;
    db_t *db;
    arena_t *arena; /* lives until the answer is sent */
    str_t method, path, query, body;
    const header_t *headers;
    size_t header_count;
    const store_token_t *token; /* who calls, on a route for a role */
    const store_grant_t *grant; /* on a route for a grant */
    const json_t *labels;       /* for a grant that a caller with scopes makes; see scope.c */
    void *state;                /* the handler's own, kept across api_wait */
    atomic_bool cancelled;      /* the client has gone */
    api_response_t response;    /* 204 until the handler sets it */
} api_request_t;

/* A route for a role also needs a rule in scope.c, which says what it is to a caller with scopes. */
typedef struct {
    const char *method;
    const char *path; /* "/api/runs/{run}": {name} is one segment, and a last {name...} is all the rest */
    api_access_t access;
    /* On false the answer is the error, with the status of its kind. */
    bool (*handle)(api_request_t *request, err_t *err);
    const char *summary;
    api_port_t port;
    const struct api_field *body; /* what the handler gives api_body, for the OpenAPI document */
    const char *query;    /* its parameters, as in "limit|after", of which any other is refused; NULL is none, or on a
                             route that is not for a role, any */
    bool audits_refusals; /* a known caller who is refused leaves a `run.refused` entry */
    bool streams_body;    /* the handler runs before the body has come, and reads it with api_receive; no {name} */
} api_route_t;

/* Every table of routes, ended by NULL. */
extern const api_route_t *const api_route_tables[];

/* Decoded, and free of NULs. A query parameter that is not there is NULL. */
const char *api_param(const api_request_t *request, const char *name);
const char *api_query(const api_request_t *request, const char *name);

/* Each label=KEY=VALUE, the one parameter that may be repeated. `*labels` is NULL if there is none. */
bool api_query_labels(const api_request_t *request, const json_t **labels, err_t *err);

/* These leave `*out` alone if the parameter is not there. */
bool api_query_bool(const api_request_t *request, const char *name, bool *out, err_t *err);
bool api_query_int(const api_request_t *request, const char *name, int64_t min, int64_t max, int64_t *out, err_t *err);
str_t api_header(const api_request_t *request, const char *name);

/* The secret in the request's `Authorization: Bearer` header; absent if it has no such header. */
str_t api_bearer(const api_request_t *request);

/* The token's person, for the audit log. */
const char *api_actor(const api_request_t *request);

/* Whether the caller's scopes hold what has these labels, and the replay of `run` that is recorded as `live_run`. For
 * handlers of lists. */
bool api_sees(const api_request_t *request, const json_t *labels);
bool api_sees_replay(const api_request_t *request, const char *run, const char *live_run);

/* For a handler that needs more than its route does: whether the caller has the role over this run, or with NULL, over
 * the whole gateway. The token's own `role` does not say, since a person may have it for another team alone. */
bool api_has_role(const api_request_t *request, store_role_t role, const char *run);

typedef enum {
    API_TEXT,     /* a string of 1 to 4,096 bytes, with no NUL */
    API_ID,       /* a string that is safe in a file name */
    API_TEXTS,    /* an array of up to 64 texts */
    API_COUNT,    /* a whole number, 0 or more */
    API_RATE,     /* a whole number, 1 or more */
    API_POSITIVE, /* a number above 0 */
    API_MONEY,    /* a number from 0 to BUDGET_MAX_COST */
    API_BOOL,
    API_OBJECT,
    API_ANY,
} api_type_t;

typedef struct api_field {
    const char *name;
    api_type_t type;
    bool required;
    const struct api_field *fields; /* of an object; NULL for any */
} api_field_t;

/* The body as an object with only these fields (ended by {0}); ERR_USAGE names the field. No body is {}, and a null
 * field is left out. With `fields` NULL, any object. */
json_t *api_body(api_request_t *request, const api_field_t *fields, err_t *err);

extern const api_field_t api_budget_fields[];
#define API_LIMIT_FIELDS                                                                                               \
    {.name = "budget", .type = API_OBJECT, .fields = api_budget_fields}, {.name = "models", .type = API_TEXTS},        \
    {                                                                                                                  \
        .name = "calls_per_minute", .type = API_RATE                                                                   \
    }

/* What a checked body says of a grant. */
store_grant_t api_grant_fields(arena_t *arena, const json_t *body);

/* Each gives true, for `return api_reply(…)`. Bytes are not copied: they are in the arena, or static. An error's
 * `code` may be NULL for the usual one of its status. */
bool api_reply(api_request_t *request, int status, const json_t *value);
bool api_reply_bytes(api_request_t *request, int status, const char *content_type, str_t bytes);
bool api_reply_error(api_request_t *request, int status, const char *code, const char *message);
void api_add_header(api_request_t *request, const char *name, const char *value);

/* For bodies that are too large to hold. Each waits for the client, and fails if it has gone.
 *
 * The first bytes that are sent take with them the status and headers of api_reply_bytes. If the handler then fails,
 * the answer is cut short. A piece that is received is good until the next, and is empty at the body's end. */
bool api_send(api_request_t *request, str_t bytes, err_t *err);
bool api_receive(api_request_t *request, str_t *piece, err_t *err);

/* A long poll: `return api_wait(…)` answers nothing yet and frees the thread. The handler runs again after api_notify
 * of that topic (even one that came while it ran) or after `ms`, perhaps sooner; never, if the client has gone. */
bool api_wait(api_request_t *request, const char *topic, int64_t ms);
int64_t api_waited_ms(const api_request_t *request); /* since the request came */
void api_notify(api_t *api, const char *topic);      /* from any thread; NULL for every topic */

/* What routes need that outlives a request: server/api/service_NAME.c defines `const api_service_t api_service_NAME`.
 * It is opened before the first request and closed after the last. */
typedef struct {
    void *(*open)(api_t *api, err_t *err);
    void (*close)(void *service);
    json_t *(*status)(void *service, arena_t *arena); /* its part of GET /api/status, under NAME; may be NULL */
    void (*metrics)(void *service, buf_t *out);       /* its part of GET /metrics; may be NULL */
} api_service_t;

/* What its `open` gave. */
void *api_service(const api_t *api, const api_service_t *service);
gateway_t *api_gateway(const api_t *api);

/* The gateway's status, with each service's. */
json_t *api_status(api_t *api, arena_t *arena);
void api_write_metrics(api_t *api, buf_t *out);

/* ---- For the HTTP server ---- */

api_t *api_open(gateway_t *gateway, err_t *err);

/* A token that is stored nowhere and ends with this process. Once only; `token` must outlive the API. */
const char *api_add_own_token(api_t *api, arena_t *arena, const store_token_t *token);
/* After the loop has stopped, and before gateway_close. Requests that are left get no answer. */
void api_close(api_t *api);

typedef struct {
    api_port_t port;
    str_t method, path, query; /* raw; the query without its "?" */
    const header_t *headers;   /* names in lower case */
    size_t header_count;
    str_t body;
    struct { /* for a request that the gateway makes of itself; else zeroed */
        const api_route_t *route;
        void (*prepare)(api_request_t *request, const void *given); /* sets the request's state, on the loop */
        const void *given;
    } own;
} api_incoming_t;

/* Called on the loop. What each is given is good only until it returns. */
typedef struct {
    void (*done)(void *context, const api_response_t *response);
    /* A handler that streams waits after each of these two, until api_resume. */
    void (*send)(void *context, const api_response_t *response, str_t piece);
    void (*receive)(void *context);
} api_client_t;

/* Whether the route takes its body through `receive`, so that the request is to be submitted without it. */
bool api_streams_body(api_port_t port, str_t method, str_t path);

/* On the loop. Copies `incoming`. `done` is called once, from a later gateway_poll, unless api_cancel comes first. */
api_request_t *api_submit(api_t *api, const api_incoming_t *incoming, const api_client_t *client, void *context);
void api_cancel(api_request_t *request);
/* After `send`, once there is room for more. After `receive`, with a piece of the body, or with none at its end. */
void api_resume(api_request_t *request, str_t received);

/* Appends {"error": {"code", "message"}}, with the usual code for that status. From any thread. */
void api_write_error(buf_t *out, int status, str_t message);
