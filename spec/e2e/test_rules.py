"""An operator changes the rules of a running server."""

import re
import shutil
import signal
import threading

from support import BIN, REMOVED, ROOT, Case, Reply, Stream, fetch, sse, wait_until

TICKET = """return {
  { name = "ticket-id", pattern = [[\\bTCK-[0-9A-F]{8}\\b]], placeholder = "ticket", numbered = true },
}
"""

BROKEN = {
    "a syntax error": "return {\n{ name = }",
    "an unknown key": 'return {\n{ name = "a", patern = "a", placeholder = "a" } }',
    "an empty match": 'return {\n{ name = "a", pattern = "a*", placeholder = "a" } }',
    "an endless loop": "\nwhile true do pcall(function() while true do end end) end",
    "a memory bomb": '\nlocal s = "x" while true do s = s .. s end',
    "an unknown hook": 'return {\n{ name = "a", policy = "side-effects", decide = function() end } }',
}


def prompts(tape):
    return [request["body"]["messages"][0]["content"] for request in tape.requests]


class Reloads(Case):
    def setUp(self):
        super().setUp()
        self.site = self.folder("site")

    def status(self, server):
        return server.api("GET", "/api/status").expect(200).json["rules"]

    def test_the_ticket_example_reaches_new_runs_and_not_open_ones_even_after_a_restart(self):
        server = self.serve("--rules", shutil.copytree(ROOT / "lua", self.dir / "lua"))
        before, open_run = self.status(server)["digest"], server.grant()
        open_run.ask("see TCK-0A1B2C3D").expect(200)
        self.write("lua/normalize/tickets.lua", TICKET)
        server.process.signal(signal.SIGHUP)
        wait_until(lambda: self.status(server)["digest"] != before, "the reload")
        new_run = server.grant()
        for restart in (False, True):
            if restart:
                server.restart()
            for grant in (open_run, new_run):
                grant.ask("see TCK-0A1B2C3D").expect(200)
        old, new = open_run.finish(), new_run.finish()
        self.assertEqual((prompts(old), prompts(new)), (["see TCK-0A1B2C3D"] * 3, ["see <ticket:1>"] * 2))
        self.assertEqual(old.entries[0]["rules"], before)
        self.assertVerifies(old, new)

    def test_a_broken_file_is_refused_with_its_line_and_the_old_rules_stay(self):
        server = self.serve("--site-rules", self.site)
        before = self.status(server)["digest"]
        for what, text in BROKEN.items():
            with self.subTest(what):
                file = self.write("site/normalize/bad.lua", text)
                error = server.api("POST", "/api/reload").expect(422).json["error"]
                self.assertEqual((error["file"], error["line"]), (str(file), 2))
                self.assertEqual(
                    (self.status(server)["digest"], self.status(server)["error"]), (before, error["message"])
                )
                self.assertIn("bad.lua:2", self.tapegate("check", "--site-rules", self.site, status=2).stderr)
                server.grant().ask().expect(200)
        self.write("site/normalize/bad.lua", TICKET)
        self.assertNotEqual(server.api("POST", "/api/reload").expect(200).json["digest"], before)
        self.assertIsNone(self.status(server)["error"])

    def test_a_rule_that_fails_on_a_call_makes_a_gap_and_is_named(self):
        self.write(
            "site/normalize/bad.lua",
            """return {
              { name = "runaway", pattern = [[=(?:a+)+[bc]\\d]], secret = true },
              { name = "spinner", at = "spin", shape = function() while true do end end },
              { name = "hoarder", at = "hoard", shape = function(s) while true do s = s .. s end end },
            }""",
        )
        server = self.serve("--site-rules", self.site)
        grant = server.grant()
        for field in ({"text": "=" + "a" * 60 + "b"}, {"spin": 1}, {"hoard": "x"}, {}):
            grant.call({"messages": [], "note": "never stored" if field else "fine"} | field).expect(200)
        tape = grant.finish()
        self.assertEqual((len(tape), len(tape.gaps)), (1, 3))
        self.assertNotStored("never stored")
        self.assertEqual(
            {failure["rule"] for failure in self.status(server)["failures"]}, {"runaway", "spinner", "hoarder"}
        )
        for rule in ("runaway", "spinner", "hoarder"):
            self.assertIn(rule, server.log)

    def test_a_shape_is_called_only_for_values_that_have_what_it_names(self):
        self.write(
            "site/normalize/notes.lua",
            'return { { name = "note", at = "notes.*", having = "0.text", shape = function() return "shaped" end } }',
        )
        grant = self.serve("--site-rules", self.site).grant()
        others = [[{"image": "a"}, {"text": "b"}], [], "text", {"text": "c"}]
        grant.call({"messages": [], "notes": [[{"text": "a"}], *others]}).expect(200)
        self.assertEqual(grant.finish().requests[0]["body"]["notes"], ["shaped", *others])

    def test_secrets_and_their_formats_are_always_todays(self):
        self.write("secrets/ANTHROPIC_API_KEY", "made-up-first-key\n")
        server = self.serve("--secrets", self.dir / "secrets", "--site-rules", self.site)
        grant = server.grant()
        grant.ask("one").expect(200)
        self.write("secrets/ANTHROPIC_API_KEY", "\ufeffmade-up-second-key\r\n")
        self.write("site/normalize/pins.lua", 'return { { name = "pin", pattern = [[PIN-\\d+]], secret = true } }')
        server.api("POST", "/api/reload").expect(200)
        grant.ask("made-up-second-key PIN-1234").expect(200)
        self.assertEqual(
            [r.headers["x-api-key"] for r in self.provider.requests], ["made-up-first-key", "made-up-second-key"]
        )
        self.assertEqual(prompts(grant.finish())[1], f"{REMOVED} {REMOVED}")

    def test_a_hundred_reloads_under_load_fail_no_call_and_leave_memory_flat(self):
        server = self.serve_to_measure("--site-rules", self.site, quarantine_mb=0)
        done, answers, memory = threading.Event(), [], []
        events = [sse({"n": n}) for n in range(20)]
        self.provider.answer = lambda request: Stream(event for event in events if not done.wait(0.002) or event)
        grants = [server.grant() for _ in range(4)]

        def call(grant):
            while not done.is_set():
                answers.append(grant.call({"messages": []}))

        callers = [threading.Thread(target=call, args=(grant,)) for grant in grants]
        for caller in callers:
            caller.start()
        try:
            for number in range(100):
                self.write("site/normalize/a.lua", TICKET.replace("TCK", f"T{number}") if number % 2 else "return {{")
                server.api("POST", "/api/reload").expect(200 if number % 2 else 422)
                memory.append(server.process.memory())
        finally:
            done.set()
            for caller in callers:
                caller.join()
        self.assertEqual({(answer.status, answer.body) for answer in answers}, {(200, b"".join(events))})
        self.assertEqual(sum(len(grant.finish()) for grant in grants), len(answers))
        self.assertLess(max(memory[80:]), 1.1 * max(memory[20:40]))

    def test_a_provider_with_its_own_key_header_and_path_needs_only_a_file(self):
        self.write(
            "site/providers/acme.lua",
            """return {
              name = "acme", like = "openai", secret = "ACME_KEY",
              send_key = { header = "x-acme-key", prefix = "Key " },
              routes = { { method = "POST", path = "/engines/talk", api = "openai-chat" } },
            }""",
        )
        server = self.serve(
            "--site-rules", self.site, "--upstream", f"acme={self.provider.url}/base", env={"ACME_KEY": "made-up-acme"}
        )
        grant = server.grant("acme")
        self.provider.answer = Reply({"usage": {"prompt_tokens": 3, "completion_tokens": 4}})
        for count in (1, 2):
            fetch(
                "POST",
                grant.url + "/engines/talk",
                {"messages": ["made-up-acme"] * count},
                {"x-acme-key": f"Key {grant.token}"},
            ).expect(200)
        request, tape = self.provider.requests[0], grant.finish()
        self.assertEqual((request.target, request.headers["x-acme-key"]), ("/base/engines/talk", "Key made-up-acme"))
        self.assertEqual(
            (tape.entries[1]["req_delta"], tape.index["tokens"]["output"]), ({"base": 1, "append": [REMOVED]}, 8)
        )


class Commands(Case):
    def test_try_shows_each_match_and_its_rule_in_text_input_and_tapes(self):
        site, key = self.write("site/normalize/tickets.lua", TICKET).parents[1], self.env["OPENAI_API_KEY"]
        text = f"TCK-0A1B2C3D in /tmp/x with {key}"
        for given in ({"args": [text]}, {"args": [], "stdin": text}):
            shown = self.tapegate("rules", "try", "--site-rules", site, *given.pop("args"), **given).stdout
            self.assertIn(f"<ticket:1> in <tmp> with {REMOVED}\n", shown)
            self.assertRegex(shown, r"TCK-0A1B2C3D +<ticket:1> +ticket-id +\S+tickets.lua:2")
            self.assertNotIn(key, shown)
        grant = self.serve().grant()
        grant.ask(text).expect(200)
        grant.finish()
        matches = self.tapegate("rules", "try", "--site-rules", site, "--tape", "last", "--json").json["matches"]
        self.assertEqual([(m["step"], m["rule"], m["text"]) for m in matches], [(1, "ticket-id", "TCK-0A1B2C3D")])

    def test_a_rule_with_no_spec_fails_the_check(self):
        site = self.folder("site")
        self.tapegate("rules", "new", "order", "--site-rules", site)
        self.tapegate("rules", "test", "--site-rules", site, "--require-specs")
        self.write("site/normalize/tickets.lua", TICKET)
        done = self.tapegate("rules", "test", "--site-rules", site, "--require-specs", status=1)
        self.assertIn("ticket-id has no passing spec", done.stdout + done.stderr)

    def test_the_walk_through_in_the_manual(self):
        section = (ROOT / "docs/rules.md").read_text().split("\n## ")[1]
        script = "".join(re.findall(r"(?s)```sh\n(.*?)```", section))
        done = self.spawn("bash", "-ec", script, env={"PATH": f"{BIN.parent}:{self.env['PATH']}"}).wait()
        self.assertIn(re.search(r"(?s)```lua\n(.*?)```", section)[1], done.stdout)
        self.assertIn(re.search(r"(?s)```\n(see <ticket:1>.*?)/home/you", section)[1], done.stdout)
        self.assertRegex(done.stdout, r"\b[1-9]\d* success")
        self.assertIn('"digest"', done.stdout)
