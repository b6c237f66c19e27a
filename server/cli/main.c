#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/cli.h"

/* A closed standard descriptor would go to the next file opened, and our output would then land in that file. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    /* Under a sanitizer nothing else sets up glibc's heap, and two threads that both trim it first can crash. */
    malloc_trim(0);
    /* We hold keys. This stops core dumps, and stops our user's other processes from reading our memory or
     * environment. Unlike a limit on core size, it does not pass to the programs that we start. */
    if (prctl(PR_SET_DUMPABLE, 0) != 0 || !fill_standard_descriptors()) {
        cli_note("cannot protect this process: %s", strerror(errno));
        return CLI_EXIT_FAILED;
    }
    return cli_main(argc, argv);
}
