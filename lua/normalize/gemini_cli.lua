-- What differs between two equal runs of Gemini CLI.

local HARNESS = "gemini-cli"

---@type tapegate.Rules
return {
  {
    name = "gemini-call",
    description = "The time and the count in a call's id, which also names its saved output",
    harness = HARNESS,
    placeholder = "invocation",
    pattern = [[(?<=\w)_\K\d{13}_\d++]],
    numbered = true,
  },
  {
    name = "gemini-project",
    description = "The project's folder under .gemini, which is named after the working folder",
    harness = HARNESS,
    placeholder = "project",
    pattern = [[/\.gemini/tmp/\K[\w-]++]],
    numbered = true,
  },
  {
    name = "gemini-session",
    description = "The session's id in the path of a saved output",
    harness = HARNESS,
    placeholder = "session",
    pattern = [[/tool-outputs/session-\K[0-9a-f-]{36}]],
    numbered = true,
  },

  {
    name = "gemini-date",
    description = "Today's date, in the words of any locale",
    harness = HARNESS,
    loosen = "date",
    pattern = [[Today's date is \K[^\n]{1,100}?(?= \(formatted according to)]],
  },
  {
    name = "gemini-process",
    description = "The process group and the background processes of a command",
    harness = HARNESS,
    loosen = "pid",
    pattern = [[(?:Process Group PGID|Background PIDs): \K\d++(?:, \d++)*+]],
    within = "tool_output",
  },
  {
    name = "gemini-output-size",
    description = "How much of a long output was left out",
    harness = HARNESS,
    loosen = "size",
    pattern = [[\.\.\. \[\K\d[^\]\n]{0,20}?(?= characters omitted\])]],
    within = "tool_output",
  },
}
