-- What a replay needs to know about tools and about people.

local re = require("tapegate").re

local OUTSIDE =
  [[(?i)^(?:mcp_.*|(?:list|read)_?mcp_?resource.*|web_?(?:fetch|search)|google_web_search|(?:jira|slack)(?:[_-].*)?)$]]

local SCRIPTED = [[\btools\.mcp__]]

local NO_NETWORK = table.concat({
  "could not resolve (?:host|proxy)",
  "temporary failure (?:in name resolution|resolving)",
  "name or service not known",
  "network is unreachable",
  "no route to host",
  "connection refused",
  "(?:failed|unable) to (?:connect|resolve host|establish a new connection)",
  "could(?:n't| not) connect to",
  "dial (?:tcp|udp)",
  [[\b(?:EAI_AGAIN|ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|ENOTFOUND)\b]],
}, "|")

-- Agents put their own notes beside what the user typed, each in a tag or under a heading of theirs.
local AGENTS_OWN = [[^\s*(?:<[\w-]+[ >]|# AGENTS\.md instructions]]
  .. [[|\[Request interrupted|This session is being continued)]]

---@type tapegate.Rules
return {
  {
    name = "outside-tools",
    description = "MCP tools, web fetch and web search are answered from the tape",
    policy = "side_effect",
    decide = function(facts)
      -- Claude Code looks an MCP tool up before it calls it, and Codex calls one from a script.
      local by_script = facts.tool == "exec" and type(facts.input) == "string" and re.match(facts.input, SCRIPTED)
      return (by_script or facts.tool == "ToolSearch" or re.match(facts.tool, OUTSIDE)) and true or nil
    end,
  },
  {
    name = "network-errors",
    description = "How common programs say that they have no network",
    policy = "network_error",
    decide = function(facts)
      return re.match(facts.output, "(?i)" .. NO_NETWORK) and true or nil
    end,
  },
  {
    name = "typed-text",
    description = "Of the texts of a user's turn, the last that the agent did not write itself",
    policy = "typed_text",
    decide = function(facts)
      for index = #facts.texts, 1, -1 do
        if not re.match(facts.texts[index], AGENTS_OWN) then
          return facts.texts[index]
        end
      end
      return nil
    end,
  },
}
