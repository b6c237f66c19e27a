#include "rules/value.h"

#include "rules/library.h"

static const char handle_metatable; /* its address is the key in the registry */

typedef struct {
    const json_t *value;
    uint64_t epoch;
} handle_t;

static void push_handle(lua_State *lua, const json_t *value)
{
    *(handle_t *)lua_newuserdatauv(lua, sizeof(handle_t), 0) = (handle_t){value, sandbox_of(lua)->epoch};
    lua_rawgetp(lua, LUA_REGISTRYINDEX, &handle_metatable);
    lua_setmetatable(lua, -2);
}

static bool is_whole(str_t number)
{
    for (size_t i = 0; i < number.len; i++)
        if (number.ptr[i] != '-' && (number.ptr[i] < '0' || number.ptr[i] > '9'))
            return false;
    return true;
}

static void push_number(lua_State *lua, const json_t *value)
{
    int64_t integer;
    if (!is_whole(value->text))
        lua_pushnumber(lua, json_as_double(value, 0));
    else if (json_to_int(value, &integer))
        lua_pushinteger(lua, integer);
    else
        push_handle(lua, value);
}

static const json_t *parse_raw(lua_State *lua, const json_t *raw)
{
    err_t err;
    const json_t *value = json_parse(sandbox_of(lua)->arena, raw->text, &err);
    if (!value)
        sandbox_fail(lua, NULL, "%s", err.message);
    return value;
}

void value_push(lua_State *lua, const json_t *value)
{
    if (!value)
        lua_pushnil(lua);
    else if (value->type == JSON_STRING)
        library_push_str(lua, value->text);
    else if (value->type == JSON_ARRAY || value->type == JSON_OBJECT)
        push_handle(lua, value);
    else if (value->type == JSON_NUMBER)
        push_number(lua, value);
    else if (value->type == JSON_NULL)
        lua_pushlightuserdata(lua, NULL);
    else if (value->type == JSON_RAW)
        value_push(lua, parse_raw(lua, value));
    else
        lua_pushboolean(lua, value->type == JSON_TRUE);
}

const json_t *value_of_handle(lua_State *lua, int index)
{
    const handle_t *handle = lua_touserdata(lua, index);
    if (lua_type(lua, index) != LUA_TUSERDATA || !lua_getmetatable(lua, index))
        return NULL;
    lua_rawgetp(lua, LUA_REGISTRYINDEX, &handle_metatable);
    bool is_handle = lua_rawequal(lua, -1, -2);
    lua_pop(lua, 2);
    if (is_handle && handle->epoch != sandbox_of(lua)->epoch)
        sandbox_fail(lua, NULL, "this JSON value is from an earlier call, and is gone; keep a plain table instead");
    return is_handle ? handle->value : NULL;
}

/* These serve null too, which has no children. */
static int handle_index(lua_State *lua)
{
    const json_t *value = value_of_handle(lua, 1);
    if (lua_type(lua, 2) == LUA_TSTRING)
        value_push(lua, json_get_str(value, library_check_str(lua, 2)));
    else
        value_push(lua, json_at(value, (size_t)lua_tointeger(lua, 2) - 1));
    return 1;
}

static int handle_assign(lua_State *lua)
{
    sandbox_fail(lua, NULL, "JSON values are read-only; change the table that json.copy gives, and return it");
}

static int handle_length(lua_State *lua)
{
    const json_t *value = value_of_handle(lua, 1);
    lua_pushinteger(lua, json_is(value, JSON_ARRAY) ? value->count : 0);
    return 1;
}

static int handle_next(lua_State *lua)
{
    const json_t *value = value_of_handle(lua, lua_upvalueindex(1));
    lua_Integer done = lua_tointeger(lua, lua_upvalueindex(2));
    if ((size_t)done >= json_count(value))
        return 0;
    lua_pushinteger(lua, done + 1);
    lua_copy(lua, -1, lua_upvalueindex(2));
    if (value->type == JSON_OBJECT)
        library_push_str(lua, value->members[done].key);
    value_push(lua, value->type == JSON_OBJECT ? value->members[done].value : value->items[done]);
    return 2;
}

static int handle_pairs(lua_State *lua)
{
    lua_settop(lua, 1);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, handle_next, 2);
    return 1;
}

static int handle_equal(lua_State *lua)
{
    const json_t *a = value_of_handle(lua, 1), *b = value_of_handle(lua, 2);
    lua_pushboolean(lua, a && b && json_equal(a, b));
    return 1;
}

static int handle_text(lua_State *lua)
{
    arena_t *scratch = &sandbox_of(lua)->scratch;
    library_push_str(lua, json_text(scratch, value_of_handle(lua, 1)));
    arena_reset(scratch);
    return 1;
}

void value_open(lua_State *lua)
{
    static const luaL_Reg methods[] = {
        {"__index", handle_index}, {"__newindex", handle_assign}, {"__len", handle_length}, {"__pairs", handle_pairs},
        {"__eq", handle_equal},    {"__tostring", handle_text},   {"__metatable", NULL},    {0}};
    lua_pushlightuserdata(lua, NULL);
    lua_newtable(lua);
    luaL_setfuncs(lua, methods, 0);
    lua_pushliteral(lua, "JSON");
    lua_setfield(lua, -2, "__name");
    lua_pushvalue(lua, -1);
    lua_rawsetp(lua, LUA_REGISTRYINDEX, &handle_metatable);
    lua_setmetatable(lua, -2);
    lua_pop(lua, 1);
}
