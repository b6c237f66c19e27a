#include "base/fs.h"
#include "base/thread.h"
#include "cli/demo.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

struct demo_provider {
    int listener;
    pthread_t thread;
    const json_t *answers;
};

/* The only client is our own gateway, which closes the connection once it has the answer. */
static void answer(int client, const json_t *body)
{
    arena_t arena = {0};
    char request[4096];
    str_t text = json_text(&arena, body);
    if (read(client, request, sizeof request) > 0)
        fs_write_fd(client, str_of(arena_printf(&arena,
                                                "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: "
                                                "close\r\ncontent-length: %zu\r\n\r\n%s",
                                                text.len, text.ptr)));
    while (read(client, request, sizeof request) > 0)
        continue;
    close(client);
    arena_free(&arena);
}

static void *serve(void *context)
{
    demo_provider_t *provider = context;
    int client;
    for (size_t i = 0;
         i < json_count(provider->answers) && (client = accept4(provider->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         i++)
        answer(client, json_at(provider->answers, i));
    return NULL;
}

demo_provider_t *demo_provider_start(arena_t *arena, const json_t *answers, const char **url, err_t *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    demo_provider_t *provider = ARENA_NEW(arena, demo_provider_t);
    provider->answers = answers;
    provider->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (provider->listener < 0 || bind(provider->listener, (struct sockaddr *)&address, size) != 0 ||
        listen(provider->listener, 1) != 0 ||
        getsockname(provider->listener, (struct sockaddr *)&address, &size) != 0) {
        err_format_errno(err, "cannot listen on the loopback");
        return NULL;
    }
    *url = arena_printf(arena, "http://127.0.0.1:%d", ntohs(address.sin_port));
    provider->thread = thread_start("demo", serve, provider);
    return provider;
}

void demo_provider_stop(demo_provider_t *provider)
{
    shutdown(provider->listener, SHUT_RDWR);
    pthread_join(provider->thread, NULL);
    close(provider->listener);
}
