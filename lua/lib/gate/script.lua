-- The tool calls in a script of Codex's code mode, which is JavaScript that calls `tools.NAME(ARGUMENTS)`.
--
-- A call whose arguments are written out is read. If the script could reach a tool in any other way, the whole script
-- is one more call, which is flagged. This reads tokens and runs nothing, so it errs towards flagging.

local common = require("lib.gate.common")
local json = require("tapegate").json
local re = require("tapegate").re

local script = {}

local LINE = [[(?:(?!\xe2\x80[\xa8\xa9])[^\r\n])]]
local TOKEN = table.concat({
  [[\s++|//]] .. LINE .. [[*+|/\*(?:[^*]++|\*(?!/))*+\*/]],
  [["(?:[^"\\\r\n]++|\\\r\n|\\[\s\S])*+"|'(?:[^'\\\r\n]++|\\\r\n|\\[\s\S])*+']],
  [=[[A-Za-z_$][\w$]*+|\d[\d_]*+(?:\.\d++)?|<!--|-->|[\s\S]]=],
}, "|")
-- The text of a template, from its backtick or from the brace that ends a substitution.
local TEMPLATE = [[\G[`}](?:[^`\\$]++|\\[\s\S]|\$(?!\{))*+(?:`|\$\{)]]
-- A slash may start a regular expression, in which these would start no string and no comment.
local MISLEADING = [[\G.]] .. LINE .. [[*?(?:["'`{}]|/[/*])]]

-- Names through which a script can reach `tools` without saying so.
local REFLECTION = {}
for name in ("Function Reflect constructor eval global globalThis import require self this window"):gmatch("%S+") do
  REFLECTION[name] = true
end
local SPACES = { [" "] = true, ["\t"] = true, ["\n"] = true, ["\v"] = true, ["\f"] = true, ["\r"] = true }
local BEFORE_A_LIST =
  { const = true, let = true, var = true, of = true, ["in"] = true, ["return"] = true, await = true }

---@param source string
---@return string[] tokens Without spaces and comments.
---@return boolean is_sure Whether JavaScript cuts it the same way.
local function tokens_of(source)
  local tokens, braces, at, is_sure, plain_until = {}, {}, 1, true, 0
  while at <= #source do
    local first = source:sub(at, at)
    local is_template = first == "`" or (first == "}" and table.remove(braces) == "template")
    local _, last = re.find(source, is_template and TEMPLATE or TOKEN, at)
    if not last then
      return tokens, false
    end
    local token = last == at and first or source:sub(at, last)
    if token == "{" or (is_template and token:sub(-1) == "{") then
      braces[#braces + 1] = is_template and "template" or "block"
    elseif (token == "/" or token == "<!--" or token == "-->" or token == "#") and is_sure and at > plain_until then
      is_sure, plain_until = not re.find(source, MISLEADING, at), source:find("[\r\n\xe2]", at) or #source
    elseif token == '"' or token == "'" or token == "\\" or token:byte() > 127 then
      is_sure = false
    end
    local is_comment = first == "/" and #token > 1
    if not (SPACES[first] or is_comment) then
      tokens[#tokens + 1] = token
    end
    at = last + 1
  end
  return tokens, is_sure
end

local ESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", v = "\v", ["\n"] = "", ["\r"] = "", ["\r\n"] = "" }
local ESCAPE = [[\\(x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|u\{[0-9A-Fa-f]{1,5}\}|\r\n|[\s\S])]]

---@param token string
---@return string? text Nil if it is no string, or has an escape that is seldom meant.
local function text_of(token)
  if #token < 2 or not token:find("^[\"'`]") or token:sub(-1) ~= token:sub(1, 1) then
    return nil
  end
  local decoded, is_plain = token:sub(1, 1) == '"' and json.decode(token), true
  if decoded then
    return decoded
  end
  local text = re.replace((token:sub(2, -2):gsub("\r\n?", "\n")), ESCAPE, function(_, escape)
    local code = tonumber(escape:match("^[xu]{?(%x+)") or "", 16)
    is_plain = is_plain and (code ~= nil or not escape:find("^[%dxu\x80-\xff]"))
    return code and utf8.char(code) or ESCAPES[escape] or escape
  end)
  return is_plain and text or nil
end

local WORDS = { ["true"] = true, ["false"] = false, null = json.null }
local MAX_DEPTH = 32

---@param tokens string[]
---@param at integer
---@param depth integer
---@return tapegate.Json value Nil unless one is written out there.
---@return integer after
local function literal(tokens, at, depth)
  local token = tokens[at] or ""
  local closer = token == "{" and "}" or token == "[" and "]"
  if not closer or depth > MAX_DEPTH then
    if WORDS[token] ~= nil then
      return WORDS[token], at + 1
    end
    return text_of(token) or (token:find("^%d") and json.decode((token:gsub("_", "")))) or nil, at + 1
  end
  local value = closer == "]" and json.array({}) or {}
  at = at + 1
  while tokens[at] and tokens[at] ~= closer do
    ---@type string|integer|nil
    local key = #value + 1
    if closer == "}" then
      key = tokens[at + 1] == ":" and (text_of(tokens[at]) or tokens[at]:match("^[%a_$][%w_$]*$")) or nil
      at = at + 2
    end
    if not key or key == "__proto__" then
      return nil, at
    end
    value[key], at = literal(tokens, at, depth + 1)
    if value[key] == nil or (tokens[at] ~= "," and tokens[at] ~= closer) then
      return nil, at
    end
    at = at + (tokens[at] == "," and 1 or 0)
  end
  return tokens[at] and value or nil, at + 1
end

---@param tokens string[]
---@param at integer Where `tools` is.
---@return { name: string, input: tapegate.Json }?
local function literal_call(tokens, at)
  if tokens[at + 1] ~= "." or tokens[at + 3] ~= "(" then
    return nil
  end
  local input, after = {}, at + 4
  if tokens[after] ~= ")" then
    input, after = literal(tokens, after, 1)
    after = after + (tokens[after] == "," and 1 or 0)
  end
  if input == nil or tokens[after] ~= ")" then
    return nil
  end
  return { name = tokens[at + 2], input = input }
end

---Whether the bracket takes a member whose name the script works out, which may be any of REFLECTION's.
---@param tokens string[]
---@param at integer Where the bracket is.
local function is_computed_member(tokens, at)
  local before = tokens[at - 1] or ""
  local follows_value = not BEFORE_A_LIST[before] and before:find("[%w_$)%].\"'`]$")
  return follows_value and not ((tokens[at + 1] or ""):find("^%d+$") and tokens[at + 2] == "]")
end

---@param source string
---@return tapegate.HeldCall[]
function script.calls(source)
  local calls, tokens, is_sure = {}, tokens_of(source)
  for at, token in ipairs(tokens) do
    local call = token == "tools" and literal_call(tokens, at)
    if call then
      common.add(calls, call, true)
    end
    if (token == "tools" and not call) or REFLECTION[token] or (token == "[" and is_computed_member(tokens, at)) then
      is_sure = false
    end
  end
  if not is_sure then
    local why = "a script whose tool calls cannot all be read"
    calls[#calls + 1] = { name = "exec", input = { script = source }, risky = why }
  end
  return calls
end

return script
