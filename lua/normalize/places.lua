-- Where and when a run happened, so that its tape replays in another folder, on another machine and on another day.
-- A path may hold an id or a time, so paths go first.

---Nothing for the root and for /tmp, which are too common to stand for one run's folder.
---@param path string?
---@return string?
local function folder(path)
  path = path and path:gsub("/+$", "")
  return path ~= "" and path ~= "/tmp" and path or nil
end

---@param run tapegate.Run
---@return string?
local function home_inside_cwd(run)
  local cwd, home = folder(run.cwd), folder(run.home)
  return cwd and home and home:sub(1, #cwd + 1) == cwd .. "/" and home or nil
end

---@type tapegate.Rules
return {
  {
    name = "nested-home",
    description = "The home folder, when it is inside the working folder",
    placeholder = "home",
    value = home_inside_cwd,
    priority = 40,
  },
  {
    name = "cwd",
    description = "The run's working folder",
    placeholder = "cwd",
    value = function(run)
      return folder(run.cwd)
    end,
    priority = 30,
  },
  {
    name = "home",
    description = "The run's home folder",
    placeholder = "home",
    value = function(run)
      return folder(run.home)
    end,
    priority = 20,
  },
  {
    name = "tmp-path",
    description = "Paths under /tmp",
    pattern = [[(?<![\w.~})-])/tmp/(?:\.*+[\w+@%~/-])++]],
    placeholder = "tmp",
    priority = 10,
  },
  {
    name = "timestamp",
    description = "ISO 8601 dates with a time",
    pattern = [[(?<!\d)\d{4}-[01]\d-[0-3]\d[T ][0-2]\d:[0-5]\d(?::[0-6]\d(?:[.,]\d{3,9}|\.\d{1,2})?)?]]
      .. [[(?:Z|[+-][01]\d(?::?[0-5]\d)?)?(?!\d)]],
    placeholder = "ts",
  },
}
