-- What differs between two honest runs of the same commands. Nearly all of it is forgiven in a tool's output alone: the
-- same change in a prompt is a change of meaning.

local json = require("tapegate").json

local MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}+"
local WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}+,? )?"
local CLOCK = [[[0-2]?\d:[0-5]\d(?::[0-6]\d(?:\.\d{1,9})?)?(?: [AP]M)?]]
local ZONE = [[(?: (?:UTC|[A-Z]{1,3}T)(?:[+-]\d{4})?| [+-]\d\d(?:\d\d)?)?]]
local YEAR = [[(?:19|20)\d\d]]
local TIME = CLOCK .. ZONE

local DATES = {
  YEAR .. [[[-/][01]\d[-/][0-3]\d]],
  ([[%s%s {1,2}[0-3]?\d,? {1,2}(?:%s(?: %s%s)?|%s(?:,? %s)?)]]):format(WEEKDAY, MONTH, TIME, YEAR, ZONE, YEAR, TIME),
  ([[%s[0-3]?\d %s %s(?:,? %s)?]]):format(WEEKDAY, MONTH, YEAR, TIME),
}
local DATE = ([[\b(?:%s)\b]]):format(table.concat(DATES, "|"))

local DURATIONS = {
  [[(?:\d++h)?\d++m ?\d++(?:[.,]\d++)?s]],
  [[\d++(?:\.\d++)? ?(?:ms|us|\xc2\xb5s|ns|milliseconds)]],
  [[\d++\.\d++ ?(?:s|secs?|seconds)]],
  -- Whole seconds are as often a setting, as in `sleep 5s`.
  [[(?<=\bin |\btook |\bafter |\(|\[)\d++ ?(?:s|secs?|seconds?)]],
}

local MODE = "[rwxsStT-]{9}[.+@]?"
local OWNER = [[ ++\d++ ++\S++ ++\S++ ++]]
local LINE_START = [[(?:(?m:^)|(?<=Output: |"))]]

local SHORT_ID = [[(?=\d{0,11}[a-f])[0-9a-f]{7,12}]]
-- One short commit id in 27 has no letter. It is told from a count by its refs, or by the commits listed under it.
local SHORT_ID_OF_DIGITS = ([[\d{7,12}(?= \(HEAD\b| [^\n]{1,200}+\n(?:\d{7,12} [^\n]{1,200}+\n){0,3}%s \S)]]):format(
  SHORT_ID
)

---@param name string
---@param kind string
---@param description string
---@param pattern string
---@return tapegate.Loosener
local function in_output(name, kind, description, pattern)
  return { name = name, description = description, loosen = kind, pattern = pattern, within = "tool_output" }
end

---@type tapegate.Rules
return {
  {
    name = "request-metadata",
    description = "The request's own metadata, which names a user or a session",
    loosen = "metadata",
    at = "metadata",
  },
  {
    name = "prompt-cache-key",
    description = "The key that clients make up to share a provider's cache",
    api = { "openai-responses", "openai-chat" },
    loosen = "metadata",
    at = "prompt_cache_key",
  },
  {
    name = "function-call-id",
    description = "The ids that clients make up for Gemini's function calls",
    api = "gemini-generate",
    loosen = "id",
    at = { "contents.*.parts.*.functionCall.id", "contents.*.parts.*.functionResponse.id" },
  },
  {
    name = "mcp-tools",
    description = "The tools of MCP servers, which a replay cannot reach; their results come from the tape",
    loosen = "tool",
    at = "tools.*",
    when = function(tool)
      local name = json.get(tool, "name") or json.get(tool, "function", "name")
      return type(name) == "string" and (name:find("^mcp__") or name:find("^%u%l+McpResource")) ~= nil
    end,
  },
  {
    name = "todays-date",
    description = "The date that an agent tells its model",
    loosen = "date",
    pattern = [[(?:[Tt]oday's date(?: is|:)|[Cc]urrent date(?: is|:)) \K]] .. DATE,
  },

  in_output(
    "ls-parent",
    "parent",
    "The row of `ls -la` for the folder above, which is not the run's",
    ([[%sd%s%s[^\n]{1,60} \.\./?(?![^\r\n])]]):format(LINE_START, MODE, OWNER)
  ),
  in_output(
    "ls-total",
    "blocks",
    "The count of blocks in `ls -l`, which depends on the file system",
    ([[\btotal \K[\d.,]++[KMG]?(?=\r?\n[-dlcbps]%s )]]):format(MODE)
  ),
  in_output(
    "ls-owner",
    "owner",
    "Links and owners in `ls -l`, and a folder's size; a file's mode, size and name still count",
    ([[%s(?:d%s\K%s[\d.,]++[KMG]?|[-l]%s\K%s(?=\d))]]):format(LINE_START, MODE, OWNER, MODE, OWNER)
  ),
  in_output("date", "date", "Dates as `date`, `ls -l`, `git log`, HTTP and ISO 8601 write them", DATE),
  in_output(
    "clock",
    "time",
    "Times of day with seconds",
    [[(?<![\w:])[0-2]\d:[0-5]\d:[0-6]\d(?:[.,]\d{1,9})?(?!\w|:\w)]]
  ),
  in_output(
    "unix-time",
    "time",
    "Seconds or milliseconds since 1970, from 2023 to 2033",
    [[(?<![\w.])1[7-9]\d{8}(?:\d{3}|\.\d{1,9})?\b]]
  ),
  in_output(
    "duration",
    "duration",
    "Durations such as 0.53s, 120ms and 0m1.204s",
    ([[(?<![\w.])(?:%s)\b]]):format(table.concat(DURATIONS, "|"))
  ),
  in_output(
    "duration-field",
    "duration",
    "The number after a name such as duration_ms or elapsed",
    [[\b(?:duration|elapsed)(?:_ms|_s|_seconds|Ms)?"?[:=]? ?\K\d++(?:\.\d++)?]]
  ),
  in_output("uuid", "uuid", "UUIDs", [[(?i)(?<![0-9a-f])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![0-9a-f])]]),
  in_output("address", "address", "Memory addresses, of nine hex digits or more", [[\b0x[0-9a-fA-F]{9,16}\b]]),
  in_output(
    "git-commit",
    "commit",
    "Commit ids in `git log` and `git commit`, which hash the time",
    ([=[%s(?:commit \K[0-9a-f]{40,64}\b|\[[^\]\n]{1,100} \K[0-9a-f]{7,12}(?=\] )|%s(?= \S)|%s)]=]):format(
      LINE_START,
      SHORT_ID,
      SHORT_ID_OF_DIGITS
    )
  ),
  in_output("process-id", "pid", "Process ids that are labelled as such", [[(?:\b(?:PID|pid)[:=]? ?|\(node:)\K\d++]]),
}
