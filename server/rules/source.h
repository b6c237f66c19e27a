/* The text of a rules tree: what a digest covers, and all that a script can require. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

#define SOURCE_MAX_BYTES ((size_t)1 << 20)
#define SOURCES_MAX_BYTES ((size_t)16 << 20)
#define SOURCES_MAX_FILES 4096
#define SOURCES_MAX_DEPTH 8

typedef struct {
    const char *name; /* within its tree, as in normalize/ids.lua */
    const char *path; /* for messages */
    str_t text;       /* UTF-8, with no BOM, and LF for every line end */
    bool from_site;
    str_t bytecode; /* made from `text` by the build or while the bundle loads, and never read from a file */
} source_t;

/* The tree's files by name, then the site's. */
typedef LIST(source_t) sources_t;

bool sources_read(arena_t *arena, const char *folder, bool from_site, sources_t *sources, err_t *err);
const source_t *sources_find(const sources_t *sources, const char *name, bool from_site);
const char *sources_digest(arena_t *arena, const sources_t *sources);

str_t sources_pack(arena_t *arena, const sources_t *sources);
bool sources_unpack(arena_t *arena, str_t packed, sources_t *sources, err_t *err);
