/* A request as libcurl's options, with each of its habits that would change the request turned off. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "client/internal.h"

#define DEFAULT_CONNECT_TIMEOUT_MS 30000
#define MAX_HEAD_BYTES (256 << 10)
#define MAX_UNDELIVERED_BYTES (192 << 10)

/* A handle keeps its buffers while its answer streams. Large ones save system calls, so the first few calls in flight
 * get them; the rest get libcurl's smallest, which keeps thousands of streams cheap. libcurl fills the whole upload
 * buffer before it sends any of it, so a still larger one would delay a long request. */
#define ROOMY_CALLS 16
#define ROOMY_UPLOAD_BYTES (256L << 10)
#define ROOMY_READ_BYTES (64L << 10)
#define TIGHT_BYTES (16L << 10)

static size_t on_header_line(char *bytes, size_t size, size_t count, void *user)
{
    client_call_t *call = user;
    str_t line = {bytes, size * count};
    if (call->stage != CALL_SENT)
        return line.len; /* a trailer */
    if (call->head.len + line.len > MAX_HEAD_BYTES)
        return 0;
    if (line.len > 2 || str_trim(line).len > 0) {
        buf_add(&call->head, line);
        return line.len;
    }
    long status = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status == 101)
        return 0; /* nobody asked for another protocol */
    if (status < 200) {
        call->head.len = 0;
    } else {
        call->stage = CALL_HEAD_READ;
        client_note_news(call);
    }
    return line.len;
}

static size_t on_body_bytes(char *bytes, size_t size, size_t count, void *user)
{
    client_call_t *call = user;
    /* Left alone, libcurl reads a fast peer a hundred times before it returns, and the owner cannot pause it sooner. */
    if (call->data.len >= MAX_UNDELIVERED_BYTES) {
        call->is_full = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    buf_add(&call->data, (str_t){bytes, size * count});
    client_note_news(call);
    return size * count;
}

/* When a kept connection dies without an answer, libcurl sends the request again: for a model call, a second bill. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's
static int before_request(void *user, char *peer_ip, char *local_ip, int peer_port, int local_port)
{
    (void)local_ip;
    client_call_t *call = user;
    if (call->stage != CALL_CONNECTING)
        return CURL_PREREQFUNC_ABORT;
    call->met_dead_connection = !client_socket_is_usable(call->client, peer_ip, peer_port, local_port);
    if (call->met_dead_connection)
        return CURL_PREREQFUNC_ABORT;
    call->stage = CALL_SENT;
    if (call->handler && call->handler->on_sending)
        call->handler->on_sending(call->user);
    return CURL_PREREQFUNC_OK;
}

static CURL *new_handle(client_t *client)
{
    CURL *easy = curl_easy_init();
    if (!easy)
        return NULL;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or cancelling would wait for a name lookup */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, 50L); /* under the minute after which load balancers close theirs */
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, client_use_roots);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, client->roots);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, client_open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, client);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, client_close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, client);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body_bytes);
    return easy;
}

static bool is_loopback(const char *url)
{
    const char *start = strstr(url, "://");
    start = start ? start + 3 : url;
    str_t authority = {start, strcspn(start, "/?#")};
    if (str_contains(authority, STR("@")))
        return false;
    str_t host = {start, strcspn(start, ":/?#")};
    char text[INET_ADDRSTRLEN] = "";
    uint8_t address[4];
    if (host.len < sizeof(text))
        memcpy(text, host.ptr, host.len);
    return str_eq_nocase(host, STR("localhost")) || str_starts(authority, STR("[::1]")) ||
           (inet_pton(AF_INET, text, address) == 1 && address[0] == 127);
}

static bool fits_on_a_line(str_t text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == '\r' || text.ptr[i] == '\n' || text.ptr[i] == '\0')
            return false;
    return true;
}

static bool add_line(client_call_t *call, const char *line)
{
    struct curl_slist *lines = curl_slist_append(call->request_headers, line);
    if (lines)
        call->request_headers = lines;
    return lines;
}

static bool has_header(const client_request_t *request, str_t name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (str_eq_nocase(request->headers[i].name, name))
            return true;
    return false;
}

static bool set_headers(client_call_t *call, const client_request_t *request)
{
    buf_t line = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < request->header_count; i++) {
        const header_t *header = &request->headers[i];
        line.len = 0;
        buf_add(&line, header->name);
        buf_add(&line, header->value.len ? STR(": ") : STR(";")); /* libcurl's spelling of an empty value */
        buf_add(&line, header->value);
        ok = fits_on_a_line(buf_str(&line)) && add_line(call, buf_cstr(&line));
    }
    buf_free(&line);
    /* A name with no value stops libcurl from adding that header. */
    return ok && add_line(call, "Expect:") && (has_header(request, STR("accept")) || add_line(call, "Accept:")) &&
           (has_header(request, STR("content-type")) || add_line(call, "Content-Type:"));
}

static void set_method_and_body(CURL *easy, const client_request_t *request)
{
    str_t method = str_of(request->method);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body.ptr ? request->body.ptr : "");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
    if (!request->body.ptr && !str_is(method, "POST") && !str_is(method, "PUT"))
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)str_is(method, "HEAD"));
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
}

/* Handles are used again, so once any call has had these, every call sets them. */
static void set_extras(client_t *client, CURL *easy, const client_request_t *request)
{
    client->has_extras = true;
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, (long)(request->stall_seconds > 0));
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, request->stall_seconds);
}

static bool refuse(client_call_t *call, const char *why)
{
    snprintf(call->why, sizeof(call->why), "%s", why);
    return false;
}

bool client_prepare(client_call_t *call, const client_request_t *request)
{
    client_t *client = call->client;
    CURL *easy = call->easy = client->spare_count ? client->spare[--client->spare_count] : new_handle(client);
    if (!easy || curl_easy_setopt(easy, CURLOPT_URL, request->url) != CURLE_OK)
        return refuse(call, "cannot set up the request");
    if (!set_headers(call, request))
        return refuse(call, "a header holds a line break");
    set_method_and_body(easy, request);

    bool roomy = client->call_count <= ROOMY_CALLS;
    int64_t connect_ms = request->connect_timeout_ms ? request->connect_timeout_ms : DEFAULT_CONNECT_TIMEOUT_MS;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->request_headers);
    curl_easy_setopt(easy, CURLOPT_PROXY, is_loopback(request->url) ? "" : NULL);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, roomy ? ROOMY_UPLOAD_BYTES : TIGHT_BYTES);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, roomy ? ROOMY_READ_BYTES : TIGHT_BYTES);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)connect_ms);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    if (request->stall_seconds || client->has_extras)
        set_extras(client, easy, request);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->why);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    return true;
}

void client_recycle(client_call_t *call)
{
    client_t *client = call->client;
    bool reusable = call->ended && call->code == CURLE_OK && !call->paused;
    if (reusable && client->spare_count < CLIENT_SPARE_HANDLES) {
        curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, NULL);
        client->spare[client->spare_count++] = call->easy;
    } else {
        curl_easy_cleanup(call->easy);
    }
    curl_slist_free_all(call->request_headers);
}
