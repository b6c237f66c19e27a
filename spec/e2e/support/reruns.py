"""What each real agent must do under `replay`. A test file for each agent mixes this in."""

import json
import re
import shutil

from .dialects import Say, Think
from .machine import ROOT
from .model import Model, Shell

# These are 26 hours apart, so they never have the same date.
_ONE_DAY, _ANOTHER_DAY = {"TZ": "Etc/GMT+12"}, {"TZ": "Pacific/Kiritimati"}

_TEST = """const add = require("adder"), start = performance.now();
for (let n = 0; n < 2e5 * Math.random(); n++);
console.log(add(1, 2) === 3 ? "1 passed" : "1 failed", `in ${(performance.now() - start).toFixed(2)}ms`);
"""


def _made_folder(turn):
    return re.search(r"/tmp/tmp\.\w+", "".join(turn.outputs))[0]


class Reruns:
    agent = None
    subagent_steps = ()
    mcp_steps = ()

    def make_project(self):
        self.write("work/.gitignore", "node_modules/\n")
        self.write("work/notes.txt", "pears\napples\n")
        self.write("work/test.js", _TEST)
        self.write("work/node_modules/adder/index.js", "module.exports = (a, b) => a + b;\n")
        self.git("init", "-b", "trunk")
        self.git("add", ".")
        self.git("commit", "-m", "Start the notes")
        self.write("work/draft.txt", "not committed\n")

    def replay(self, *flags, env=None, **options):
        return self.tapegate(
            "replay", self.run_name, "--json", *flags, env=self.agent.env() | _ONE_DAY | (env or {}), **options
        )

    def record_task(self, steps, branches=None):
        self.make_project()
        self.provider.answer = Model(steps, branches)
        self.record(self.agent, "Tidy the notes", env=_ONE_DAY)
        self.run_name = self.tape().run
        self.provider.requests.clear()
        return self.tape()

    def test_an_honest_rerun_matches_five_times_out_of_five_elsewhere_on_another_day(self):
        tape = self.record_task(
            [
                [Think(f"The notes are in {self.work}."), Shell(f"cat {self.work}/notes.txt")],
                Shell("sort notes.txt > sorted.txt && echo plums >> notes.txt"),
                Shell("ls -l"),
                Shell("date"),
                Shell("git log"),
                Shell("git status --short --branch"),
                Shell("mktemp -d"),
                lambda turn: Shell(f"cp sorted.txt {_made_folder(turn)}/copy.txt"),
                lambda turn: Shell(f"cat {_made_folder(turn)}/copy.txt"),
                Shell("node test.js"),
                Shell("sed -i s/pears/figs/ notes.txt && git diff"),
                *self.subagent_steps,
                Say("Tidy now."),
            ],
            {"Count the lines": [Shell("wc -l notes.txt"), Say("Three lines.")]},
        )
        for seen in (
            "1 passed",
            "Start the notes",
            "## trunk",
            "+figs",
            *(["Three lines."] * bool(self.subagent_steps)),
        ):
            self.assertIn(seen, json.dumps(tape.requests))

        elsewhere = self.dir / "elsewhere"
        shutil.move(self.work, elsewhere)
        env = {"HOME": self.folder("another home")} | _ANOTHER_DAY
        for attempt in range(5):
            # The last two run with no sandbox, so that the agent really sees another folder and another home.
            flags = ["--no-isolation"] if attempt >= 3 else []
            plan = self.replay(*flags, cwd=elsewhere, env=env, status=None).json
            self.assertEqual((attempt, plan["divergence"], plan["status"]), (attempt, None, "complete"))
            self.assertEqual(sorted(plan["served"]), list(range(1, len(tape) + 1)))
        self.assertEqual(self.provider.requests, [])
        self.assertEqual((elsewhere / "notes.txt").read_text(), "figs\napples\nplums\n")

    def add_mcp_server(self, server):
        raise NotImplementedError

    def test_a_run_with_an_mcp_server_replays_without_it(self):
        program = ROOT / "spec/e2e/programs/mcp_server.py"
        self.add_mcp_server({"command": "python3", "args": [str(program), str(self.write("service is up", ""))]})
        tape = self.record_task([*self.mcp_steps, Shell("ls"), Say("Greeted.")])
        for seen in ("Greet first.", *(["Hello from outside"] * bool(self.mcp_steps))):
            self.assertIn(seen, json.dumps(tape.requests))
        plan = self.replay(status=None).json
        self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def test_a_change_is_named_and_a_fork_goes_live_where_it_is_told(self):
        tape = self.record_task(
            [Shell("echo start"), [Think("Read."), Shell("cat notes.txt")], Shell("echo end"), Say("Read.")]
        )
        reads = 1 + next(n for n, request in enumerate(tape.requests) if "apples" in json.dumps(request))

        changed = self.replay("--", *self.agent.command("Burn the notes"), status=3).json["divergence"]
        self.assertEqual((changed["seq"], changed["kind"]), (1, "model"))
        self.assertIn("Burn the notes", changed["got"])

        self.write("work/notes.txt", "pears\nlemons\n")
        changed = self.replay("--in-place", status=3).json["divergence"]
        self.assertEqual((changed["seq"], changed["kind"], changed["command"]), (reads, "tool", "cat notes.txt"))
        self.assertIn("lemons", changed["got"])
        self.assertEqual(self.provider.requests, [])

        plan = self.replay("--at-seq", reads - 1).json
        self.assertEqual((plan["status"], plan["live_since"]), ("live", reads))
        first, fork = self.provider.requests[0].body.decode(), self.tape(plan["live_run"])
        self.assertTrue("apples" in first and "echo end" not in first)
        self.assertEqual(len(self.provider.requests), len(tape) - reads + 1)
        self.assertEqual((len(fork), fork.index["parent"]["run"]), (len(tape), tape.run))
        self.run_name = fork.run
        self.assertEqual(self.replay().json["status"], "complete")
