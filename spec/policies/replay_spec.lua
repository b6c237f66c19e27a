local spec = require("tapegate.spec")

describe("replay policies", function()
  it("know the tools that reach outside", function()
    local rule = spec.rule("outside-tools")
    for _, tool in ipairs({ "mcp__jira__create", "WebFetch", "WebSearch", "web_fetch", "google_web_search" }) do
      rule.matches({ tool = tool }, true)
    end
    rule.matches({ tool = "ToolSearch" }, true)
    rule.matches({ tool = "exec", input = "await tools.mcp__jira__get({})" }, true)
    rule.leaves({ tool = "exec", input = "await tools.exec_command({})" })
    for _, tool in ipairs({ "Bash", "Read", "webpack", "slacken" }) do
      rule.leaves({ tool = tool })
    end
  end)

  it("know a network error", function()
    local rule = spec.rule("network-errors")
    rule.matches({ output = "curl: (6) Could not resolve host: example.com" }, true)
    rule.matches({ output = "Error: getaddrinfo EAI_AGAIN example.com" }, true)
    rule.leaves({ output = "404 Not Found" })
  end)

  it("tell what the user typed from what the agent added", function()
    local rule = spec.rule("typed-text")
    rule.matches({ texts = { "<system-reminder>\nRules", "Fix it", "<system-reminder>\nMore" } }, "Fix it")
    rule.leaves({ texts = { "<environment_context>\n" } })
  end)
end)
