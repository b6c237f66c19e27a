/* Lua's basic functions and `table`. There are no coroutines and no xpcall: both can run code while hooks are off. */
#include "rules/library.h"

#include <lualib.h>

static const char *const base_names[] = {"_VERSION", "assert",   "error",    "getmetatable", "ipairs",
                                         "next",     "pairs",    "rawequal", "rawget",       "rawlen",
                                         "select",   "tonumber", "tostring", "type",         NULL};
static const char *const table_names[] = {"concat", "insert", "move", "pack", "remove", "sort", "unpack", NULL};

/* These would run outside a budget, or make one step of the collector or of a library function endless. */
static const char *const refused_metamethods[] = {"__gc", "__close", "__mode", "__len"};

/* A script may catch its own errors, but not the end of its budget. */
static int protected_call(lua_State *lua)
{
    sandbox_t *sandbox = sandbox_of(lua);
    luaL_checkany(lua, 1);
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    if (status == LUA_ERRMEM && !sandbox->spent)
        sandbox->spent = SPENT_MEMORY;
    luaL_checkstack(lua, 2, NULL);
    sandbox_charge(lua, 0);
    lua_pushboolean(lua, status == LUA_OK);
    lua_insert(lua, 1);
    return lua_gettop(lua);
}

static int index_parent(lua_State *lua)
{
    lua_gettable(lua, lua_upvalueindex(1));
    return 1;
}

static int assign_parent(lua_State *lua)
{
    lua_settable(lua, lua_upvalueindex(1));
    return 0;
}

/* Lua follows a chain of tables in one step. Through a function, each link is counted. */
static void count_links(lua_State *lua, const char *name, lua_CFunction follow)
{
    int type = lua_getfield(lua, -1, name);
    if (type != LUA_TNIL && type != LUA_TFUNCTION)
        lua_pushcclosure(lua, follow, 1);
    lua_setfield(lua, -2, name);
}

static void push_metamethods(lua_State *lua, int from)
{
    lua_newtable(lua);
    for (lua_pushnil(lua); lua_next(lua, from); lua_pop(lua, 1)) {
        sandbox_charge(lua, 1);
        if (lua_type(lua, -2) != LUA_TSTRING || strncmp(lua_tostring(lua, -2), "__", 2) != 0)
            continue;
        for (size_t i = 0; i < COUNT_OF(refused_metamethods); i++)
            if (strcmp(lua_tostring(lua, -2), refused_metamethods[i]) == 0)
                sandbox_fail(lua, NULL, "rules may not use the metamethod %s", refused_metamethods[i]);
        lua_pushvalue(lua, -2);
        lua_pushvalue(lua, -2);
        lua_rawset(lua, -5);
    }
}

/* The table gets a copy of the metatable, so that a refused metamethod cannot be added later. */
static int set_metatable(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checktype(lua, 2, LUA_TTABLE);
    if (lua_getmetatable(lua, 1))
        sandbox_fail(lua, NULL, "this table's metatable cannot be changed");
    push_metamethods(lua, 2);
    count_links(lua, "__index", index_parent);
    count_links(lua, "__newindex", assign_parent);
    lua_pushvalue(lua, 2);
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, 1);
    lua_settop(lua, 1);
    return 1;
}

void library_push_base(lua_State *lua)
{
    static const luaL_Reg own[] = {{"pcall", protected_call}, {"setmetatable", set_metatable}, {0}};
    library_push_allowed(lua, luaopen_base, base_names);
    luaL_setfuncs(lua, own, 0);
}

static void charge_range(lua_State *lua, lua_Integer first, lua_Integer last)
{
    if (last > first)
        sandbox_charge(lua, (lua_Unsigned)last - (lua_Unsigned)first);
}

/* A table of 64 items can have a length of 2^62, so shifting is paid for first. */
static int guard_insert(lua_State *lua)
{
    if (lua_gettop(lua) > 2)
        charge_range(lua, luaL_checkinteger(lua, 2), luaL_len(lua, 1));
    return library_call_guarded(lua);
}

static int guard_remove(lua_State *lua)
{
    if (!lua_isnoneornil(lua, 2))
        charge_range(lua, luaL_checkinteger(lua, 2), luaL_len(lua, 1));
    return library_call_guarded(lua);
}

static int guard_move(lua_State *lua)
{
    charge_range(lua, luaL_checkinteger(lua, 2), luaL_checkinteger(lua, 3));
    return library_call_guarded(lua);
}

static int less_than(lua_State *lua)
{
    lua_pushboolean(lua, lua_compare(lua, 1, 2, LUA_OPLT));
    return 1;
}

/* With a function to call, each comparison is counted. */
static int guard_sort(lua_State *lua)
{
    if (lua_isnoneornil(lua, 2)) {
        lua_settop(lua, 1);
        lua_pushcfunction(lua, less_than);
    }
    return library_call_guarded(lua);
}

void library_push_table(lua_State *lua)
{
    static const luaL_Reg guards[] = {
        {"insert", guard_insert}, {"remove", guard_remove}, {"move", guard_move}, {"sort", guard_sort}, {0}};
    library_push_allowed(lua, luaopen_table, table_names);
    library_guard(lua, guards);
}
