#include "rules/precompiled.h"

#include <lua.h>

#include "base/crypto.h"

/* The linker would otherwise reserve a copy of today's size, and the loader would warn of a Lua with a longer one. */
#pragma weak lua_ident

bool precompiled_attach(sources_t *sources)
{
    /* The system may have upgraded its Lua since the build, and bytecode holds for one release only. */
    if (strcmp(precompiled_by, lua_ident) != 0)
        return false;
    size_t attached = 0;
    for (size_t i = 0; i < sources->count && i < precompiled_count; i++) {
        digest_t digest = sha256_of(sources->items[i].text);
        if (strcmp(digest.hex, precompiled_files[i].sha256) == 0) {
            sources->items[i].bytecode = precompiled_files[i].bytecode;
            attached++;
        }
    }
    return attached == sources->count && attached == precompiled_count;
}
