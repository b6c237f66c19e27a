import json
import re
import ssl

from support import BIN, CLAUDE, Case, Model, Reply, Say, Shell, Terminal, Tool
from support.reruns import Reruns


class Claude(Reruns, Case):
    agent = CLAUDE
    mcp_steps = (Tool("ToolSearch", {"query": "select:mcp__greeter__hello"}), Tool("mcp__greeter__hello", {}))
    subagent_steps = (
        Tool("Agent", {"description": "Count", "prompt": "Count the lines", "subagent_type": "general-purpose"}),
    )

    def add_mcp_server(self, server):
        self.write("home/.claude.json", {"mcpServers": {"greeter": server}})
        self.write("home/.claude/settings.json", {"permissions": {"allow": ["mcp__greeter"]}})

    def test_it_has_the_projects_memory_and_the_instructions_in_the_folders_above(self):
        self.write("CLAUDE.md", "Write plainly.\n")
        self.write(
            f"home/.claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(self.work))}/memory/MEMORY.md", "- Likes tea\n"
        )
        self.assertRegex(json.dumps(self.record_task([Say("Noted.")]).requests), "Write plainly.*Likes tea")
        plan = self.replay(status=None).json
        self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def test_a_fetched_page_replays_without_the_call_that_summed_it_up(self):
        key, certificate = self.dir / "site.key", self.dir / "site.pem"
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=site"]
        self.spawn(*make, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate).wait()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        site = self.listen(Reply("Figs are in season."), tls=context)
        self.env["NODE_EXTRA_CA_CERTS"] = certificate
        self.write(
            "home/.claude/settings.json", {"skipWebFetchPreflight": True, "permissions": {"allow": ["WebFetch"]}}
        )
        tape = self.record_task([Tool("WebFetch", {"url": site.url, "prompt": "What?"}), Shell("ls"), Say("Figs.")])
        self.assertEqual((len(tape), "in season" in json.dumps(tape.requests[1])), (4, True))
        plan = self.replay(status=None).json
        self.assertEqual((plan["divergence"], plan["status"], plan["verified_through"]), (None, "complete", 4))

        patch = self.write("fix.patch", "--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+new\n")
        fork = self.replay("--at-seq", 2, "--patch", patch).json
        self.assertEqual(fork["live_since"], 2)
        self.run_name = fork["live_run"]
        self.assertEqual(self.replay().json["status"], "complete")

    def test_tools_that_run_side_by_side_replay_whichever_ends_first(self):
        reads = [Tool("Read", {"file_path": f"{self.work}/{name}"}) for name in ("notes.txt", "test.js", "draft.txt")]
        self.record_task([[Shell("ls -la"), Shell("cat notes.txt"), *reads, Shell("git log")], Say("Read.")])
        for _ in range(2):
            plan = self.replay(status=None).json
            self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def test_two_turns_at_a_terminal_replay_unattended_and_a_fork_hands_the_keyboard_back(self):
        self.make_project()
        trusted = {str(self.work): {"hasTrustDialogAccepted": True}}
        self.write("home/.claude.json", {"hasCompletedOnboarding": True, "projects": trusted})
        steps = [Shell("cat notes.txt"), Say("Two fruits."), Shell("touch made.txt"), Say("Made it."), Say("Bye now.")]
        self.provider.answer = Model(steps)
        terminal = Terminal(self, BIN, "record", "--", "claude", "--permission-mode", "default", env=CLAUDE.env())
        terminal.expect("Claude Code")
        terminal.enter("What is in the notes?")
        terminal.expect("Two fruits.")
        terminal.enter("Make a file")
        terminal.expect("Do you want to proceed?")
        terminal.enter("")
        terminal.expect("Made it.")
        terminal.enter("/exit")
        self.assertEqual(terminal.wait(), 0)
        tape = self.tape()
        self.run_name = tape.run
        self.provider.requests.clear()

        plan = self.replay(status=None).json
        self.assertEqual((plan["divergence"], plan["status"], len(plan["served"])), (None, "complete", len(tape)))
        self.assertEqual(self.provider.requests, [])

        terminal = Terminal(self, BIN, "replay", tape.run, "--at-seq", len(tape), env=CLAUDE.env())
        terminal.expect("Made it.")
        terminal.settle(2)
        terminal.enter("Thanks")
        terminal.expect("Bye now.")
        terminal.enter("/exit")
        self.assertEqual(terminal.wait(), 0)
        self.assertIn(b"Thanks", self.provider.requests[-1].body)
