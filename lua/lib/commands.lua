-- What a shell command puts in its output: a file's content, lines in no promised order, or something else.
-- The reading errs towards a file's content, in which nothing is noise.

local re = require("tapegate").re
local set = require("lib.word_set")

local commands = {}

local READERS = set([[
  ack ag awk base64 bat batcat bzcat cat cmp column comm cut diff egrep expand fgrep fmt fold gawk grep head hexdump jq
  less more nl od paste pr rev rg sed sort strings tac tail uniq xxd xzcat yq zcat zgrep
]])
local GIT_READERS = set("annotate blame cat-file config diff diff-files diff-index diff-tree grep")
local QUIET = set([[
  : [ cd chmod cp echo exit export false kill ln mkdir mv popd printf pushd pwd rm set sleep source test touch true
  unset wait wc
]])
local LOOKERS = set("cd date echo file ls printf pwd stat test true wc")
local GIT_LOOKERS = set("log ls-files show status")
local WRITES_IN_PLACE =
  [[^(?:(?:sed|yq|g?awk) .*?(?<= )(?:-[a-zA-Z]*i|--in-?place)|sort .*?(?<= )(?:-[a-z]*o|--output))]]
-- These print what the command that they run prints. Any other wrapper is a program of its own here.
local PASSES_ON = set("bash command dash env exec nice nohup npx sh stdbuf sudo timeout zsh")
local MAX_LINE_BYTES = 2000

local PLACEHOLDER = [[<[a-z-]++(?::\d++)?>]]
local READS_NO_FILE = [[^(?: -\S++| \d++)*+(?: /(?:proc|sys|dev)/\S++)++ $|^ BEGIN *+\{[^}]*+\} $]]
local READ_IN_CODE = [[\bopen\([^()]*+\)(?:\.read|\))|\breadFileSync\(|\.read_text\(|\$\(<|\$\((?:cat|head|tail) ]]

---One program of a pipeline.
---@class tapegate.Stage
---@field name string Without its folder.
---@field line string Its arguments, each after a space and with one at the end.
---@field redirected? boolean Its output goes to a file.
---@field input? "file"|"text" It reads a file through `<`, or a here-document.

---@param argv string[]
---@param detail tapegate.CommandDetail
---@param outer? tapegate.Stage The wrapper that runs it, whose redirections it shares.
---@return tapegate.Stage
local function stage_of(argv, detail, outer)
  local line = " " .. table.concat(argv, " ", 2):sub(1, MAX_LINE_BYTES) .. (argv[2] and " " or "")
  return {
    name = argv[1],
    line = line,
    redirected = detail.redirected or outer and outer.redirected,
    input = detail.reads and "file" or detail.input and "text" or outer and outer.input,
  }
end

---@param facts table What the reader of commands gave.
---@return tapegate.Stage[][]
local function pipelines_of(facts)
  local found, stages, wrappers, open_ends = {}, {}, {}, {}
  for index, argv in ipairs(facts.commands) do
    local detail, inner = facts.details[index], facts.details[index + 1]
    local wrapper = wrappers[detail.run_by]
    if wrapper or not detail.run_by then
      stages[index] = stage_of(argv, detail, wrapper)
      wrappers[index] = PASSES_ON[argv[1]] and inner and inner.run_by == index and stages[index] or nil
    end
    if stages[index] and not wrappers[index] then
      -- Each command of a loop or a substitution shares the pipe into it. Only one goes on with that pipeline.
      local source = not detail.substituted_in and detail.piped_from or 0
      local pipeline = open_ends[source]
      if pipeline then
        open_ends[source] = nil
      else
        pipeline = {}
        found[#found + 1] = pipeline
      end
      table.insert(pipeline, stages[index])
      ---@type integer?
      local at = index
      while at do
        open_ends[at], at = pipeline, facts.details[at].run_by
      end
    end
  end
  return found
end

local last = {}

---Rules ask several questions about one command, so the last reading is kept.
---@param command string
---@return tapegate.Stage[][]
---@return string? unparsed
local function read_pipelines(command)
  if command ~= last.command then
    -- The grammar takes time to compile, which a gateway that never replays is spared.
    local facts = require("lib.shell.reader").read("", (re.replace(command, PLACEHOLDER, "_"))) --[[@as table]]
    last = { command = command, pipelines = pipelines_of(facts), unparsed = facts.unparsed }
  end
  return last.pipelines, last.unparsed
end

---@param stage tapegate.Stage
---@return string? subcommand
local function git_verb(stage)
  return stage.name == "git" and re.match(stage.line, [[^(?: -[cC] \S++| -\S++)*+ (\S++)]]) or nil
end

---@param stage tapegate.Stage
---@param is_first boolean Later ones mostly filter what the first prints.
---@return true|"partly"|nil
local function shows_file(stage, is_first)
  local verb = git_verb(stage)
  if re.match(stage.line, READS_NO_FILE) then
    return nil
  elseif
    verb == "show" or (verb == "log" or verb == "stash") and re.match(stage.line, [[ (?:-p|-u|--patch|-L\S*+) ]])
  then
    return re.match(stage.line, [[ (?!-)[^\s:]*+:\S]]) and true or "partly"
  elseif stage.name == "xargs" or stage.name == "find" then
    local program = re.match(stage.line, stage.name == "find" and [[ -exec(?:dir)? (\S++)]] or [[ ([a-z]\w++) ]])
    return READERS[program] and true or nil
  elseif stage.input == "file" and (READERS[stage.name] or stage.name == ":" or stage.name == "tr") then
    return true
  end
  return is_first and (GIT_READERS[verb] or READERS[stage.name] and stage.input ~= "text") and true or nil
end

---@param pipeline tapegate.Stage[]
---@return boolean
local function is_quiet(pipeline)
  local first, final = pipeline[1], pipeline[#pipeline]
  return final.redirected
    or final.name == "wc"
    or (QUIET[first.name] and first.input ~= "file" and #pipeline == 1)
    or (first.name == "cat" and first.input == "text")
    or (first.name == "sed" and re.match(first.line, [[ (?:-[a-zA-Z]*i|--in-place)]]) ~= nil)
    or (first.name == "grep" and re.match(first.line, [[ -[a-zA-Z]*q]]) ~= nil)
    or git_verb(first) == "add"
end

---The pipelines of a command that print something of their own.
---@param command string?
---@return tapegate.Stage[][]
function commands.printing(command)
  local printing = {}
  for _, pipeline in ipairs((read_pipelines(command or ""))) do
    printing[#printing + 1] = not is_quiet(pipeline) and pipeline or nil
  end
  return printing
end

---@param pipeline tapegate.Stage[]
---@return true|"partly"|nil
function commands.pipeline_shows_file(pipeline)
  for index, stage in ipairs(pipeline) do
    local shows = shows_file(stage, index == 1)
    if shows then
      return shows
    end
  end
  return nil
end

---Whether all that a command prints is a file's content, or a part of it.
---@param command string
---@return true|"partly"|nil
function commands.shows_file(command)
  local some, all = re.match(command, READ_IN_CODE) ~= nil, true
  for _, pipeline in ipairs(commands.printing(command)) do
    local shows = commands.pipeline_shows_file(pipeline)
    some, all = some or shows ~= nil, all and shows == true
  end
  return some and (all or "partly") or nil
end

---Whether each program of a command is known to change no file.
---@param command string
---@return boolean
function commands.only_reads(command)
  local pipelines, unparsed = read_pipelines(command)
  for _, pipeline in ipairs(pipelines) do
    for _, stage in ipairs(pipeline) do
      local verb = git_verb(stage)
      local reads = READERS[stage.name] or LOOKERS[stage.name] or GIT_READERS[verb] or GIT_LOOKERS[verb]
      if stage.redirected or not reads or re.match(stage.name .. stage.line, WRITES_IN_PLACE) then
        return false
      end
    end
  end
  return not unparsed
end

---Whether a pipeline's first program and its arguments match a pattern, and nothing sorts what it prints.
---@param pipeline tapegate.Stage[]
---@param pattern string
---@return boolean
function commands.is_unsorted(pipeline, pattern)
  local matches = false
  for index, stage in ipairs(pipeline) do
    if stage.name == "sort" then
      return false
    end
    matches = matches or (index == 1 or stage.name == "xargs") and re.match(stage.name .. stage.line, pattern) ~= nil
  end
  return matches
end

return commands
