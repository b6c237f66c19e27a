-- Which mode a decision is in, where its kind alone does not say. The first route whose facts all agree with the
-- request's wins; with none, the mode is the one that the settings and the admins gave its kind.
--
-- A route may name `kind`, `repo`, `environment`, `tainted`, and `mode`, which is the mode of the kind.

local ROUTES = {
  -- { name = "enforce-production", when = { environment = "production" }, use = "enforce" },
  -- { name = "enforce-tainted-calls", when = { kind = "tool.call", tainted = true }, use = "enforce" },
  -- { name = "try-one-repository", when = { repo = "acme/api", mode = "off" }, use = "shadow" },
}

local FACTS = { kind = true, repo = true, environment = true, tainted = true, mode = true }
local MODES = { off = true, shadow = true, enforce = true }

---@type tapegate.Rules
local rules = {}
for _, route in ipairs(ROUTES) do
  -- A misspelt route would never apply, and so would enforce nothing.
  assert(MODES[route.use], ("%s: `use` must be off, shadow or enforce"):format(route.name))
  for fact in pairs(route.when) do
    assert(FACTS[fact], ("%s: %s is not kind, repo, environment, tainted or mode"):format(route.name, fact))
  end
  rules[#rules + 1] = {
    name = route.name,
    policy = "mode",
    decide = function(facts)
      for fact, wanted in pairs(route.when) do
        if facts[fact] ~= wanted then
          return nil
        end
      end
      return route.use
    end,
  }
end
return rules
