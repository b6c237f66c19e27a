/* A tool's parameters: described for a client, and checked before the tool runs. */
#include "cli/mcp/tools.h"
#include "recorder/late_indexes.h"
#include "store/data_folder.h"

#define MAX_TEXT_BYTES 4096

static const mcp_parameter_t cursor_parameter = {
    "cursor", "For the next page: the cursor that the page before ended with. Keep the other arguments the same.",
    .type = MCP_TEXT};

static void add_property(arena_t *arena, json_t *schema, const mcp_parameter_t *parameter)
{
    static const char *const types[] = {
        [MCP_TEXT] = "string", [MCP_RUN] = "string", [MCP_INTEGER] = "integer", [MCP_SWITCH] = "boolean"};
    json_t *property = json_set(arena, json_get(schema, "properties"), parameter->name, json_object(arena));
    json_set(arena, property, "type", json_cstr(arena, types[parameter->type]));
    json_set(arena, property, "description", json_cstr(arena, parameter->description));
    if (parameter->type == MCP_INTEGER) {
        json_set(arena, property, "minimum", json_int(arena, parameter->min));
        json_set(arena, property, "maximum", json_int(arena, parameter->max));
    }
    if (parameter->required)
        json_push(arena, json_get(schema, "required"), json_cstr(arena, parameter->name));
}

json_t *mcp_describe(arena_t *arena, const mcp_tool_t *tool)
{
    json_t *described = json_object(arena), *schema = json_set(arena, described, "inputSchema", json_object(arena)),
           *hints = json_set(arena, described, "annotations", json_object(arena));
    json_set(arena, described, "name", json_cstr(arena, tool->name));
    json_set(arena, described, "title", json_cstr(arena, tool->title));
    json_set(arena, described, "description", json_cstr(arena, tool->description));
    json_set(arena, hints, "readOnlyHint", json_bool(arena, true));
    json_set(arena, hints, "openWorldHint", json_bool(arena, false));
    json_set(arena, schema, "type", json_cstr(arena, "object"));
    json_set(arena, schema, "additionalProperties", json_bool(arena, false));
    json_set(arena, schema, "properties", json_object(arena));
    json_set(arena, schema, "required", json_array(arena));
    for (const mcp_parameter_t *parameter = tool->parameters; parameter->name; parameter++)
        add_property(arena, schema, parameter);
    add_property(arena, schema, &cursor_parameter);
    return described;
}

static bool check_names(const mcp_call_t *call, const mcp_tool_t *tool, const json_t *given, err_t *err)
{
    for (size_t i = 0; i < json_count(given); i++) {
        str_t name = given->members[i].key;
        const char *known = "";
        const mcp_parameter_t *parameter = tool->parameters;
        for (; parameter->name && !str_is(name, parameter->name); parameter++)
            known = arena_printf(call->arena, "%s%s, ", known, parameter->name);
        if (!parameter->name && !str_is(name, cursor_parameter.name))
            return err_set(err, ERR_USAGE, "unknown argument %.*s; %s takes %s%s", STR_FMT(utf8_prefix(name, 100)),
                           tool->name, known, cursor_parameter.name);
    }
    return true;
}

/* JSON Schema counts 3.0 as an integer. */
static bool take_integer(mcp_call_t *call, const mcp_parameter_t *parameter, const json_t *value, err_t *err)
{
    double number = json_as_double(value, -1);
    if (!(number >= (double)parameter->min && number <= (double)parameter->max) || number != (double)(int64_t)number)
        return err_set(err, ERR_USAGE, "%s must be a whole number from %lld to %lld", parameter->name,
                       (long long)parameter->min, (long long)parameter->max);
    json_set(call->arena, call->arguments, parameter->name, json_int(call->arena, (int64_t)number));
    return true;
}

/* Commands also take a path or a URL for a run. An agent may be steered by what it reads, so it gets only listed runs.
 */
static bool take_run(mcp_call_t *call, const char *name, const char *text, err_t *err)
{
    store_run_t run;
    if (strchr(text, '/'))
        return err_set(err, ERR_USAGE, "%s must be a name that list_runs gives, not a path or a URL", name);
    if (!store_run_find(call->db, call->arena, text, &run, err))
        return false;
    json_set(call->arena, call->arguments, name, json_cstr(call->arena, run.name));
    return true;
}

/* Some models fill each argument that they do not need with null or "". */
static bool take_argument(mcp_call_t *call, const mcp_parameter_t *parameter, const json_t *given, err_t *err)
{
    const char *name = parameter->name;
    json_t *value = json_get(given, name);
    const char *text = json_as_cstr(call->arena, value);
    if (!value || json_is(value, JSON_NULL) || (text && !*text))
        return !parameter->required || err_set(err, ERR_USAGE, "%s is required", name);
    if (parameter->type == MCP_INTEGER)
        return take_integer(call, parameter, value, err);
    if (parameter->type == MCP_SWITCH && !json_is(value, JSON_TRUE))
        return json_is(value, JSON_FALSE) || err_set(err, ERR_USAGE, "%s must be true or false", name);
    if (parameter->type != MCP_SWITCH && (!text || strlen(text) > MAX_TEXT_BYTES))
        return err_set(err, ERR_USAGE, "%s must be a string of at most %d bytes, with no NUL", name, MAX_TEXT_BYTES);
    json_set(call->arena, call->arguments, name, value);
    return parameter->type != MCP_RUN || take_run(call, name, text, err);
}

/* Opening a store would make one. */
static bool open_store(mcp_call_t *call, err_t *err)
{
    const char *data = config_text(call->cli->config, "data");
    if (!config_text(call->cli->config, "database.url") && data_folder_lacks_database(data))
        return err_set(err, ERR_NOT_FOUND,
                       "nothing is recorded in %s yet. For another data folder, start `tapegate mcp` with --data",
                       data);
    late_indexes_ask(data);
    return (call->db = cli_store(call->cli, err)) != NULL;
}

static bool run_tool(mcp_call_t *call, const mcp_tool_t *tool, const json_t *given, err_t *err)
{
    arena_t *arena = call->arena;
    if (!check_names(call, tool, given, err) || !open_store(call, err) ||
        !take_argument(call, &cursor_parameter, given, err))
        return false;
    const char *cursor = json_as_cstr(arena, json_get(call->arguments, cursor_parameter.name));
    json_set(arena, call->arguments, cursor_parameter.name, NULL);
    for (const mcp_parameter_t *parameter = tool->parameters; parameter->name; parameter++)
        if (!take_argument(call, parameter, given, err))
            return false;
    const char *identity = arena_printf(arena, "%s%s", tool->name, json_text(arena, call->arguments).ptr);
    /* The setup is loaded for each call, so that a secret which was added since the start is redacted too. */
    return mcp_page_open(&call->page, arena, identity, cursor, err) &&
           (call->setup = setup_load(call->cli->config, err)) && tool->fill_page(call, err);
}

json_t *mcp_call(cli_t *cli, arena_t *arena, const mcp_tool_t *tool, const json_t *arguments)
{
    mcp_call_t call = {cli, arena, .arguments = json_object(arena), .page.arena = arena};
    err_t err;
    bool ok = run_tool(&call, tool, arguments, &err);
    setup_release(call.setup);
    json_t *result = json_object(arena),
           *block = json_push(arena, json_set(arena, result, "content", json_array(arena)), json_object(arena));
    json_set(arena, block, "type", json_cstr(arena, "text"));
    json_set(arena, block, "text", json_string_ref(arena, mcp_page_finish(&call.page, ok ? NULL : &err)));
    json_set(arena, result, "isError", json_bool(arena, !ok));
    return result;
}
