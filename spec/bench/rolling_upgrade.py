"""A fleet of 0.1.0 has its nodes replaced one by one, while Claude Code is recorded and replayed.

RELEASED_BIN names that release's program.
"""

import os
import unittest

from support import CLAUDE, Model, Say, Shell, missing, wait_until
from support.fleet import Fleet, OnPostgres
from support.governed import Governed

PATIENCE = 120
# It prints durations that differ in each run, so that the replay's plan grows, and the hook must ask about it.
NOISY = 'git push origin HEAD:main 2>/dev/null; for i in $(seq 60); do echo "test {}.$i took $RANDOM ms"; done'
PAUSE = "touch paused; while [ -e paused ]; do sleep 0.2; done"


class RollingUpgrade(Governed, OnPostgres):
    def setUp(self):
        super().setUp()
        released = os.environ.get("RELEASED_BIN") or missing("RELEASED_BIN, the program of 0.1.0")
        self.tower.policy = "allow"
        self.unused_token = self.spawn(released, "token", "add", "admin", "--role", "admin").wait().stdout.strip()
        self.fleet = Fleet(self, 3, (), self.tower.env())
        self.today = self.fleet.program
        for node in self.fleet.nodes:
            node.program = released
        self.addCleanup(self.fleet.start().close)
        self.upgrade(0)

    def upgrade(self, number):
        self.fleet.nodes[number].program = self.today
        self.fleet.nodes[number].restart()

    def work_and_upgrade(self, grant, number):
        unset = dict.fromkeys(name for name in self.env if name not in ("HOME", "LANG"))
        provisioned = self.tapegate("provision", CLAUDE.harness, "--home", self.home, env=grant.env).json["env"]
        agent = self.spawn(*CLAUDE.command("Do the steps"), env=unset | CLAUDE.env() | provisioned)
        wait_until((self.work / "paused").exists, "the agent's pause", PATIENCE)
        self.upgrade(number)
        (self.work / "paused").unlink()
        self.assertIn("All done.", agent.wait(timeout=PATIENCE).stdout)
        self.fleet.api("POST", f"/api/runs/{grant.run}/finish").expect(200)

    def test_no_step_decision_or_place_in_a_replay_is_lost(self):
        noisy = [Shell(NOISY.format(number)) for number in range(6)]
        self.provider.answer = Model([*noisy[:3], Shell(PAUSE), *noisy[3:], Say("All done.")])
        new = self.fleet.nodes[0]
        grant = new.grant(harness=CLAUDE.harness, cwd=str(self.work), home=str(self.home))
        self.work_and_upgrade(grant, 1)
        tape = self.tape(grant.run)
        self.assertEqual((len(tape), tape.gaps), (8, []))
        self.assertEqual(len({entry["call"].partition("-")[0] for entry in tape.entries}), 4)
        self.assertEqual([call["step"] for call in tape.index["tool_calls"].values()], [1, 2, 3, 5, 6, 7])
        self.assertVerifies(tape)

        self.provider.requests.clear()
        replay = new.replay(grant.run)
        self.work_and_upgrade(replay, 2)
        plan = new.api("GET", f"/api/replays/{replay.id}").expect(200).json
        self.assertEqual((plan["status"], plan["served"], self.provider.requests), ("complete", [*range(1, 9)], []))

    def test_an_older_node_stays_ready_and_gets_no_limit_that_it_would_ignore(self):
        new, old, _ = self.fleet.nodes
        wait_until(lambda: "reload refused" in old.log, "the older node to refuse the new rules")
        old.api("GET", "/readyz").expect(200)
        old.api("GET", "/api/runs", token=new.add_token("scoped", "viewer", "--scope", "team=a")).expect(401)
        limited = {"provider": "anthropic", "budget": {"cost": 1}}
        self.assertIn("version 0.1.0", new.api("POST", "/api/grants", limited).expect(409).text)
        self.upgrade(1)
        self.upgrade(2)
        new.api("POST", "/api/grants", limited).expect(201)


if __name__ == "__main__":
    unittest.main()
