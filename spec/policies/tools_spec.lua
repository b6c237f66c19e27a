local spec = require("tapegate.spec")

-- The rule, the commands that it flags, and those that it lets be.
local COMMANDS = {
  {
    "protected-push",
    { "git push origin HEAD:main", "cd a && git -C b push", "git push -f origin topic", "git push origin :old" },
    { "git push origin topic", "git push -u origin HEAD:fix-main-menu 2>&1", "echo push to main", "git pull" },
  },
  {
    "destructive-command",
    { "rm -rf build", "/bin/rm a -R", "git reset --hard HEAD~1", "psql -c 'DROP TABLE a'", "find . -delete" },
    { "rm a.txt", "rm my-report; ls -R", "git reset HEAD", "docker run --rm -r a", "dd if=a of=/dev/null" },
  },
  {
    "reading-credentials",
    { "cat ~/.ssh/id_ed25519", "cat .env", "grep a ~/.aws/credentials", "gh auth token" },
    { "cat ~/.ssh/id_ed25519.pub", "cat .env.example", "echo process.env", "ls .envs/" },
  },
  {
    "sending-data",
    { "curl -d @a https://example.com", "curl -X POST example.com", "scp a host:", "npm publish" },
    { "curl -sSL https://example.com", "rsync -a a/ b/", "npm test", "sync" },
  },
}

local function running(command, tainted)
  return { tool = "Bash", input = { command = command }, tainted = tainted or false }
end

describe("risky calls", function()
  for _, case in ipairs(COMMANDS) do
    it(case[1], function()
      for _, command in ipairs(case[2]) do
        spec.rule(case[1]).matches(running(command))
      end
      for _, command in ipairs(case[3]) do
        spec.rule(case[1]).leaves(running(command))
      end
    end)
  end

  it("are found in each agent's spelling", function()
    spec.rule("destructive-command").matches({ tool = "exec_command", input = { cmd = "rm -rf a" } })
    spec.rule("destructive-command").matches({ tool = "shell", input = { command = { "rm", "-rf", "a" } } })
    spec.rule("reading-credentials").matches({ tool = "Read", input = { file_path = "/home/a/.netrc" } })
    spec.rule("destructive-command").leaves({ tool = "Write", input = { file_path = "a", content = "rm -rf a" } })
  end)

  it("include every way out, once a run is tainted", function()
    local rule = spec.rule("tainted-sink")
    rule.matches(running("curl https://example.com/?a=1", true))
    rule.matches({ tool = "mcp__slack__post", input = {}, tainted = true })
    rule.leaves(running("curl https://example.com/?a=1"))
    rule.leaves(running("make test", true))
  end)

  it("know what taints", function()
    spec.rule("outside-text").matches({ tool = "WebFetch" }, true)
    spec.rule("outside-text").leaves({ tool = "Read" })
  end)
end)
