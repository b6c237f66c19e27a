#include "base/fault.h"

#ifdef TAPEGATE_FAULTS

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"

/* spec/e2e/support/faults.py has the same layout. */
typedef struct {
    _Atomic int64_t armed, nth, passings, fired;
    char prefix[96];
} fault_state_t;

static fault_state_t own, *state = &own;
static bool announces;
static _Thread_local bool in_background;

void fault_in_background(bool on)
{
    in_background = on && state != &own;
}

void fault_arm(const char *prefix, long nth)
{
    state->armed = false;
    snprintf(state->prefix, sizeof state->prefix, "%s", prefix ? prefix : "");
    state->nth = nth;
    state->passings = 0;
    state->fired = false;
    state->armed = prefix != NULL;
}

bool fault_point(const char *name)
{
    if (!state->armed || in_background || !str_starts(str_of(name), str_of(state->prefix)) ||
        (++state->passings != state->nth && state->nth != 0))
        return false;
    /* How a sweep of a whole program learns that N is still within reach. */
    if (!atomic_exchange(&state->fired, true) && announces)
        fs_write_fd(2, STR("tapegate: fault fired\n"));
    return true;
}

bool fault_fired(void)
{
    return state->fired;
}

__attribute__((constructor)) static void arm_from_environment(void)
{
    const char *shared = getenv("TAPEGATE_FAULT_FILE");
    if (shared) {
        int fd = open(shared, O_RDWR | O_CLOEXEC);
        state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (state == MAP_FAILED)
            abort();
        close(fd);
    }
    char prefix[sizeof own.prefix] = {0};
    str_t rest = str_of(getenv("TAPEGATE_FAULT")), name;
    int64_t nth;
    if (!str_split(&rest, ':', &name) || name.len >= sizeof prefix || !str_to_int(rest, &nth))
        return;
    memcpy(prefix, name.ptr, name.len);
    announces = true;
    fault_arm(prefix, nth);
}

#endif
