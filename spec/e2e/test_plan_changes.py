"""A step adds its changes to a large plan, and does not write the plan again."""

import json

from support import Reply
from support.fleet import OnFleet
from test_fleet import on
from test_replay_api import Replays, chat

STEPS = 8


def step(number, took, lines=1):
    """A request of its own, with a tool's output whose durations a replay forgives."""
    call = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "./app"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": f"took {took}ms\n" * lines}
    return chat(f"Step {number}", {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]})


class LargePlan(Replays):
    def setUp(self):
        super().setUp()
        self.recording = self.recorded(lambda grant: self.take(grant, 1, STEPS, took=1), Reply({}))
        self.replay = self.server.replay(self.recording.run)
        self.take(self.replay, 1, 1)

    def take(self, grant, first, last, took=2):
        for number in range(first, last + 1):
            grant.call(step(number, took, 100 if number == 1 else 1)).expect(200)

    def assertServed(self, steps, plan=None):
        plan = plan or self.plan(self.replay, finish=False)
        self.assertEqual((plan["served"], plan["verified_through"]), (list(range(1, steps + 1)), steps))
        self.assertEqual([each["seq"] for each in plan["forgiven"]], [1] * 100 + list(range(2, steps + 1)))


class InFiles(LargePlan):
    def test_changes_outlast_a_kill_and_a_backup_and_the_plan_ends_whole(self):
        whole, changes = (self.data / f"replays/{self.replay.id}{end}" for end in (".json", ".changes.v1.jsonl"))
        self.take(self.replay, 2, 4)
        self.assertServed(1, json.loads(whole.read_text()))
        self.assertEqual([json.loads(line)["served"] for line in changes.read_text().splitlines()], [[2], [3], [4]])
        self.assertServed(4)
        self.tapegate("backup", self.dir / "copy")
        self.assertEqual((self.dir / "copy/replays" / changes.name).read_text(), changes.read_text())

        self.server.kill()
        left = changes.read_bytes()
        changes.write_bytes(b"\xef\xbb\xbf" + left.replace(b"\n", b"\r\n\r\n") + b'{"served":[')
        self.server.start()
        self.take(self.replay, 5, 6)
        self.assertServed(6)

        self.take(self.replay, 7, STEPS)
        self.assertComplete(self.replay)
        self.assertServed(STEPS, json.loads(whole.read_text()))
        self.assertFalse(changes.exists())
        changes.write_bytes(left)  # as a crash just after the plan was written would leave it
        self.assertServed(STEPS)
        self.tapegate("rm", self.recording.run)
        self.assertEqual(list(self.data.glob("replays/*")), [])


class InAFleet(LargePlan, OnFleet):
    def stored(self):
        whole = json.loads(self.sql("SELECT plan FROM replay_plans"))
        return len(whole["served"]), int(self.sql("SELECT count(*) FROM replay_changes"))

    def test_nodes_follow_each_others_changes_unless_one_is_of_the_first_release(self):
        self.take(self.replay, 2, 4)
        self.assertEqual(self.stored(), (1, 3))
        self.assertServed(4)
        self.sql("INSERT INTO nodes (id, beat, grants_version, as_of) VALUES ('old', 1, 0, 0)")
        self.take(self.replay, 5, 5)
        self.assertEqual(self.stored(), (5, 0))
        self.sql("DELETE FROM nodes WHERE id = 'old'")
        self.take(self.replay, 6, 7)
        self.assertEqual(self.stored(), (5, 2))
        self.take(self.replay, 8, STEPS)
        self.assertServed(STEPS, self.assertComplete(self.replay))
        self.assertEqual(self.stored(), (STEPS, 0))

    def test_a_step_whose_change_was_not_stored_is_served_again(self):
        self.take(self.replay, 2, 3)
        self.sql("ALTER TABLE replay_changes ADD CONSTRAINT refuse CHECK (false) NOT VALID")
        for node in self.server.nodes:
            self.assertGreaterEqual(on(node, self.replay).call(step(4, 2)).status, 400)
        self.assertServed(3)
        self.sql("ALTER TABLE replay_changes DROP CONSTRAINT refuse")
        for number in range(4, STEPS + 1):
            self.take(on(self.server.nodes[number % 2], self.replay), number, number)
        self.assertServed(STEPS, self.assertComplete(self.replay))
