"""Replays that are hard for the gateway: unnamed agents, background subagents, large tapes, and no Tower."""

import json
import threading
from pathlib import Path

from support import CLAUDE, CODEX, GEMINI, Case, Model, Reply, Say, Shell, Tool, wait_until


class Unnamed(Case):
    """The grant names only a provider."""

    def run_on(self, agent, grant, prompt, status=0):
        env = self.server.grant(agent.provider, harness=agent.harness)
        env = {name: value.replace(env.token, grant.token) for name, value in env.env.items()}
        words = agent.command(prompt)
        if agent is CODEX:
            provider = f'{{name="g", base_url="{env["OPENAI_BASE_URL"]}", env_key="CODEX_API_KEY"}}'
            words[1:1] = ["-c", 'model_provider="g"', "-c", f"model_providers.g={provider}"]
        self.write("home/.gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
        self.spawn(*words, env=agent.env() | {"GOOGLE_API_KEY": None} | env).wait(status)

    def plan(self, replay):
        self.server.api("POST", f"/api/runs/{replay.run}/finish").expect(200)
        return self.server.api("GET", f"/api/replays/{replay.id}").json

    def assertKnown(self, agent, *steps):
        self.server, self.provider.answer = self.serve(), Model([Shell("echo one"), *steps, Say("Done.")])
        self.run_on(agent, grant := self.server.grant(agent.provider), "Look")
        tape = grant.finish()
        self.assertEqual(json.loads((tape.folder / "00001.json").read_text())["agent"], agent.harness)
        self.run_on(agent, replay := self.server.replay(tape.run, agent.provider), "Look", status=None)
        plan = self.plan(replay)
        self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def test_claude(self):
        self.assertKnown(CLAUDE)

    def test_codex(self):
        self.assertKnown(CODEX)

    def test_gemini(self):
        self.assertKnown(GEMINI)

    def test_looseners_and_the_miss_status_go_by_the_user_agent_also_on_a_tape_that_names_none(self):
        def call(grant, checksum, user_agent, prompt="Go"):
            system = f"x-anthropic-billing-header: cc_version=2.1.0.abc; cch={checksum};"
            body = {"model": "m", "system": system, "messages": [{"role": "user", "content": prompt}]}
            return grant.call(body, headers={"user-agent": user_agent}).status

        self.server = self.serve()
        call(grant := self.server.grant(), "00aa1", "some-sdk/1")
        run, claude = grant.finish().run, "claude-cli/2.1.0 (external, cli)"
        for arguments, status in (((claude,), 200), ((claude, "Other"), 412), (("some-sdk/1",), 400)):
            self.assertEqual(call(self.server.replay(run), "77bb2", *arguments), status)


class BackgroundCommands(Case):
    def test_one_that_now_ends_with_another_exit_code_is_doubtful(self):
        script = self.write("bin/job", "#!/bin/sh\nexit 0\n")
        script.chmod(0o755)
        env = CLAUDE.env()
        env["PATH"] = f"{script.parent}:{env['PATH']}"
        command = "until test -e go; do sleep 0.1; done; touch ended; job"
        job = Tool("Bash", {"command": command, "run_in_background": True})
        self.provider.answer = Model(
            [job, Shell("touch go; until test -e ended; do sleep 0.1; done; sleep 1"), Say("Done.")]
        )
        self.tapegate("record", "--", *CLAUDE.command("Go"), env=env)
        self.tapegate("replay", "last", "--strict", env=env)
        script.write_text("#!/bin/sh\nexit 2\n")
        divergence = self.tapegate("replay", "last", "--strict", "--json", env=env, status=3).json["divergence"]
        self.assertEqual((divergence.get("rule"), divergence.get("doubtful")), ("claude-notice", True), divergence)


class BackgroundSubagents(Case):
    def assertReplays(self, main, lines, words, reports):
        """`main`, `lines` and `words` are the steps of the agent, after it has started them, and of two subagents."""
        tasks = {"Count the lines": lines, "Count the words": words}
        fields = {"subagent_type": "general-purpose", "run_in_background": True}
        start = [Tool("Agent", {"description": "Count", "prompt": prompt} | fields) for prompt in tasks]
        self.provider.answer = Model([start, *main], tasks)
        self.record(CLAUDE, "Go")
        told = [json.dumps(item).count("<task-notification>") for item in self.tape().requests[-1]["body"]["messages"]]
        self.assertEqual([count for count in told if count], reports)
        for _ in range(2):
            plan = self.tapegate("replay", "last", "--json", env=CLAUDE.env(), status=None).json
            self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def after(self, event, step, then=None):
        def answer(turn):
            if then:
                then.set()
            if event:
                event.wait(60)
            return step

        return answer

    def test_the_one_that_was_started_second_and_works_longer_is_reported_first(self):
        idle, told = threading.Event(), threading.Event()
        main = [self.after(None, Say("Waiting."), idle), self.after(None, Say("One."), told), Say("Two.")]
        words = [Shell("echo one"), self.after(idle, Shell("echo two")), Say("Counted.")]
        self.assertReplays(main, [self.after(told, Say("Counted."))], words, [1, 1])

    def test_both_are_reported_in_one_message(self):
        def when_both_have_ended(turn):
            wait_until(lambda: sum("Counted" in file.read_text() for file in self.home.rglob("agent-*.jsonl")) == 2)
            return Say("Waiting.")

        self.assertReplays([when_both_have_ended], [Shell("echo one"), Say("Counted.")], [Say("Counted too.")], [2])


class LargeTapes(Case):
    def conversation(self, grant, number):
        """Three calls, each of which adds 2 MB."""
        messages = []
        for turn in range(3):
            messages.append({"role": "user", "content": f"{number} {turn} " + "plain words " * 175_000})
            yield grant.call({"model": "m", "messages": messages})

    def test_four_replays_hold_less_than_four_tapes_and_read_dropped_steps_again(self):
        self.provider.answer = Reply({"content": []})
        server = self.serve_to_measure()
        grant = server.grant()
        for number in range(16):
            self.assertEqual([answer.status for answer in self.conversation(grant, number)], [200] * 3)
            self.provider.requests.clear()
        tape = grant.finish()
        server.restart()
        replays = [server.replay(tape.run) for _ in range(4)]
        for replay in replays:
            next(self.conversation(replay, 0)).expect(200)
        peak = int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        self.assertLess(peak, 3 * tape.index["bytes"])

        entry = tape.folder / "00002.json"
        entry.write_text(entry.read_text().replace("plain", "other", 1))
        body = {"model": "m", "messages": [{"role": "user", "content": "Other"}]}
        self.assertIn("step 2: its file has changed", replays[0].call(body).expect(400).json["error"]["message"])


class WithoutTower(Case):
    def test_a_mode_set_by_an_admin_stops_a_recording_and_a_fork_but_no_replay(self):
        self.provider.answer = Model([Shell("rm -rf made"), Say("Done.")])
        self.record(CLAUDE, "Go")
        server = self.serve(env={"HANGAR_GOVERNANCE_URL": self.listen(Reply({}, status=503)).url})
        server.api("PUT", "/api/governance/mode", {"default": "enforce"}).expect(200)
        self.assertIn("asks Tower nothing", self.tapegate("replay", "last", env=CLAUDE.env()).stderr)
        for words in (
            ["replay", "last", "--at-seq", 1],
            ["replay", "last", "--no-isolation"],
            ["record", "--provider", "anthropic", "--", "true"],
            ["serve"],
        ):
            self.assertIn("an admin has set a mode", self.tapegate(*words, env=CLAUDE.env(), status=2).stderr)
