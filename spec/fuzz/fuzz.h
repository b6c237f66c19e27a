/* What the libFuzzer targets share. Each is a C file here that defines fuzz_one, with seeds in seeds/NAME. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

#include <stdlib.h>

/* A property that must hold for every input. */
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : abort())

void fuzz_one(arena_t *arena, str_t input);

/* Writes a file in the working folder, which is the target's own, and gives its path. */
const char *fuzz_file(const char *name, str_t content);
