/* The model port and the admin port: one event loop, on a thread of its own, that relays calls for a gateway and hands
 * every other request to the API. HTTP/1.1 only. */
#pragma once

#include "base/err.h"
#include "config/settings.h"

extern const config_setting_t http_settings[];

struct api;
struct gateway;

typedef struct {
    const config_t *config; /* limits, the CA file and TLS. Read only while starting */
    struct gateway *gateway;
    struct api *api;          /* NULL: nothing but model calls and /healthz */
    const char *listen;       /* HOST:PORT of the model port; port 0 takes a free one. May be NULL */
    const char *admin_listen; /* may be NULL */
    const char *unix_path; /* the model port on a Unix socket as well, made here and removed at the end; may be NULL */
    bool plain;            /* no TLS, whatever the settings say: for a gateway that is private to one command */
} http_options_t;

typedef struct http_server http_server_t;

/* Binds, and starts the loop's thread, which takes no signals. The gateway and the API must outlive the server. A
 * reload of the gateway also reads the certificates again. The gateway is told where the model port listens. */
http_server_t *http_server_start(const http_options_t *options, err_t *err);

/* As really bound, such as "http://127.0.0.1:40123"; NULL for a port that is not there. */
const char *http_server_url(const http_server_t *server);
const char *http_server_admin_url(const http_server_t *server);

/* Stops accepting, and closes each connection once its request is answered. Returns at once. */
void http_server_drain(http_server_t *server);
bool http_server_is_drained(const http_server_t *server);

/* Drains, gives calls in flight up to `drain_ms` to end, cuts the rest, and frees the server. When it returns
 * the gateway has been handed every call. */
void http_server_stop(http_server_t *server, int64_t drain_ms);

/* Loads the certificates as starting would, and binds nothing. */
bool http_check_settings(const config_t *config, err_t *err);
