"""The real agents and SDKs do their work under `record`, and leave a tape that can be trusted."""

from support import CLAUDE, CODEX, DIALECTS, GEMINI, KEYS, ROOT, Case, Model, Say, Shell, Think, npm_package

# Notes the bearer, then runs the program of the same name that is next on the PATH.
_WRAPPER = """#!/bin/sh
env | grep -o 'hgm_.*' > bearer.txt
PATH=${PATH#*:} exec "${0##*/}" "$@"
"""


class Agents(Case):
    def complete_a_task(self, agent):
        self.write("work/notes.txt", "pears\napples\n")
        model = self.provider.answer = Model(
            [
                [Think("Read it first."), Shell("cat notes.txt")],
                [Say("Sorting it."), Shell("sort notes.txt > sorted.txt")],
                Shell("env > env.txt; cat env.txt"),
                Shell("cat bearer.txt"),
                Say("All sorted."),
            ]
        )
        # Some agents keep their key from their tools, so a wrapper around the agent notes it.
        wrapper = self.write(f"bin/{agent.words[0]}", _WRAPPER)
        wrapper.chmod(0o755)
        done = self.record(agent, "Sort notes.txt", env={"PATH": f"{wrapper.parent}:{agent.env()['PATH']}"})

        self.assertIn("All sorted.", done.stdout)
        self.assertEqual((self.work / "sorted.txt").read_text(), "apples\npears\n")
        self.assertIn("pears", model.turns[-1].outputs[0])
        bearer = (self.work / "bearer.txt").read_text().split()[0]
        self.assertIn(bearer, model.turns[-1].output)
        for request in self.provider.requests:
            self.assertIn(KEYS[agent.provider], str(request.headers))
            self.assertNotIn(bearer, str(request.headers))
        for key in KEYS.values():
            self.assertNotIn(key, (self.work / "env.txt").read_text())

        tape = self.tape()
        self.assertEqual((len(tape), tape.gaps), (len(self.provider.requests), []))
        self.assertEqual((tape.index["harness"], tape.index["final"]), (agent.harness, True))
        self.assertEqual(sum("base" in entry["req_delta"] for entry in tape.entries), len(model.turns) - 1)
        self.assertVerifies(tape, plain=agent is not GEMINI)
        self.assertNotStored(*KEYS.values())
        self.assertNotStored(bearer, agents_print=True)
        self.assertIn(tape.run, done.stderr.splitlines()[-1])

    def test_claude_code(self):
        self.complete_a_task(CLAUDE)

    def test_codex(self):
        self.complete_a_task(CODEX)

    def test_gemini_cli(self):
        self.complete_a_task(GEMINI)

    def test_thirty_calls_of_claude_code_take_under_a_tenth_of_what_it_sent(self):
        self.provider.answer = Model([Shell(f"seq {n} {n + 20}") for n in range(29)])
        self.record(CLAUDE, "Count")
        tape, sent = self.tape(), sum(len(request.body) for request in self.provider.requests)
        self.assertEqual(len(tape), 30)
        self.assertLess(len(tape.raw), sent / 10)


class Sdks(Case):
    def test_each_official_sdk_records_and_replays_streamed_and_not(self):
        packages = {"anthropic": "@anthropic-ai/sdk", "openai": "openai", "gemini": "@google/genai"}
        self.provider.answer = Model([Say("An answer that is long enough to come in several pieces.")])
        for name, dialect in DIALECTS.items():
            with self.subTest(name):
                flags = ["--provider", dialect.provider, "--session-id", "sdk", "--run-id", name]
                command = ["node", ROOT / "spec/e2e/programs/sdk_chat.cjs", name]
                env = {"NODE_PATH": npm_package(packages[dialect.provider])}
                done = self.tapegate("record", *flags, "--", *command, env=env)
                self.assertEqual(done.stdout, 2 * "An answer that is long enough to come in several pieces.")
                self.assertIn(KEYS[dialect.provider], str(self.provider.requests[-1].headers))
                tape = self.tape(f"sdk.{name}")
                self.assertEqual((len(tape), tape.index["tokens"]["output"]), (2, 14))
                self.assertEqual(["sse" in answer for answer in tape.answers], [True, False])
                self.assertVerifies(tape)
                calls = len(self.provider.requests)
                again = self.tapegate("replay", tape.run, "--ro", env["NODE_PATH"], env=env)
                self.assertIn(done.stdout, again.stdout)
                self.assertEqual(len(self.provider.requests), calls)
        self.assertNotStored(*KEYS.values())
