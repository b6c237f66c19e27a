"""What each release stored still opens, whole, and goes on."""

import json
import shutil
import sqlite3
from contextlib import closing

from support import ROOT, Reply, fetch, wait_until
from support.fleet import postgres
from support.governed import Governed
from support.identity import Identity
from test_plan_changes import step
from test_replay_api import chat, converse

RELEASES = ["0.1.0", "0.2.0"]
SIGNED_IN_STILL = "UPDATE sign_ins SET expires_at = 9e9"  # no setting lets one last as long as a fixture


class Kept(Governed):
    PART = "."

    def setUp(self):
        super().setUp()
        self.env["HANGAR_MODEL_TAPE_DAYS"] = 0  # since the fixtures grow old

    def each_release(self, releases=RELEASES):
        for release in releases:
            self.release = release
            folder = self.folder(self.release)
            shutil.unpack_archive(ROOT / "spec/fixtures" / self.PART / f"{self.release}.tar.xz", folder)
            self.facts = json.loads((folder / "facts.json").read_text())
            yield folder

    def load_database(self, folder):
        self.env |= postgres().new_database()
        load = ("-X", "-v", "ON_ERROR_STOP=1", "-f", folder / "fleet.sql", self.env["TAPEGATE_DATABASE"])
        self.spawn(postgres().bin / "psql", *load).wait()

    def call(self, bearer, body):
        return fetch("POST", self.server.url + "/model/anthropic/v1/messages", body, {"x-api-key": bearer})


class Releases(Kept):
    def assertKeepsItsRights(self, server):
        me = server.api("GET", "/api/me").expect(200).json
        self.assertEqual((me["role"], me.get("scopes"), me.get("expires_at")), ("admin", None, None))
        labelled = server.grant(labels={"team": "a"})
        runs = {run["run"] for run in server.api("GET", "/api/runs").expect(200).json["runs"]}
        self.assertLessEqual({"kept.done", labelled.run}, runs)
        self.assertEqual(server.api("GET", "/api/audit?limit=1000").json["entries"][-1]["seq"], 1)
        server.api("GET", "/metrics").expect(200)
        server.api("POST", "/api/reload").expect(200)

    def assertKeepsPeopleAndMoney(self, server):
        """The first release had none of these."""
        for token in (self.facts["scoped"], self.facts["person"]["token"]):
            self.assertEqual(server.api("GET", "/api/me", token=token).expect(200).json["role"], "operator")
            runs = server.api("GET", "/api/runs", token=token).json["runs"]
            self.assertEqual([run["run"] for run in runs], ["kept.paying"])
        (budget,) = server.api("GET", "/api/budgets").expect(200).json["budgets"]
        self.assertEqual((budget["labels"], budget["cost"]), ({"team": "payments"}, 500))
        self.assertEqual(self.status()["modes"]["kinds"]["job.release"], "off")
        # The grant's first call spent more than half of its budget, so it has room for one more.
        answer, self.provider.answer = self.provider.answer, Reply({"usage": {"input_tokens": 1500}})
        body = chat("More", model="claude-sonnet-4-5")
        self.assertEqual([self.call(self.facts["paying"], body).status for _ in range(2)], [200, 402])
        self.provider.answer = answer
        for run in self.facts["copies"]:
            self.assertIn("imported and not witnessed", self.tapegate("verify", run).stdout)

    def assertGoesOn(self):
        facts, settings = self.facts, {}
        if "person" in facts:
            settings = Identity(self).settings | {"TAPEGATE_SIGN_IN_ISSUER": facts["person"]["issuer"]}
        server = self.start(**settings)
        server.token = facts["token"]
        self.tapegate("verify", "--require-seal", "kept.done")
        self.tapegate("audit", "verify")
        self.assertSpendingIsThatOfRuns(server)
        self.assertKeepsItsRights(server)
        if self.release != "0.1.0":
            self.assertKeepsPeopleAndMoney(server)
        self.assertEqual(self.decide(facts["spent"])["status"], "spent")
        plan = server.api("GET", f"/api/replays/{facts['replay']}").expect(200).json
        self.assertEqual((plan["status"], plan["divergence"]["seq"]), ("diverged", 3))

        replay = server.replay("kept.done")
        self.assertIn("Done.", converse(replay, ["a", "text"]).expect(200).text)
        plan = server.api("GET", f"/api/replays/{replay.id}").json
        self.assertEqual((plan["rules"], plan["untrusted"]), ("recorded", False))

        self.assertEqual([self.call(facts["bearer"], chat("More")).status for _ in range(2)], [200, 402])
        self.assertEqual(server.api("POST", "/api/runs/kept.open/finish").expect(200).json["entries"], 2)
        self.tapegate("verify", "--require-seal", "kept.open")
        self.assertSpendingIsThatOfRuns(server)
        server.stop()

    def assertSpendingIsThatOfRuns(self, server):
        """The steps that a replay served are on tapes too, but not among the tokens that were paid for."""
        runs = [
            server.api("GET", f"/api/runs/{run['run']}").json
            for run in server.api("GET", "/api/runs").json["runs"]
            if run["run"] not in self.facts.get("copies", [])
        ]
        paid = sum(model["input"] + model["output"] for run in runs for model in run.get("models", {}).values())
        self.assertEqual((server.api("GET", "/api/spend").expect(200).json["total"]["tokens"], paid > 0), (paid, True))

    def test_its_data_folder_and_its_export(self):
        for folder in self.each_release():
            self.env["TAPEGATE_DATA"] = self.data = folder / "data"
            if "person" in self.facts:
                with closing(sqlite3.connect(self.data / "tapegate.db")) as db, db:
                    db.execute(SIGNED_IN_STILL)
            self.assertGoesOn()
            flags = ("--data", folder / "new", "--require-seal", "--trust", self.data / "trusted-keys")
            self.tapegate("import", *flags, folder / "run.tar")

    def test_the_first_ones_imports_scrubbed_copies_and_replays_are_no_spending(self):
        """It kept no sums, so they are made from its runs. assertGoesOn checks the same of later releases."""
        for folder in self.each_release(RELEASES[:1]):
            with closing(sqlite3.connect(folder / "data/tapegate.db")) as db, db:
                db.execute("CREATE TEMP TABLE copy AS SELECT * FROM runs WHERE name = 'kept.done'")
                paid = db.execute("SELECT sum(steps) FROM runs WHERE models <> '{}'").fetchone()[0]
                for event in ("run.import", "run.scrub"):
                    db.execute("UPDATE copy SET name = ?", [event])
                    db.execute("INSERT INTO runs SELECT * FROM copy")
                    db.execute("INSERT INTO audit SELECT max(seq) + 1, ?1, ?1, '{}', '' FROM audit", [event])
                db.execute("""UPDATE copy SET name = 'served', models = '{}', extra = '{"replay":"rpl-1"}'""")
                db.execute("INSERT INTO runs SELECT * FROM copy")
            self.assertEqual(self.tapegate("spend", "--json", "--data", folder / "data").json["total"]["calls"], paid)

    def test_its_postgresql_database(self):
        for folder in self.each_release():
            self.env["TAPEGATE_DATA"] = self.data = folder / "node"
            self.load_database(folder)
            if "person" in self.facts:
                postgres().query(self.env["TAPEGATE_DATABASE"], SIGNED_IN_STILL)
            self.assertGoesOn()


class Crashes(Kept):
    PART = "crashes"

    def recovered(self, folder, name):
        """Starts on what was left, and goes on with its replay. Gives the tape of the run that was cut off."""
        self.env["TAPEGATE_DATA"] = self.data = folder / name
        left = list(self.data.glob("journal/*"))
        facts, server = self.facts[name], self.start()
        server.token = facts["token"]
        wait_until(lambda: not list(self.data.glob("spool/*/*/*")), "the spool to drain")
        self.call(facts["replayer"], step(4, 2)).expect(200)
        plan = server.api("GET", f"/api/replays/{facts['replay']}").expect(200).json
        self.assertEqual((plan["status"], plan["served"]), ("complete", [1, 2, 3, 4]))
        self.assertEqual(len(plan["forgiven"]), 1 if self.release == "0.1.0" else 103)  # the first listed none
        if "revoked" in facts:
            self.call(facts["revoked"], chat("More")).expect(401)
            grants = {grant["id"]: grant for grant in server.api("GET", "/api/grants").json["grants"]}
            # Two calls cost $0.0045 each, and the one that was lost is charged their average.
            self.assertEqual(grants[facts["paying"]]["spent"], {"cost": 0.0135})
        self.call(facts["bearer"], chat("More", model="claude-sonnet-4-5")).expect(200)
        wait_until(lambda: server.api("POST", "/api/runs/kept.cut/finish").status == 200, "the finish")
        self.tapegate("verify", "--require-seal", "kept.steps", "kept.cut")
        self.tapegate("audit", "verify")
        self.assertEqual([file.exists() for file in left], [False])
        server.stop()
        tape = self.tape("kept.cut")
        self.assertEqual([call["outcome"] for call in tape.index["tool_calls"].values()], ["allow"])
        return [len(request["body"]["messages"]) for request in tape.requests], [gap["after"] for gap in tape.gaps]

    def test_a_killed_servers_journal_gives_the_gap_of_its_call_in_flight(self):
        for folder in self.each_release():
            self.assertEqual(self.recovered(folder, "single"), ([1, 3, 1], [2]))

    def test_a_killed_nodes_spool_reaches_the_tape(self):
        for folder in self.each_release():
            self.load_database(folder)
            self.assertEqual(len(list(folder.glob("node/spool/*/*/*"))), 2)
            self.assertEqual(self.recovered(folder, "node"), ([1, 3, 5, 1], []))
