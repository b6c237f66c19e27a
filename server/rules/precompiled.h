/* The shipped rules as bytecode, which the build puts in the program so that a start need not compile them. */
#pragma once

#include "rules/source.h"

typedef struct {
    const char *sha256; /* of the text, in hex */
    str_t bytecode;
} precompiled_t;

/* In the order of a tree's sources, since a file's number is part of its bytecode. */
extern const precompiled_t precompiled_files[];
extern const size_t precompiled_count;
extern const char precompiled_by[]; /* the release of Lua */

/* Gives bytecode to each source that has the text and the number that the build saw, and says whether they are exactly
 * the build's files. The rest are compiled from their text, so an edited tree needs no new build. */
bool precompiled_attach(sources_t *sources);
