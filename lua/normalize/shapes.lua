-- Claude Code moves its cache marker to the newest message, and respells the content that it left. With one form for
-- both, each request extends the one before. The provider still gets the request as it was sent.

local json = require("tapegate").json

---@param content tapegate.Json
---@return string?
local function lone_text(content)
  if json.type(content) ~= "array" or #content ~= 1 or json.get(content, 1, "type") ~= "text" then
    return nil
  end
  for key in pairs(content[1]) do
    if key ~= "type" and key ~= "text" then
      return nil
    end
  end
  local text = content[1].text
  return type(text) == "string" and text or nil
end

---@param content tapegate.Json
---@return table?
local function without_cache_points(content)
  if json.type(content) ~= "array" then
    return nil
  end
  local kept = json.array({})
  for _, block in ipairs(content) do
    if not json.get(block, "cachePoint") then
      kept[#kept + 1] = block
    end
  end
  return #kept < #content and kept or nil
end

---@type tapegate.Rules
return {
  {
    name = "cache-marker",
    description = "Drops cache_control from messages, where it moves with every call",
    api = { "anthropic-messages", "openai-chat" },
    at = {
      "messages.*.cache_control",
      "messages.*.content.*.cache_control",
      "messages.*.content.*.content.*.cache_control",
    },
    drop = true,
  },
  {
    name = "lone-text-block",
    description = "Stores a message that is one plain text block as that text",
    api = { "anthropic-messages", "openai-chat" },
    at = "messages.*.content",
    having = "0.text",
    shape = lone_text,
  },
  {
    name = "cache-point",
    description = "Drops Converse's cachePoint blocks from messages, where they move with every call",
    api = "bedrock-converse",
    at = "messages.*.content",
    shape = without_cache_points,
  },
  {
    name = "ollama-context",
    description = "Drops the conversation as token numbers, in which no secret can be found",
    api = "ollama-generate",
    at = "context",
    drop = true,
  },
}
