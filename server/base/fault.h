/* Places where a test can make a step fail. They exist only in builds with the tests.
 *
 * A test arms the Nth passing of the points whose names start with a prefix, with fault_arm or, for a whole program,
 * with TAPEGATE_FAULT=PREFIX:N in the environment; N = 0 fails every passing. A sweep raises N until nothing fires.
 * With TAPEGATE_FAULT_FILE, that state is in a file through which a test arms a program that is running. */
#pragma once

#include <stdbool.h>

#ifdef TAPEGATE_FAULTS
bool fault_point(const char *name);
void fault_arm(const char *prefix, long nth); /* NULL disarms */
bool fault_fired(void);

/* While this thread does periodic work, a sweep through the file passes over it, so that N names one step of a call. */
void fault_in_background(bool on);
#else
#define fault_in_background(on) ((void)0)
#define fault_point(name) false
#endif
