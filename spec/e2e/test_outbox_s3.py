"""Tapes reach S3 whole, however long it is away."""

import shutil
import time

from support import Case, Reply, wait_until
from support.chat import Chat
from support.fleet import OnFleet
from support.stores import S3_KEY, Bucket

OUTAGE = 60


class Fleet(OnFleet):
    NODES = 3

    def test_s3_is_stopped_for_a_minute_and_a_node_dies_meanwhile(self):
        bucket = Bucket(self)
        self.env |= bucket.env
        fleet, runs = self.serve(), []
        bucket.stop()
        back_at = time.monotonic() + OUTAGE
        while time.monotonic() < back_at:
            runs.append(Chat(fleet.grant()).work(4).grant.finish().run)
            if len(runs) == 3:
                wait_until(lambda: "tapegate_outbox_failing 1" in fleet.api("GET", "/metrics").text, "the metric")
                fleet.nodes[0].kill()
            time.sleep(3)
        bucket.start()
        tapes = bucket.tapes(*runs)
        self.assertEqual({(len(tape), len(tape.gaps)) for tape in tapes}, {(4, 0)})
        self.assertVerifies(*tapes, plain=True)
        self.assertNotStored(S3_KEY)


class OneNode(Case):
    def test_a_refused_key_loses_nothing_and_a_tape_is_read_back_from_the_bucket(self):
        bucket = Bucket(self)
        self.env |= bucket.env
        server = self.serve(env={"AWS_SECRET_ACCESS_KEY": "made-up-wrong-key"})
        run = Chat(server.grant()).work(20).grant.finish().run
        wait_until(lambda: "403 SignatureDoesNotMatch" in server.log, "the refusal")
        self.assertEqual(bucket.keys(), [])
        server.env = {}
        server.restart()
        self.assertVerifies(*bucket.tapes(run), plain=True)

        shutil.rmtree(self.data / "tapes")
        self.assertIn("output 19", server.api("GET", f"/api/runs/{run}/steps/20").expect(200).text)
        shutil.rmtree(self.data / "tapes")
        self.tapegate("verify", "--require-seal", "last")
        self.assertIn("can be listed", self.tapegate("doctor", status=None).stdout)

    def test_the_index_goes_last(self):
        store = self.listen(lambda request: Reply(status=500 if "00002" in request.path and failing else 200))
        failing = True
        keys = {"AWS_ENDPOINT_URL": store.url, "AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": S3_KEY}
        server = self.serve("--outbox", "s3://tapes", env=keys)
        Chat(server.grant()).work(3).grant.finish()
        wait_until(lambda: "status 500" in server.log, "the failure")
        failing = False
        wait_until(lambda: store.requests[-1].path.endswith("/index.json"), "the index")
        self.assertEqual(sum(request.path.endswith("/index.json") for request in store.requests), 1)
