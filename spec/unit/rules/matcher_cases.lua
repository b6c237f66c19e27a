-- Compares the sandbox's string functions with Lua's own on generated patterns. Returns the number of differences.

local engine = require("tapegate.engine")

local CLASSES = { "a", "b", ".", "%a", "%d", "%S", "%.", "[ab]", "[^a]", "[%d-]", "[a-c]", "[]]", " ", "^", "$" }
local REPEATS = { "", "", "", "*", "+", "-", "?" }
local OTHERS = { "()", "%b()", "%f[%w]", "(a*)", "(.)", "([ab]+)", "((%d)b?)" }
local BYTES = { "a", "a", "b", "c", "1", " ", "(", ")", ".", "]", "-", "\0" }
local TEMPLATES = { "", "-", "%0%0", "<%1>", "%%" }

local function pick(list)
  return list[math.random(#list)]
end

local function several(most, make)
  local parts = {}
  for i = 1, math.random(0, most) do
    parts[i] = make()
  end
  return table.concat(parts)
end

local function item()
  local kind = math.random(20)
  return kind == 1 and "(.)%1" or kind < 6 and pick(OTHERS) or pick(CLASSES) .. pick(REPEATS)
end

local function byte()
  return pick(BYTES)
end

local observe = assert(load(...))()

math.randomseed(1)
local differences = 0
for _ = 1, 5000 do
  local case = { several(10, byte), several(4, item), math.random(-3, 4), pick(TEMPLATES) }
  local got, want = engine.observe(case), observe(case)
  if got ~= want then
    differences = differences + 1
    print(("%q in %q: got %s, want %s"):format(case[2], case[1], got, want))
  end
end
return differences
