"""A fleet under load loses a node, or its database. No call goes missing."""

import os
import random
import time

from support import Tower, fetch, question, wait_until
from support.chat import Chat
from support.fleet import OnFleet
from support.load import Loaded


class UnderLoad(Loaded, OnFleet):
    NODES = 3

    def more_calls(self, count=40):
        wanted = self.calls_heard() + count
        wait_until(lambda: self.calls_heard() >= wanted, "more calls")

    def assertAllAccountedFor(self, most_gaps):
        wait_until(lambda: all(self.server.api("GET", "/api/runs").status == 200 for _ in range(3)), "the database")
        for grant in self.grants:
            tape = grant.finish()
            self.assertVerifies(tape, plain=True)
            recorded = [request["body"]["model"] for request in tape.requests]
            gaps = sum(gap.get("count", 1) for gap in tape.gaps)
            self.assertEqual(recorded, sorted(set(recorded), key=lambda name: int(name[5:])), "twice, or out of order")
            self.assertLessEqual(len(self.heard[grant.run] - set(recorded)), gaps, "neither a step nor a gap")
            self.assertLessEqual(gaps, most_gaps)
            self.assertEqual(len(set(tape.index["tool_ids"].values())), len(tape.index["tool_ids"]))
        self.assertEqual(self.sql("SELECT count(*) FROM open_calls"), "0")

    def test_nodes_are_killed_and_stay_dead(self):
        with self.load():
            for node in self.server.nodes[:2]:
                self.more_calls()
                time.sleep(random.Random(node.url).uniform(0, 0.05))
                node.kill()
            self.more_calls()
        self.assertAllAccountedFor(most_gaps=40)
        wait_until(lambda: self.sql("SELECT count(*) FROM nodes") == "1", "the dead to be struck off")

    def test_the_database_restarts_and_crashes(self):
        with self.load():
            for crash in (False, True):
                self.more_calls()
                self.postgres.stop(crash)
                self.more_calls(100)
                self.postgres.start()
            self.more_calls()
        self.assertAllAccountedFor(most_gaps=0)
        self.assertEqual([list(node.data.glob("spool/*/*")) for node in self.server.nodes], [[]] * 3)


class WithoutTheDatabase(OnFleet):
    def away(self, fleet):
        self.postgres.stop()
        self.addCleanup(lambda: self.postgres.process.status is None or self.postgres.start())
        wait_until(lambda: all("cannot read the database" in node.log for node in fleet.nodes), "the nodes to notice")

    def test_known_grants_work_for_a_while_and_nothing_else_does(self):
        tower = Tower(self, "allow")
        fleet = self.serve("--grant-grace", "6s", env=tower.env())
        unknown = fleet.grant()
        fleet.restart()
        chat, metered = Chat(fleet.grant()).say("1").say("2"), fleet.grant(budget={"calls": 5})
        self.away(fleet)
        chat.say("A private remark").say("4")
        spooled = wait_until(
            lambda: len(files := list(self.dir.glob("node*/spool/*/*/0*"))) >= 2 and files, "the spool"
        )
        for file in spooled:
            self.assertNotIn(b"private remark", file.read_bytes())
        self.assertEqual([unknown.ask().status, metered.ask().status], [503, 503])
        self.assertEqual(fleet.api("POST", "/api/decisions", question()).status, 503)
        hook = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push --force"}}
        answer = fetch("POST", fleet.url + "/hooks/claude-code", hook, {"authorization": f"Bearer {chat.grant.token}"})
        self.assertEqual(answer.json["hookSpecificOutput"]["permissionDecision"], "deny")
        self.assertEqual(tower.requests, [])

        wait_until(
            lambda: all(fetch("GET", n.admin_url + "/readyz").status == 503 for n in fleet.nodes), "the grace to end"
        )
        chat.grant.ask().expect(503)
        self.postgres.start()
        wait_until(lambda: all(fetch("GET", n.admin_url + "/readyz").status == 200 for n in fleet.nodes), "readiness")
        unknown.ask().expect(200)
        tape = chat.grant.finish()
        self.assertEqual(([len(each["body"]["messages"]) for each in tape.requests], tape.gaps), ([1, 3, 5, 7], []))

    def test_a_node_that_stops_meanwhile_is_waited_for(self):
        fleet = self.serve()
        chat = Chat(fleet.grant()).say("1").say("2")
        fleet.api("GET", f"/api/runs/{chat.grant.run}").expect(200)
        self.away(fleet)
        chat.say("3").say("4").say("5").say("6")
        fleet.nodes[0].stop()
        self.postgres.start()
        wait_until(lambda: "answers again" in fleet.nodes[1].log, "the database")
        fleet.api("POST", f"/api/runs/{chat.grant.run}/finish").expect(503)
        fleet.nodes[0].start()
        wait_until(lambda: fleet.api("POST", f"/api/runs/{chat.grant.run}/finish").status == 200, "the finish")
        tape = self.tape(chat.grant.run)
        self.assertEqual(
            ([len(each["body"]["messages"]) for each in tape.requests], tape.gaps), ([1, 3, 5, 7, 9, 11], [])
        )

    def test_a_node_that_is_lost_meanwhile_leaves_a_gap_on_the_runs_it_knew(self):
        fleet = self.serve()
        chat = Chat(fleet.grant()).say("1").say("2")
        fleet.api("GET", f"/api/runs/{chat.grant.run}").expect(200)
        self.away(fleet)
        chat.say("3").say("4")
        fleet.nodes[0].kill()
        self.postgres.start()
        wait_until(lambda: "taken for dead" in fleet.nodes[1].log, "it to be given up", timeout=120)
        tape = chat.grant.finish()
        self.assertEqual((len(tape), ["any number of calls" in gap["reason"] for gap in tape.gaps]), (3, [True]))

    def test_a_crash_forgets_no_spending(self):
        fleet = self.serve()
        chat = Chat(fleet.grant(budget={"tokens": 2200})).say("1").say("2").say("3", status=402)
        self.postgres.stop(crash=True)
        self.postgres.start()
        self.assertEqual(
            self.sql(f"SELECT spent_calls, spent_tokens FROM grants WHERE id = '{chat.grant.id}'"), "2|2200"
        )

    def test_a_spool_outlives_its_process_and_what_is_damaged_or_does_not_fit_is_a_gap(self):
        fleet = self.serve("--database-spool", "100KiB")
        chat = Chat(fleet.grant()).say("1").say("2")
        fleet.api("GET", f"/api/runs/{chat.grant.run}").expect(200)
        self.away(fleet)
        chat.say("3").say("4").say("5").say("6")
        files = wait_until(lambda: len(found := list(self.dir.glob("node*/spool/*/*/0*"))) == 4 and found, "the spool")
        chat.say("large " * 20000)
        wait_until(lambda: "the spool is full" in fleet.log, "the gap")
        os.truncate(max(files, key=lambda file: file.name), 100)
        fleet.kill()
        self.postgres.start()
        fleet.start()
        tape = chat.grant.finish()
        self.assertEqual((len(tape), len(tape.gaps)), (5, 2))
        self.assertVerifies(tape)
