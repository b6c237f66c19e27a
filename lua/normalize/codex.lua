-- What differs between two equal runs of Codex.

local json = require("tapegate").json

local HARNESS = "codex"

---@param item tapegate.Json
---@return boolean
local function lists_sessions(item)
  local text = json.get(item, "content", 1, "text")
  return json.get(item, "role") == "developer" and type(text) == "string" and text:find("^<command_sessions>") ~= nil
end

---@type tapegate.Rules
return {
  {
    name = "codex-session",
    description = "The number of a command that is still running, which the model sends back",
    harness = HARNESS,
    placeholder = "process",
    pattern = [[(?:running with session ID |\bsession_id"?: ?)\K\d++\b(?![.-]\w)]],
    numbered = true,
  },

  {
    name = "codex-metadata",
    description = "Ids of the installation, the session and the turn",
    harness = HARNESS,
    loosen = "metadata",
    at = { "client_metadata", "input.*.internal_chat_message_metadata_passthrough" },
  },
  {
    name = "codex-item-id",
    description = "The ids that Codex gives its items; a call and its output are tied by call_id",
    harness = HARNESS,
    loosen = "id",
    at = "input.*.id",
  },
  {
    name = "codex-running-commands",
    description = "The list of commands that still run, which depends on timing",
    harness = HARNESS,
    loosen = "notice",
    at = "input.*",
    when = lists_sessions,
  },
  {
    name = "codex-mcp",
    description = "MCP servers among the namespaces of tools: a replay cannot reach them",
    harness = HARNESS,
    loosen = "mcp",
    pattern = [[\n- mcp__[\w-]++(?::.*+)?(?=(?:\n- .++)*+\n</tools>)]],
    erase = true,
  },
  {
    name = "codex-date",
    description = "The date and the time zone that Codex tells its model",
    harness = HARNESS,
    loosen = "date",
    pattern = [[<(current_date|timezone)>\K[^<\n]{1,64}+(?=</\1>)]],
  },
  {
    name = "codex-chunk",
    description = "The id of a piece of output",
    harness = HARNESS,
    loosen = "chunk",
    pattern = [[(?:\bChunk ID: |"chunk_id": ?")\K[0-9a-f]++]],
    within = "tool_output",
  },
  {
    name = "codex-wall-time",
    description = "How long a command took",
    harness = HARNESS,
    loosen = "duration",
    pattern = [[\bWall time:? \K[\d.]++ seconds|"(?:wall_time|duration)_seconds": ?\K[\d.e+-]++]],
    within = "tool_output",
  },
  {
    name = "codex-output-size",
    description = "The size of an output, which changes with the length of a path or a timing in it",
    harness = HARNESS,
    loosen = "size",
    pattern = [[(?:[Oo]riginal token count: |"original_token_count": ?)\K\d++]]
      .. [[|\xe2\x80\xa6\K\d++(?= (?:chars|tokens) truncated)]],
    within = "tool_output",
  },
}
