/* Requests on their way from the loop to a handler's thread and back.
 *
 * Each port has its own threads, started as they are needed, so that agents cannot starve operators. On the model port
 * a handler may run a slow rule or wait for its run's queue, so the requests of one bearer get only a few threads
 * between them, and the rest of that bearer's wait in a line of its own. */
#include "api/internal.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/thread.h"

#include <stddef.h>
#include <stdlib.h>
#include <sys/queue.h>

#define MAX_THREADS 128 /* for each port */
#define MAX_THREADS_PER_CALLER 4
#define MAX_PENDING_PER_CALLER (API_MAX_PENDING / 4)

#define X(name) extern const api_service_t api_service_##name;
#include "services.inc"
#undef X

static const struct {
    const char *name;
    const api_service_t *service;
} services[] = {
#define X(name) {#name, &api_service_##name},
#include "services.inc"
#undef X
    {NULL, NULL},
};

TAILQ_HEAD(line, pending);

typedef struct {
    digest_t bearer_hash;
    size_t pending;
    size_t admitted; /* of those, the ones that are ready or with a thread */
    struct line line;
} caller_t;

typedef struct pending {
    api_exchange_t exchange;
    caller_t *caller; /* NULL on the admin port, and without a bearer */
    arena_t arena;
    int64_t wake_at;
    loop_mail_t mail;
    TAILQ_ENTRY(pending) link;
} pending_t;

typedef struct {
    api_t *api;
    pthread_cond_t wake;
    struct line ready, waiting;
    map_t callers; /* by their bearers' hashes, while they have a request here */
    size_t ready_count, pending, idle, thread_count;
    pthread_t threads[MAX_THREADS];
} pool_t;

struct api {
    gateway_t *gateway;
    void *states[COUNT_OF(services)];
    pthread_mutex_t lock;
    pool_t pools[2];
    uint64_t notices;
    bool closing;
    store_token_t own_token; /* has no name if there is none */
    digest_t own_hash;
};

static void *serve(void *context);

static void make_ready(pool_t *pool, pending_t *pending)
{
    caller_t *caller = pending->caller;
    if (caller && caller->admitted == MAX_THREADS_PER_CALLER) {
        TAILQ_INSERT_TAIL(&caller->line, pending, link);
        return;
    }
    if (caller)
        caller->admitted++;
    TAILQ_INSERT_TAIL(&pool->ready, pending, link);
    if (++pool->ready_count > pool->idle && pool->thread_count < MAX_THREADS && !pool->api->closing)
        pool->thread_count += thread_try_start("api", serve, pool, &pool->threads[pool->thread_count]);
    pthread_cond_signal(&pool->wake);
}

static void admit_next(pool_t *pool, caller_t *caller)
{
    pending_t *next = TAILQ_FIRST(&caller->line);
    caller->admitted--;
    if (!next)
        return;
    TAILQ_REMOVE(&caller->line, next, link);
    make_ready(pool, next);
}

static caller_t *caller_of(pool_t *pool, const digest_t *bearer_hash)
{
    caller_t *caller = map_get(&pool->callers, str_of(bearer_hash->hex));
    if (caller)
        return caller;
    caller = NEW(caller_t);
    caller->bearer_hash = *bearer_hash;
    TAILQ_INIT(&caller->line);
    map_put(&pool->callers, str_of(caller->bearer_hash.hex), caller);
    return caller;
}

/* False if the port, or this bearer, has no room for it. */
static bool take_in(pool_t *pool, pending_t *pending, const digest_t *bearer_hash)
{
    if (pool->pending == API_MAX_PENDING)
        return false;
    caller_t *caller = bearer_hash ? caller_of(pool, bearer_hash) : NULL;
    if (caller && caller->pending == MAX_PENDING_PER_CALLER)
        return false;
    if (caller)
        caller->pending++;
    pending->caller = caller;
    pool->pending++;
    make_ready(pool, pending);
    return true;
}

static void send_back(pool_t *pool, pending_t *pending)
{
    caller_t *caller = pending->caller;
    pool->pending--;
    if (caller && --caller->pending == 0)
        free(map_remove(&pool->callers, str_of(caller->bearer_hash.hex)));
    loop_post(gateway_loop(pool->api->gateway), &pending->mail);
}

/* Those that wait on `topic` (NULL for all), or else those whose time has come. Gives the next such time. */
static int64_t wake_waiting(pool_t *pool, bool notified, const char *topic)
{
    int64_t now = clock_monotonic_ms(), soonest = now + INT32_MAX;
    for (pending_t *pending = TAILQ_FIRST(&pool->waiting), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, link);
        if (pending->wake_at <= now || (notified && (!topic || strcmp(topic, pending->exchange.topic) == 0))) {
            TAILQ_REMOVE(&pool->waiting, pending, link);
            make_ready(pool, pending);
        } else if (pending->wake_at < soonest) {
            soonest = pending->wake_at;
        }
    }
    return soonest;
}

static void handle(pool_t *pool, pending_t *pending)
{
    api_t *api = pool->api;
    uint64_t notices = api->notices;
    bool cancelled = pending->exchange.shown.cancelled;
    pthread_mutex_unlock(&api->lock);
    pending->exchange.topic = NULL;
    if (!cancelled)
        api_dispatch(&pending->exchange);
    pthread_mutex_lock(&api->lock);
    if (pending->caller)
        admit_next(pool, pending->caller);
    if (pending->exchange.topic) {
        bool again = notices != api->notices || pending->exchange.shown.cancelled;
        pending->wake_at = again ? 0 : clock_monotonic_ms() + pending->exchange.wait_ms;
        TAILQ_INSERT_TAIL(&pool->waiting, pending, link);
        pthread_cond_signal(&pool->wake);
    } else {
        send_back(pool, pending);
    }
}

static void *serve(void *context)
{
    pool_t *pool = context;
    pthread_mutex_lock(&pool->api->lock);
    while (!pool->api->closing) {
        int64_t deadline = wake_waiting(pool, false, NULL);
        pending_t *pending = TAILQ_FIRST(&pool->ready);
        if (pending) {
            TAILQ_REMOVE(&pool->ready, pending, link);
            pool->ready_count--;
            handle(pool, pending);
        } else {
            pool->idle++;
            thread_wait_until(&pool->wake, &pool->api->lock, deadline);
            pool->idle--;
        }
    }
    pthread_mutex_unlock(&pool->api->lock);
    return NULL;
}

static void free_pending(pending_t *pending)
{
    api_stream_close(&pending->exchange.stream);
    arena_free(&pending->arena);
    free(pending);
}

static void deliver(loop_mail_t *mail)
{
    pending_t *pending = (pending_t *)((char *)mail - offsetof(pending_t, mail));
    if (pending->exchange.client)
        pending->exchange.client->done(pending->exchange.context, &pending->exchange.shown.response);
    free_pending(pending);
}

static pending_t *new_pending(api_t *api, const api_incoming_t *incoming)
{
    pending_t *pending = NEW(pending_t);
    arena_t *arena = &pending->arena;
    header_t *headers = ARENA_ARRAY(arena, header_t, incoming->header_count);
    for (size_t i = 0; i < incoming->header_count; i++)
        headers[i] =
            (header_t){arena_str(arena, incoming->headers[i].name), arena_str(arena, incoming->headers[i].value)};
    pending->exchange = (api_exchange_t){.port = incoming->port, .came_at = clock_monotonic_ms()};
    pending->exchange.shown = (api_request_t){.api = api,
                                              .gateway = api->gateway,
                                              .db = gateway_db(api->gateway),
                                              .arena = arena,
                                              .method = arena_str(arena, incoming->method),
                                              .path = arena_str(arena, incoming->path),
                                              .query = arena_str(arena, incoming->query),
                                              .body = arena_str(arena, incoming->body),
                                              .headers = headers,
                                              .header_count = incoming->header_count,
                                              .response.status = 204};
    pending->mail.deliver = deliver;
    api_stream_open(&pending->exchange.stream);
    pending->exchange.route = incoming->own.route;
    if (incoming->own.route)
        incoming->own.prepare(&pending->exchange.shown, incoming->own.given);
    return pending;
}

api_request_t *api_submit(api_t *api, const api_incoming_t *incoming, const api_client_t *client, void *context)
{
    pending_t *pending = new_pending(api, incoming);
    pool_t *pool = &api->pools[incoming->port];
    pending->exchange.client = client;
    pending->exchange.context = context;
    str_t bearer = incoming->port == API_MODEL_PORT ? api_bearer(&pending->exchange.shown) : STR_NONE;
    digest_t bearer_hash = bearer.len > 0 ? sha256_of(bearer) : (digest_t){0};
    pthread_mutex_lock(&api->lock);
    if (!take_in(pool, pending, bearer.len > 0 ? &bearer_hash : NULL)) {
        api_reply_error(&pending->exchange.shown, 503, "unavailable", "too many requests are waiting; try again");
        loop_post(gateway_loop(api->gateway), &pending->mail);
    }
    pthread_mutex_unlock(&api->lock);
    return &pending->exchange.shown;
}

void api_cancel(api_request_t *request)
{
    pending_t *pending = (pending_t *)request;
    api_t *api = request->api;
    pending->exchange.client = NULL;
    pthread_mutex_lock(&api->lock);
    pending->exchange.shown.cancelled = true;
    pending->wake_at = 0;
    pthread_cond_signal(&api->pools[pending->exchange.port].wake);
    pthread_mutex_unlock(&api->lock);
    api_resume(request, STR_NONE);
}

void api_notify(api_t *api, const char *topic)
{
    pthread_mutex_lock(&api->lock);
    api->notices++;
    for (size_t i = 0; i < COUNT_OF(api->pools); i++)
        wake_waiting(&api->pools[i], true, topic);
    pthread_mutex_unlock(&api->lock);
}

api_t *api_open(gateway_t *gateway, err_t *err)
{
    api_t *api = NEW(api_t);
    api->gateway = gateway;
    pthread_mutex_init(&api->lock, NULL);
    for (pool_t *pool = api->pools; pool < api->pools + COUNT_OF(api->pools); pool++) {
        pool->api = api;
        thread_condition_init(&pool->wake);
        TAILQ_INIT(&pool->ready);
        TAILQ_INIT(&pool->waiting);
        pool->threads[pool->thread_count++] = thread_start("api", serve, pool);
    }
    for (size_t i = 0; services[i].name; i++) {
        api->states[i] = services[i].service->open(api, err);
        if (!api->states[i]) {
            api_close(api);
            return NULL;
        }
    }
    return api;
}

const char *api_add_own_token(api_t *api, arena_t *arena, const store_token_t *token)
{
    const char *secret = store_token_secret(arena);
    pthread_mutex_lock(&api->lock);
    api->own_token = *token;
    api->own_hash = sha256_of(str_of(secret));
    pthread_mutex_unlock(&api->lock);
    return secret;
}

bool api_find_own_token(api_t *api, str_t secret, store_token_t *token)
{
    pthread_mutex_lock(&api->lock);
    bool found = api->own_token.name && crypto_equal(str_of(api->own_hash.hex), str_of(sha256_of(secret).hex));
    if (found)
        *token = api->own_token;
    pthread_mutex_unlock(&api->lock);
    return found;
}

static void free_line(struct line *line)
{
    for (pending_t *pending = TAILQ_FIRST(line), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, link);
        free_pending(pending);
    }
}

void api_close(api_t *api)
{
    pool_t *end = api->pools + COUNT_OF(api->pools);
    pthread_mutex_lock(&api->lock);
    api->closing = true;
    for (pool_t *pool = api->pools; pool < end; pool++)
        pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&api->lock);
    for (pool_t *pool = api->pools; pool < end; pool++) {
        for (size_t i = 0; i < pool->thread_count; i++)
            pthread_join(pool->threads[i], NULL);
    }
    for (size_t i = COUNT_OF(services); i-- > 0;) {
        if (api->states[i])
            services[i].service->close(api->states[i]);
    }
    for (pool_t *pool = api->pools; pool < end; pool++) {
        size_t cursor = 0;
        for (const map_entry_t *entry; (entry = map_next(&pool->callers, &cursor));) {
            free_line(&((caller_t *)entry->value)->line);
            free(entry->value);
        }
        map_free(&pool->callers);
        free_line(&pool->ready);
        free_line(&pool->waiting);
    }
    free(api);
}

void *api_service(const api_t *api, const api_service_t *service)
{
    size_t index = 0;
    while (services[index].service != service)
        index++;
    return api->states[index];
}

gateway_t *api_gateway(const api_t *api)
{
    return api->gateway;
}

json_t *api_status(api_t *api, arena_t *arena)
{
    json_t *status = gateway_status(api->gateway, arena);
    for (size_t i = 0; services[i].name; i++) {
        if (services[i].service->status)
            json_set(arena, status, services[i].name, services[i].service->status(api->states[i], arena));
    }
    return status;
}

void api_write_metrics(api_t *api, buf_t *out)
{
    for (size_t i = 0; services[i].name; i++) {
        if (services[i].service->metrics)
            services[i].service->metrics(api->states[i], out);
    }
}
