-- Matching parsed commands against tables of programs. docs/policies.md explains the tables.

local programs = {}

---One of `facts.commands`, with its options told from its operands.
---@class tapegate.Command
---@field name string
---@field argv string[]
---@field index integer Its place in `facts.commands`.
---@field detail tapegate.CommandDetail
---@field facts tapegate.ToolFacts
---@field operands string[]
---@field present table<string, boolean> The operands, as a set.
---@field loose table<integer, boolean> The operands that follow an option, and so may be its value.
---@field options table<string, string> Each option's value, or else the word after it, or "".
---@field given { [1]: string, [2]: string }[] Each of the options that take a value, with that value.

---A subcommand and options, as in "reset --hard", or a function that gives a reason, `true` or nil.
---@alias tapegate.CommandForm string|fun(command: tapegate.Command): string|boolean|nil

---@class tapegate.Program
---@field [integer] tapegate.CommandForm
---@field values? string Its options that take a value.
---@field dry? string Its own options that make it only say what it would do.

local MANY_OPERANDS = 16
local DRY_RUNS = { "--dry-run", "--dryrun", "-dry-run", "--help", "-help" }
local TURNED_OFF = "0 f false n no none off"

programs.set = require("lib.word_set")

local sets = {}

local function set_of(words)
  sets[words] = sets[words] or programs.set(words)
  return sets[words]
end

---Reads `-abc` as `-a -b -c`, up to a letter that takes a value, and gives that option with what is left of the word.
local function split_letters(command, word, values)
  for at = 2, math.min(#word, 12) do
    local option = "-" .. word:sub(at, at)
    if values[option] then
      return option, at < #word and word:sub(at + 1) or nil
    elseif not option:find("^%-%w") then
      break
    end
    command.options[option] = command.options[option] or ""
  end
  return word, nil
end

---@param facts tapegate.ToolFacts
---@param index integer
---@param values? string The program's options that take a value.
---@return tapegate.Command
function programs.command(facts, index, values)
  local argv, operands, loose, options, takes_value = facts.commands[index], {}, {}, {}, set_of(values or "")
  local command = { name = argv[1], argv = argv, index = index, facts = facts, detail = facts.details[index] }
  command.operands, command.loose, command.options, command.given = operands, loose, options, {}
  command.present = {}
  local at, count, after_option, only_operands = 2, #argv, nil, false
  while at <= count do
    local word = argv[at]
    if only_operands or word:byte() ~= 45 or #word == 1 then
      operands[#operands + 1], command.present[word] = word, true
      loose[#operands], after_option = after_option, nil
    elseif word == "--" then
      only_operands, after_option, options[word] = true, nil, ""
    else
      local option, value = word:match("^(%-[%w-][%w-]+)=(.*)")
      option = option or word
      if word:byte(2) ~= 45 and not takes_value[option] then
        options[option] = value or ""
        option, value = split_letters(command, word, takes_value)
      end
      if takes_value[option] then
        at, value = value and at or at + 1, value or argv[at + 1] or ""
        command.given[#command.given + 1] = { option, value }
      end
      options[option], after_option = value or argv[at + 1] or "", not value and not word:find("=", 1, true) or nil
    end
    at = at + 1
  end
  return command
end

---The value of the first of these options that a command has.
---@param command tapegate.Command
---@param options string
---@return string?
function programs.option(command, options)
  for option in options:gmatch("[^%s|]+") do
    if command.options[option] then
      return command.options[option]
    end
  end
  return nil
end

local compiled = {}

local function compile(form)
  local steps, anywhere = {}, false
  for token in form:gmatch("%S+") do
    if token == "..." then
      anywhere = true
    elseif token:find("^!?%-") then
      steps[#steps + 1] = { options = token:gsub("^!", ""), wanted = token:byte() == 45 }
    else
      local step = { words = {}, patterns = {}, anywhere = anywhere }
      for choice in token:gmatch("[^|]+") do
        step.words[choice] = true
        step.patterns[#step.patterns + 1] = choice:find("*", 1, true)
            and "^" .. choice:gsub("[^%w*]", "%%%0"):gsub("%*", ".*") .. "$"
          or nil
      end
      steps[#steps + 1], anywhere = step, false
    end
  end
  compiled[form] = steps
  return steps
end

local function fits_pattern(step, word)
  for index = 1, #word <= 200 and #step.patterns or 0 do
    if word:find(step.patterns[index]) then
      return true
    end
  end
  return false
end

---The place of the first operand from `at` on that fits a step. Only what may be an option's value is passed over.
local function find_operand(command, step, at)
  local operands, loose, words, has_patterns = command.operands, command.loose, step.words, step.patterns[1]
  if not has_patterns and #operands > MANY_OPERANDS then
    -- Most forms do not fit, and a long command is not gone through again for each of them.
    local is_there = false
    for word in pairs(words) do
      is_there = is_there or command.present[word]
    end
    at = is_there and at or #operands + 1
  end
  for place = at, #operands do
    if words[operands[place]] or has_patterns and fits_pattern(step, operands[place]) then
      return place
    elseif not (step.anywhere or loose[place]) then
      break
    end
  end
  return nil
end

---Whether a command has a form. If so, this gives the place of its first operand after the form's subcommands.
---@param command tapegate.Command
---@param form string
---@return integer?
function programs.has(command, form)
  local at = 1
  for _, step in ipairs(compiled[form] or compile(form)) do
    if step.options then
      if (programs.option(command, step.options) ~= nil) ~= step.wanted then
        return nil
      end
    else
      local place = find_operand(command, step, at)
      if not place then
        return nil
      end
      at = place + 1
    end
  end
  return at
end

---A form for a program whose subcommands are too many to list: it fits any that is none of the given forms.
---@param least integer With fewer operands than this, the program only prints its help.
---@param ... string
---@return tapegate.CommandForm
function programs.all_but(least, ...)
  local forms = { ... }
  return function(command)
    for _, form in ipairs(forms) do
      if programs.has(command, form) then
        return false
      end
    end
    return #command.operands >= least
  end
end

---@param command tapegate.Command
---@param program tapegate.Program
---@return boolean
function programs.is_dry_run(command, program)
  if command.options["--no-dry-run"] then
    return false
  end
  for _, option in ipairs(DRY_RUNS) do
    local value = command.options[option]
    if value and not set_of(TURNED_OFF)[value:lower()] and not value:find("^[$`]") then
      return true
    end
  end
  return program.dry ~= nil and programs.option(command, program.dry) ~= nil
end

local function first_answer(command, program)
  for _, form in ipairs(program) do
    local answer = type(form) == "string" and programs.has(command, form) or type(form) == "function" and form(command)
    if answer then
      return not programs.is_dry_run(command, program) and answer
    end
  end
  return nil
end

---The first command that a table lists, unless it is a dry run.
---@param facts tapegate.ToolFacts
---@param listed table<string, tapegate.Program> By the program's name, or by its name up to a dot or a version.
---@return integer? index
---@return string? reason If a form's function gave one.
function programs.find(facts, listed)
  for index, argv in ipairs(facts.commands) do
    local name = argv[1]
    local program = listed[name] or listed[name:match("^[%a-]+%f[%d.@]")]
    local answer = program and first_answer(programs.command(facts, index, program.values), program)
    if answer then
      return index, type(answer) == "string" and answer or nil
    end
  end
  return nil
end

---Adds programs to a table, or forms to the programs that it has. A key may hold several names.
---@param listed table<string, tapegate.Program>
---@param more table<string, tapegate.Program>
---@return table<string, tapegate.Program> listed
function programs.extend(listed, more)
  for names, added in pairs(more) do
    for name in names:gmatch("%S+") do
      local program = listed[name] or {}
      table.move(added, 1, #added, #program + 1, program)
      for _, key in ipairs({ "values", "dry" }) do
        program[key] = added[key] and (program[key] or "") .. " " .. added[key] or program[key]
      end
      listed[name] = program
    end
  end
  return listed
end

---A `risky` rule's `decide`, which flags what a table lists.
---@param listed table<string, tapegate.Program>
---@param reason string
---@return fun(facts: tapegate.ToolFacts): table?
function programs.flagging(listed, reason)
  return function(facts)
    local index, own_reason = programs.find(facts, listed)
    return index and { reason = own_reason or reason, command = index }
  end
end

return programs
