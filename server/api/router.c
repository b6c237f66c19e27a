/* From a request to its handler: the route, and who may use it. */
#include "api/internal.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "recorder/late_indexes.h"
#include "store/audit.h"
#include "signin/flow.h"
#include "signin/rights.h"

#define X(name) extern const api_route_t api_routes_##name[];
#include "routes.inc"
#undef X

const api_route_t *const api_route_tables[] = {
#define X(name) api_routes_##name,
#include "routes.inc"
#undef X
    NULL,
};

static const int statuses[] = {
    [ERR_FAILED] = 500, [ERR_USAGE] = 400, [ERR_NOT_FOUND] = 404,   [ERR_CONFLICT] = 409,
    [ERR_DENIED] = 403, [ERR_LIMIT] = 413, [ERR_UNAVAILABLE] = 503, [ERR_BROKEN] = 422,
};

static bool matches(api_exchange_t *exchange, const char *route_path)
{
    arena_t *arena = exchange->shown.arena;
    str_t pattern = str_of(route_path), path = exchange->shown.path, wanted, segment;
    exchange->params.count = 0;
    while (str_split(&pattern, '/', &wanted)) {
        bool takes_rest = str_ends(wanted, STR("...}"));
        str_t rest = path;
        if (!str_split(&path, '/', &segment))
            return false;
        if (!str_starts(wanted, STR("{"))) {
            if (!str_eq(wanted, segment))
                return false;
            continue;
        }
        const char *value = api_decode(arena, takes_rest ? rest : segment);
        if (!value || !*value)
            return false;
        LIST_PUSH(arena, &exchange->params,
                  (header_t){str_slice(wanted, 1, wanted.len - (takes_rest ? 4 : 1)), str_of(value)});
        if (takes_rest)
            return true;
    }
    return !str_split(&path, '/', &segment);
}

/* `allowed` gets the methods of the routes that have this path. */
static const api_route_t *find_route(api_exchange_t *exchange, buf_t *allowed)
{
    str_t method = str_is(exchange->shown.method, "HEAD") ? STR("GET") : exchange->shown.method;
    for (const api_route_t *const *table = api_route_tables; *table; table++) {
        for (const api_route_t *route = *table; route->path; route++) {
            if ((route->port != API_BOTH_PORTS && route->port != exchange->port) || !matches(exchange, route->path))
                continue;
            if (str_is(method, route->method))
                return route;
            buf_printf(allowed, "%s%s", allowed->len > 0 ? ", " : "", route->method);
        }
    }
    return NULL;
}

bool api_streams_body(api_port_t port, str_t method, str_t path)
{
    for (const api_route_t *const *table = api_route_tables; *table; table++) {
        for (const api_route_t *route = *table; route->path; route++) {
            if (route->streams_body && route->port == port && str_is(method, route->method) &&
                str_is(path, route->path))
                return true;
        }
    }
    return false;
}

static bool refuse(api_request_t *request, int status, const char *message)
{
    if (status == 401)
        api_add_header(request, "www-authenticate", "Bearer");
    api_reply_error(request, status, NULL, message);
    return false;
}

static bool let_grant_in(api_request_t *request, str_t bearer)
{
    store_grant_t *grant = ARENA_NEW(request->arena, store_grant_t);
    err_t err;
    request->grant = grant;
    return gateway_grant_of_bearer(request->gateway, request->arena, bearer, grant, &err) ||
           refuse(request, err.kind == ERR_DENIED ? 401 : 503, err.message);
}

static bool find_caller(api_request_t *request, str_t bearer, store_role_t needed, store_token_t *token, err_t *err)
{
    const config_t *config = gateway_config(request->gateway);
    if (api_find_own_token(request->api, bearer, token) ||
        store_token_find(request->db, request->arena, bearer, token, err))
        return true;
    if (err->kind != ERR_NOT_FOUND || !signin_is_on(config) ||
        !store_sign_in_find(request->db, request->arena, config_text(config, "sign_in.issuer"), bearer, token, err))
        return false;
    return signin_give_rights(config, request->arena, needed, token) ||
           err_set(err, ERR_NOT_FOUND, "none of this person's groups is listed any more");
}

static bool let_token_in(api_request_t *request, str_t bearer, api_access_t access)
{
    static const store_role_t needed[] = {[API_ADMIN] = STORE_ROLE_ADMIN,
                                          [API_OPERATOR] = STORE_ROLE_OPERATOR,
                                          [API_VIEWER] = STORE_ROLE_VIEWER,
                                          [API_METRICS] = STORE_ROLE_METRICS};
    store_token_t *token = ARENA_NEW(request->arena, store_token_t);
    err_t err;
    if (!find_caller(request, bearer, needed[access], token, &err))
        return err.kind == ERR_NOT_FOUND
                   ? refuse(request, 401, "this is not an API token; make one with `tapegate token add`")
                   : refuse(request, 503, err.message);
    if (token->expires_at > 0 && token->expires_at <= clock_now())
        return refuse(
            request, 401,
            arena_printf(request->arena, "this token expired at %s", clock_format(request->arena, token->expires_at)));
    request->token = token;
    return token->role >= needed[access] ||
           refuse(request, 403,
                  arena_printf(request->arena, "this needs the role %s, and the token's is %s",
                               store_role_name(needed[access]), store_role_name(token->role)));
}

str_t api_bearer(const api_request_t *request)
{
    str_t header = api_header(request, "authorization");
    if (!str_starts_nocase(header, STR("Bearer ")))
        return STR_NONE;
    return str_trim(str_slice(header, strlen("Bearer "), header.len));
}

static bool let_in(api_request_t *request, const api_route_t *route)
{
    str_t bearer = api_bearer(request);
    if (route->access == API_ANYONE)
        return true;
    if (!bearer.ptr)
        return refuse(request, 401, "send the token as `Authorization: Bearer TOKEN`");
    return route->access == API_GRANT ? let_grant_in(request, bearer) : let_token_in(request, bearer, route->access);
}

static const api_route_t *route_of(api_exchange_t *exchange)
{
    api_request_t *request = &exchange->shown;
    buf_t methods = {0};
    const api_route_t *route = find_route(exchange, &methods);
    str_t allowed = buf_finish(&methods, request->arena);
    if (route)
        return route;
    if (allowed.len > 0) {
        api_add_header(request, "allow", allowed.ptr);
        refuse(request, 405, arena_printf(request->arena, "this route takes %s", allowed.ptr));
    } else {
        refuse(request, 404,
               exchange->port == API_MODEL_PORT
                   ? "no such route; model calls go to /model/{provider}/, and the admin API has its own port"
                   : "no such route on the admin port");
    }
    return NULL;
}

/* Browsers and the senders of events add parameters of their own, to routes that filter nothing. */
static bool check_query(api_request_t *request, const api_route_t *route, err_t *err)
{
    return api_check_query(request, route->query || !request->token ? route->query : "", err);
}

static bool reads_open_runs(const api_route_t *route)
{
    static const str_t readers[] = {STR("/api/runs"), STR("/api/search"), STR("/api/replays"), STR("/api/spend")};
    str_t path = str_of(route->path);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (str_starts(path, readers[i]))
            return !str_ends(path, STR("/finish"));
    }
    return false;
}

static void answer(api_exchange_t *exchange)
{
    api_request_t *request = &exchange->shown;
    err_t err;
    /* A request that waited is checked again: its token may have been removed since. */
    exchange->route = exchange->route ? exchange->route : route_of(exchange);
    const api_route_t *route = exchange->route;
    if (!route || !let_in(request, route))
        return;
    if (reads_open_runs(route))
        late_indexes_ask(db_data(request->db));
    if (check_query(request, route, &err) && api_handle_in_scope(request, route, &err))
        return;
    exchange->topic = NULL;
    if (request->cancelled)
        return;
    if (statuses[err.kind] >= 500 || request->response.is_streamed)
        log_error("a request failed", LOG_CSTR("route", route->path), LOG_ERR(&err));
    if (request->response.is_streamed)
        request->response.is_cut = true;
    else
        api_reply_error(request, statuses[err.kind], NULL, err.message);
}

/* The entry has no message, which may quote a file or a pattern. Nobody without a token can fill the log this way. */
static void audit_refusal(api_request_t *request, const api_route_t *route)
{
    arena_t *arena = request->arena;
    const char *run = api_param(request, "run") ? api_param(request, "run") : api_query(request, "run");
    json_t *detail = json_object(arena);
    err_t err;
    json_set(arena, detail, "route", json_cstr(arena, arena_printf(arena, "%s %s", route->method, route->path)));
    json_set(arena, detail, "status", json_int(arena, request->response.status));
    store_audit_t entry = {"run.refused", api_actor(request), run && fs_name_is_safe(str_of(run)) ? run : NULL, detail};
    if (!store_audit_add(request->db, &entry, &err))
        log_error("could not audit a refusal", LOG_CSTR("route", route->path), LOG_ERR(&err));
}

void api_dispatch(api_exchange_t *exchange)
{
    api_request_t *request = &exchange->shown;
    answer(exchange);
    if (request->token && exchange->route->audits_refusals && request->response.status / 100 == 4)
        audit_refusal(request, exchange->route);
}
