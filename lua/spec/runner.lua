-- The program behind `tapegate rules test`. It returns the exit status.

---@type { args: string[], support: string, tree: string, site: string?, require_specs: boolean }
local options = ...

---Adds a place to a search path before the current folder, whose files must not stand in for busted's own.
---@param path string
---@param place string
---@return string
local function with_place(path, place)
  local before, rest = path:match("^(.-)(;%./.*)$")
  return (before or path) .. ";" .. place .. (rest or "")
end

-- The Lua that the tarball carries knows no folder of the system's, so those are added.
for _, prefix in ipairs({ "/usr/local", "/usr" }) do
  package.path = with_place(package.path, ("%s/share/lua/5.4/?.lua;%s/share/lua/5.4/?/init.lua"):format(prefix, prefix))
  for _, folder in ipairs({ "lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu" }) do
    package.cpath = with_place(package.cpath, ("%s/%s/lua/5.4/?.so"):format(prefix, folder))
  end
end

-- Debian 11 has busted only up to Lua 5.3. Its Lua files work here too, but its two small C modules do not. They give
-- busted a clock and tell it of a terminal, so there its times are the processor's and its output has no colours.
local FOR_LUA_5_3 = "/usr/share/lua/5.3/?.lua;/usr/share/lua/5.3/?/init.lua"
if not package.searchpath("busted.runner", package.path) and package.searchpath("busted.runner", FOR_LUA_5_3) then
  package.path = with_place(package.path, FOR_LUA_5_3)
  package.loaded["system.core"] = { gettime = os.time, monotime = os.clock }
  package.loaded["term.core"] = {
    isatty = function()
      return false
    end,
  }
end

local has_busted, run_busted = pcall(require, "busted.runner")
if not has_busted then
  error("specs need busted for Lua 5.4, which Debian packages as lua-busted", 0)
end

local spec = dofile(options.support)
package.loaded["tapegate.spec"] = spec

---Lets a spec require the modules under lib/, as a rule does.
---@param name string
---@return function?
local function search_rules(name)
  local file = name:gsub("%.", "/") .. ".lua"
  return options.site and loadfile(options.site .. "/" .. file) or loadfile(options.tree .. "/" .. file) or nil
end
table.insert(package.searchers, search_rules)

---busted ends the process when a spec fails, and there is more to report.
---@return boolean passed
local function run_specs()
  local exit = {}
  rawset(_G, "arg", options.args)
  rawset(os, "exit", function(status)
    exit.status = status
    error(exit)
  end)
  local returned, problem = pcall(function()
    run_busted({ standalone = false })
  end)
  if not returned and problem ~= exit then
    error(problem, 0)
  end
  return returned or exit.status == 0
end

local passed = run_specs()
io.stdout:flush()
for _, gap in ipairs(options.require_specs and spec.uncovered(options.site ~= nil) or {}) do
  io.stderr:write(gap, "\n")
  passed = false
end
return passed and 0 or 1
