/* All that a script can reach. */
#pragma once

#include "rules/sandbox.h"

void library_open(lua_State *lua);

/* Runs a file with globals and modules of its own, and pushes what it returns. */
void library_run_file(lua_State *lua, const source_t *source);

/* Replaces the table on top of the stack by a view of it that cannot be changed. */
void library_freeze(lua_State *lua);

/* Each pushes one library. Those of Lua's own come with the functions that a budget could not stop replaced. */
void library_push_base(lua_State *lua);
void library_push_string(lua_State *lua);
void library_push_table(lua_State *lua);
void library_push_json(lua_State *lua);
void library_push_cjson(lua_State *lua);
void library_push_re(lua_State *lua);

/* Pushes a table with only the listed members (ended by NULL) of the library that `open` makes. */
void library_push_allowed(lua_State *lua, lua_CFunction open, const char *const *names);

/* In the table on top of the stack, puts each guard in the place of the function that it is named after. A guard
 * ends with library_call_guarded, which passes the whole stack on. */
void library_guard(lua_State *lua, const luaL_Reg *guards);
int library_call_guarded(lua_State *lua);

void library_forget_patterns(map_t *patterns);

static inline str_t library_check_str(lua_State *lua, int index)
{
    str_t text;
    text.ptr = luaL_checklstring(lua, index, &text.len);
    return text;
}

static inline void library_push_str(lua_State *lua, str_t text)
{
    lua_pushlstring(lua, text.ptr ? text.ptr : "", text.len);
}
