-- Which parts of a request are its prompt, for the console's Context tab. Replays and decisions use none of this.

local json = require("tapegate").json
local parts = require("lib.parts")
local set_of = require("lib.word_set")

local array, object, str = parts.array, parts.object, parts.string

---@class tapegate.PromptPiece
---@field kind "tool"|"system"|"setting" A setting takes no room in the prompt, but a change to it loses the cache.
---@field name string
---@field value tapegate.Json

-- Codex sends its tools in an item of the type `additional_tools`.
local TOOLS = set_of("tools functions toolConfig additional_tools")
local SYSTEM = set_of("system instructions systemInstruction system_instruction")
local SETTINGS =
  set_of("tool_choice thinking reasoning reasoning_effort response_format prompt_cache_key cachedContent")

-- Claude Code's first block changes with each request, and is no part of what is cached.
local BILLING_HEADER = "^x%-anthropic%-billing%-header:"

---@param tool tapegate.Json
---@return string?
local function name_of(tool)
  local fields = object(tool)
  local inner = object(fields["function"] or fields.custom or fields.toolSpec or fields.systemTool)
  return str(fields.name) or str(inner.name) or str(fields.type) or (pairs(fields)(fields))
end

---@param out tapegate.PromptPiece[]
---@param tools tapegate.Json
---@return tapegate.PromptPiece[]
local function add_tools(out, tools)
  for _, tool in ipairs(parts.list(tools)) do
    local fields = object(tool)
    local group = fields.tools or fields.functionDeclarations or fields.function_declarations
    if group then
      add_tools(out, array(group))
    elseif not (fields.cachePoint or fields.functionCallingConfig) then
      out[#out + 1] = { kind = "tool", name = name_of(tool) or "unnamed", value = tool }
    end
  end
  return out
end

---@param system tapegate.Json
---@return string
local function system_text(system)
  local texts = {}
  for _, block in ipairs(parts.list(object(system).parts or system)) do
    local text = str(block) or str(object(block).text)
    texts[#texts + 1] = text and not text:find(BILLING_HEADER) and text or nil
  end
  return table.concat(texts, "\n")
end

---@type tapegate.Rules
return {
  {
    name = "prompt-pieces",
    description = "The tools' definitions, the system prompt and the settings that a provider's cache depends on",
    policy = "prompt_pieces",
    decide = function(field)
      if TOOLS[field.name] then
        return add_tools(json.array({}), field.value)
      elseif SYSTEM[field.name] then
        return { { kind = "system", name = "System prompt", value = system_text(field.value) } }
      end
      return SETTINGS[field.name] and { { kind = "setting", name = field.name, value = field.value } } or nil
    end,
  },
}
