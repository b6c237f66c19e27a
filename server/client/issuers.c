/* The two ways to ask for a credential: a command, and a form. */
#include "client/issuers.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/encode.h"
#include "base/spawn.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONNECT_MS 5000
#define LOOK_MS 10
#define LONGEST_CODE 60

/* Its stderr is dropped, since that may hold a secret. */
static int start(const char *command, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, broken_pipe;
    sigemptyset(&none);
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure = spawn_close_from(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &broken_pipe);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *argv[] = {"sh", "-c", (char *)command, NULL};
    if (!failure)
        failure = posix_spawn(child, "/bin/sh", &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* False at the pipe's end. */
static bool read_ready(int fd, buf_t *printed)
{
    while (printed->len <= ISSUER_MAX_BYTES && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0) {
        ssize_t count = read(fd, buf_reserve(printed, PIPE_BUF), PIPE_BUF);
        if (count <= 0)
            return false;
        printed->len += (size_t)count;
    }
    return true;
}

/* It waits for the command and not for the pipe, which a helper that the command left running may keep open. */
static bool collect(pid_t child, int fd, buf_t *printed, err_t *err)
{
    int64_t deadline = clock_monotonic_ms() + ISSUER_TIMEOUT_MS;
    int status = 0;
    pid_t ended = 0;
    while (ended == 0 && printed->len <= ISSUER_MAX_BYTES && clock_monotonic_ms() < deadline) {
        ended = waitpid(child, &status, WNOHANG);
        bool is_open = read_ready(fd, printed);
        if (ended == 0)
            poll(&(struct pollfd){.fd = is_open ? fd : -1, .events = POLLIN}, 1, is_open ? LOOK_MS : 1);
    }
    if (ended == 0) {
        kill(-child, SIGKILL);
        waitpid(child, &status, 0);
    }
    if (printed->len > ISSUER_MAX_BYTES)
        return err_set(err, ERR_DENIED, "it printed more than %zu bytes", ISSUER_MAX_BYTES);
    if (ended == 0)
        return err_set(err, ERR_UNAVAILABLE, "it did not end within %d seconds", ISSUER_TIMEOUT_MS / 1000);
    return status == 0 || err_set(err, ERR_DENIED, "it ended with status %d; run it yourself to see why",
                                  WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

bool issuer_run(arena_t *arena, const char *command, str_t *output, err_t *err)
{
    int ends[2];
    pid_t child = 0;
    buf_t printed = {0};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_errno(err, "cannot make a pipe");
    int failure = start(command, ends[1], &child);
    close(ends[1]);
    errno = failure;
    bool ok = failure ? err_errno(err, "cannot start /bin/sh") : collect(child, ends[0], &printed, err);
    close(ends[0]);
    *output = arena_str(arena, buf_str(&printed));
    crypto_wipe(printed.ptr, printed.len);
    buf_free(&printed);
    return ok;
}

bool issuer_post(const char *url, const char *ca_file, const str_t *form, size_t count, arena_t *arena,
                 client_answer_t *answer, err_t *err)
{
    client_t *client = client_open(&(client_options_t){.ca_file = ca_file}, err);
    if (!client)
        return false;
    buf_t body = {0};
    encode_form(&body, form, count);
    client_request_t request = {
        .url = url,
        .headers = &(header_t){STR("content-type"), STR("application/x-www-form-urlencoded")},
        .header_count = 1,
        .body = buf_str(&body),
        .connect_timeout_ms = CONNECT_MS,
        .timeout_ms = ISSUER_TIMEOUT_MS,
    };
    bool ok = client_fetch(client, &request, ISSUER_MAX_BYTES, arena, answer, err) || err_wrap(err, "%s", url);
    client_close(client);
    crypto_wipe(body.ptr, body.len);
    buf_free(&body);
    return ok;
}

bool issuer_refused(const char *url, int status, str_t code, err_t *err)
{
    bool is_word = code.len > 0 && code.len <= LONGEST_CODE;
    for (size_t i = 0; i < code.len; i++)
        is_word = is_word && (isalpha((unsigned char)code.ptr[i]) || code.ptr[i] == '_');
    code = is_word ? code : STR("no credential");
    return err_set(err, status >= 500 || status == 429 ? ERR_UNAVAILABLE : ERR_DENIED,
                   "%s answered with status %d and %.*s", url, status, STR_FMT(code));
}
