-- Which tool calls are risky, and which tools bring in text that nobody here wrote. These read a command as text: they
-- stop mistakes and plain attempts, and a command can be spelled so that they miss it. See docs/agents.md.

local json = require("tapegate").json
local re = require("tapegate").re

local PROTECTED = [[(?:main|master|trunk|develop|prod|production|release[\w/.-]*)]]
local WORD = [[(?<![\w.-])]]
local REST = [[[^;&|\n]{0,2000}?]]
local GIT = WORD .. [[git(?:\s+-[Cc]\s+\S+|\s+--?[\w-]+(?:=\S+)?){0,8}\s+]]

local OUTSIDE = [[(?i)^(?:mcp_.*|web_?(?:fetch|search)(?:_call)?|google_web_search)$]]

local CREDENTIALS = table.concat({
  [[\.ssh/(?!known_hosts|config\b|\S*\.pub\b)]],
  [[\.aws/credentials|\.config/(?:gcloud|gh)\b|\.azure/|\.kube/config|\.docker/config\.json|\.gnupg\b]],
  [[\.(?:netrc|npmrc|pypirc|pgpass|git-credentials)\b|\.credentials\.json|\.codex/auth\.json]],
  [[(?<![\w-])\.env(?:\.(?!example|sample|template)\w+)?(?![\w./-])]],
  [[/etc/g?shadow\b|/proc/\S+/environ|/run/secrets/]],
  [[\bgh\s+auth\s+token\b|\bgcloud\s+auth\s+print-|\bsecretsmanager\s+get-|\bkubectl\s+get\s+secrets?\b]],
}, "|")

local DESTRUCTIVE = table.concat({
  WORD .. [[rm\s]] .. REST .. [[(?<=\s)(?:-[a-zA-Z]*[rR]|--recursive)]],
  WORD .. [[find\s]] .. REST .. [[\s-delete\b]],
  GIT .. [[(?:reset\s]] .. REST .. [[--hard|clean\s]] .. REST .. [[-[a-z]*f|branch\s+-D\b)]],
  WORD .. [[(?:mkfs[.\w]*|shred|wipefs|shutdown|reboot)\s|\bdd\s]] .. REST .. [[of=/dev/(?!null)]],
  [[(?i:\bdrop\s+(?:table|database|schema)\b|\btruncate\s+table\b)]],
  WORD .. [[(?:terraform\s+destroy|kubectl\s]] .. REST .. [[\bdelete\s|helm\s+uninstall|docker\s+\w+\s+prune)]],
}, "|")

local SENDING = table.concat({
  WORD .. [[curl\s]] .. REST .. [[(?<=\s)(?:-[a-zA-Z]*[dFT]|--(?:data|form|json|upload-file)|-X\s*P(?:OST|UT|ATCH))]],
  WORD .. [[wget\s]] .. REST .. [[--(?:post|body)-]],
  WORD .. [[(?:scp|sftp|ftp|nc|ncat|socat|sendmail)\s|/dev/(?:tcp|udp)/]],
  WORD .. [[rsync\s]] .. REST .. [[\S:|\b(?:aws\s+s3|gsutil)\s+(?:cp|mv|sync|rsync)\b]],
  WORD .. [[(?:npm\s+publish|cargo\s+publish|twine\s+upload|docker\s+push|gh\s+gist\s+create)\b]],
}, "|")

local NETWORK = WORD .. [[(?:curl|wget|ssh|rsync|dig|nslookup|ping|gh)\s|]] .. GIT .. [[push\b|https?://]]

---The command of a shell tool, or nothing.
---@param facts tapegate.Json
---@return string
local function command_of(facts)
  local given = json.get(facts, "input", "command") or json.get(facts, "input", "cmd") or facts.input
  if json.type(given) == "array" then
    local words = {}
    for _, word in ipairs(given) do
      words[#words + 1] = tostring(word)
    end
    return table.concat(words, " ")
  end
  return type(given) == "string" and given or ""
end

---@param facts tapegate.Json
---@return string
local function command_and_paths(facts)
  local texts = { command_of(facts) }
  for _, key in ipairs({ "file_path", "absolute_path", "notebook_path", "path", "dir_path" }) do
    local path = json.get(facts, "input", key)
    texts[#texts + 1] = type(path) == "string" and path or nil
  end
  return table.concat(texts, "\n")
end

---A push that names no branch may be to any.
---@param facts tapegate.Json
---@return string?
local function risky_push(facts)
  for _, arguments in ipairs(re.all(command_of(facts), GIT .. [[push\b([^;&|\n]*)]])) do
    if re.match(arguments, [[\s(?:--force|--delete|--mirror|--all|-[a-z]*[fd]\b|[+:]\S)]]) then
      return "git push that rewrites or deletes"
    end
    local names = re.all(arguments, [[\s(?![-<>]|\d>)\S+]])
    if #names < 2 or re.match(arguments, [=[[\s:'"](?:refs/heads/)?(?:HEAD|]=] .. PROTECTED .. [[)(?![^\s'")])]]) then
      return "git push to a protected branch"
    end
  end
  return nil
end

---@param pattern string
---@param text_of fun(facts: tapegate.Json): string
---@param reason string
---@return fun(facts: tapegate.Json): string?
local function flagging(pattern, text_of, reason)
  return function(facts)
    return re.match(text_of(facts), pattern) and reason or nil
  end
end

---@type tapegate.Rules
return {
  {
    name = "protected-push",
    description = "Pushes to protected branches, and pushes that rewrite or delete",
    policy = "risky",
    decide = risky_push,
  },
  {
    name = "destructive-command",
    description = "Commands that remove what cannot be had back",
    policy = "risky",
    decide = flagging(DESTRUCTIVE, command_of, "a destructive command"),
  },
  {
    name = "reading-credentials",
    description = "Any tool that names a file of credentials",
    policy = "risky",
    decide = flagging(CREDENTIALS, command_and_paths, "reading credentials"),
  },
  {
    name = "sending-data",
    description = "Uploads, and publishing",
    policy = "risky",
    decide = flagging(SENDING, command_of, "sending data out"),
  },
  {
    name = "tainted-sink",
    description = "Once a run is tainted, anything that can reach outside",
    policy = "risky",
    decide = function(facts)
      local is_sink = facts.tainted and (re.match(facts.tool, OUTSIDE) or re.match(command_of(facts), NETWORK))
      return is_sink and "reaching outside after reading untrusted text" or nil
    end,
  },
  {
    name = "outside-text",
    description = "The output of web and MCP tools taints a run",
    policy = "taints",
    decide = function(facts)
      return re.match(facts.tool, OUTSIDE) and true or nil
    end,
  },
}
