#include "base/fault.h"

#ifdef TAPEGATE_FAULTS

#include <stdatomic.h>
#include <stdlib.h>

#include "base/fs.h"

static _Atomic(const char *) armed_prefix;
static atomic_long armed_nth, passings;
static atomic_bool fired;
static bool announces;

void fault_arm(const char *prefix, long nth)
{
    armed_prefix = NULL;
    armed_nth = nth;
    passings = 0;
    fired = false;
    armed_prefix = prefix;
}

bool fault_point(const char *name)
{
    const char *prefix = armed_prefix;
    if (!prefix || !str_starts(str_of(name), str_of(prefix)) || (++passings != armed_nth && armed_nth != 0))
        return false;
    /* How a sweep of a whole program learns that N is still within reach. */
    if (!atomic_exchange(&fired, true) && announces)
        fs_write_fd(2, STR("tapegate: fault fired\n"));
    return true;
}

bool fault_fired(void)
{
    return fired;
}

__attribute__((constructor)) static void arm_from_environment(void)
{
    static char prefix[128];
    str_t rest = str_of(getenv("TAPEGATE_FAULT")), name;
    int64_t nth;
    if (!str_split(&rest, ':', &name) || name.len >= sizeof prefix || !str_to_int(rest, &nth))
        return;
    memcpy(prefix, name.ptr, name.len);
    announces = true;
    fault_arm(prefix, nth);
}

#endif
