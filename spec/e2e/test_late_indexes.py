"""A gateway rewrites an open run's index when someone needs it, and not for every step."""

import json
import shutil
import time

from support import BIN, wait_until
from support.fleet import OnFleet, postgres
from support.governed import PUSH, Governed

PAST_HALF_A_SECOND = 0.6
# It asks about a flagged call for each file that the test makes, and then says so.
ASKER = """
import json, os, pathlib, time, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"].partition("/model/")[0] + "/hooks/claude-code"
headers = {"authorization": "Bearer " + os.environ["ANTHROPIC_API_KEY"]}
for number in (1, 2, 3):
    while not pathlib.Path(f"ask{number}").exists():
        time.sleep(0.02)
    call = {"tool_name": "Bash", "tool_input": {"command": "git push origin main"}, "tool_use_id": f"toolu_{number}"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(call).encode(), headers)).read()
    pathlib.Path(f"asked{number}").touch()
"""


class LateIndexes(Governed):
    def begin(self, lag):
        """A grant whose first step is in its index."""
        grant = self.start("enforce", "--index-lag", lag).grant()
        self.stored = self.data / "tapes" / grant.run / "tape"
        self.step(grant, 1)
        wait_until(lambda: self.indexed() == 1, "the first index")
        return grant

    def step(self, grant, number):
        grant.ask().expect(200)
        wait_until((self.stored / f"{number:05}.json").exists, "the step")

    def indexed(self):
        return json.loads((self.stored / "index.json").read_text())["entries"]

    def test_it_waits_until_a_request_or_a_command_asks_or_the_server_starts_again(self):
        grant = self.begin("1h")

        def restarted():
            grant.server.restart(kill=True)
            return self.indexed()

        readers = (
            lambda: grant.server.api("GET", "/api/runs").expect(200).json["runs"][0]["steps"],
            lambda: json.loads(self.tapegate("ls", "--json").stdout)["runs"][0]["steps"],
            restarted,
        )
        for number, read in enumerate(readers, 2):
            self.step(grant, number)
            time.sleep(PAST_HALF_A_SECOND)
            self.assertEqual((self.indexed(), read(), self.indexed()), (number - 1, number, number))
        self.assertEqual(grant.finish().gaps, [])

    def test_with_no_reader_it_is_written_after_the_lag(self):
        self.step(self.begin("1s"), 2)
        wait_until(lambda: self.indexed() == 2, "the index")

    def test_decisions_rewrite_no_index_and_outlast_a_kill(self):
        def outcomes():
            return json.loads((self.stored / "index.json").read_text()).get("tool_calls", {})

        def decide(number):
            self.assertIsNone(self.hook(grant, f"{PUSH} {number}", tool_use_id=f"toolu_01Hooked{number}"))

        self.tower.policy = "allow"
        grant = self.begin("1h")
        decide(1)
        decide(2)
        self.assertEqual(outcomes(), {})
        self.tapegate("ls")
        self.assertEqual(list(outcomes()), ["00001", "00002"])
        decide(3)
        grant.server.kill()
        unindexed = self.stored.parent / "unindexed.v1.jsonl"
        unindexed.write_text(unindexed.read_text() + '\n["tool_calls","00004",{"cut sh')
        grant.server.start()
        self.assertEqual(list(outcomes()), ["00001", "00002", "00003"])
        decide(4)
        self.assertEqual(len(grant.finish().index["tool_calls"]), 4)
        self.assertFalse(unindexed.exists())

    def test_readers_and_copies_of_a_killed_servers_run_have_its_outcomes(self):
        self.tower.policy = "allow"
        grant = self.begin("1h")
        self.assertIsNone(self.hook(grant))
        self.step(grant, 2)
        grant.server.kill()
        self.assertEqual(
            (self.indexed(), json.loads((self.stored / "index.json").read_text()).get("tool_calls")), (1, None)
        )
        self.assertIn("Tower says allow", self.tapegate("show", grant.run).stdout)

        self.tapegate("backup", self.dir / "copy")
        self.assertIn("Tower says allow", self.tapegate("show", grant.run, "--data", self.dir / "copy").stdout)

        database = postgres().new_database()
        self.tapegate("migrate", env=database)
        self.assertIn(
            "Tower says allow", self.tapegate("show", grant.run, "--data", self.dir / "node", env=database).stdout
        )

    def test_under_record_a_decision_rewrites_no_index_either(self):
        def decide(number):
            (self.work / f"ask{number}").touch()
            wait_until((self.work / f"asked{number}").exists, "the decision")
            return list(json.loads(next(self.data.glob("tapes/*/tape/index.json")).read_text()).get("tool_calls", {}))

        env = {"TAPEGATE_RECORDING_INDEX_LAG": "1h"}
        process = self.spawn(BIN, "record", "--provider", "anthropic", "--", "python3", "-c", ASKER, env=env)
        self.assertEqual(decide(1), decide(2))
        decide(3)
        self.assertEqual(process.wait().status, 0)
        self.assertEqual(list(self.tape().index["tool_calls"]), ["00001", "00002", "00003"])

    def test_a_step_goes_where_the_folder_is_now(self):
        grant = self.begin("1h")
        self.step(grant, 2)
        shutil.copytree(self.stored.rename(self.dir / "moved"), self.stored)
        self.step(grant, 3)
        self.assertEqual(len(grant.finish()), 3)


class InAFleet(Governed, OnFleet):
    def test_decisions_rewrite_no_index_unless_an_older_node_may_finish_the_run(self):
        def decide(number):
            self.assertIsNone(self.hook(grant, f"{PUSH} {number}", tool_use_id=f"toolu_01Hooked{number}"))

        def stored():
            return self.sql("SELECT revision, (SELECT count(*) FROM tape_unindexed) FROM tapes")

        def ids(index):
            return {key: outcome["id"] for key, outcome in index["tool_calls"].items()}

        self.tower.policy = "allow"
        fleet = self.start("enforce")
        grant = fleet.grant()
        decide(1)  # which makes the index
        self.sql("INSERT INTO nodes (id, beat, grants_version, as_of) VALUES ('older', 1, 1000000, 0)")
        decide(2)
        self.assertEqual(stored(), "2|0")
        self.sql("DELETE FROM nodes WHERE id = 'older'")
        for number in (3, 4, 5):
            decide(number)
        time.sleep(PAST_HALF_A_SECOND)
        self.assertEqual(stored(), "2|3")

        fleet.nodes[0].kill()
        expected = {f"0000{number}": f"toolu_01Hooked{number}" for number in range(1, 6)}
        self.assertEqual(ids(fleet.nodes[1].api("GET", f"/api/runs/{grant.run}").expect(200).json), expected)
        self.assertEqual(self.tapegate("show", grant.run).stdout.count("Tower says allow"), 5)
        fleet.nodes[0].start()
        self.assertEqual(ids(grant.finish().index), expected)
        self.assertEqual(stored(), "3|0")
