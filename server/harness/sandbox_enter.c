/* Inside the sandbox: its loopback is its own, so a port there is relayed to the gateway's Unix socket. */
#include "base/fs.h"
#include "harness/sandbox.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static void pump(int from, int to)
{
    char bytes[65536];
    for (ssize_t got; (got = read(from, bytes, sizeof bytes)) > 0 && fs_write_fd(to, (str_t){bytes, (size_t)got});)
        continue;
    shutdown(to, SHUT_WR);
}

static void relay(int client, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int gateway = socket(AF_UNIX, SOCK_STREAM, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (gateway < 0 || connect(gateway, (struct sockaddr *)&address, sizeof address) != 0)
        return;
    if (fork() == 0)
        pump(client, gateway);
    else
        pump(gateway, client);
}

/* It ends with the sandbox. */
static _Noreturn void accept_for_ever(int listener, const char *path)
{
    setsid();
    signal(SIGCHLD, SIG_IGN);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (client >= 0 && fork() == 0) {
            relay(client, path);
            _exit(0);
        }
        if (client >= 0)
            close(client);
    }
}

bool harness_sandbox_enter(const char *socket_path, const char *port, char *const *command, err_t *err)
{
    int64_t number;
    if (!str_to_int(str_of(port), &number) || number < 1 || number > UINT16_MAX)
        return err_set(err, ERR_USAGE, "a port is a number from 1 to 65535");
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)number), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return err_errno(err, "cannot listen inside the sandbox");
    /* Through a second child, so that the command has no child that it did not start. */
    pid_t child = fork();
    if (child == 0 && fork() == 0)
        accept_for_ever(listener, socket_path);
    if (child == 0)
        _exit(0);
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        return err_errno(err, "cannot start the relay");
    signal(SIGPIPE, SIG_DFL);
    execvp(command[0], command);
    return err_errno(err,
                     "cannot run %s in the sandbox (if it is installed in an unusual place, show that with --ro PATH)",
                     command[0]);
}
