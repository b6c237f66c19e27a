"""An idle server sleeps, and still follows the other processes on its data folder or in its fleet."""

import http.client
import json
import time
from pathlib import Path

from support import Case, wait_until
from support.fleet import OnFleet
from support.streams import endless

ROUND = 10  # seconds after which a sleeping server looks by itself


class Idle(Case):
    def assertFollowsRevocations(self, server, other):
        self.provider.answer = endless
        start = time.monotonic()
        for _ in range(5):
            grant = server.grant()
            with grant.begin({"messages": []}) as answer:
                answer.readline()
                other.api("DELETE", f"/api/grants/{grant.id}").expect(204)
                self.assertRaises((http.client.IncompleteRead, ConnectionError), answer.read)
        self.assertLess(time.monotonic() - start, 3 * ROUND, "each revocation waited for the server's next round")

    def test_an_idle_server_sleeps_and_another_process_wakes_it(self):
        hangs_up = self.listen(self.provider.answer)
        upstreams = {"anthropic": self.provider.url, "openai": hangs_up.url}
        server = self.serve(env={"HANGAR_MODEL_GATEWAY_UPSTREAMS": json.dumps(upstreams)})
        for provider in upstreams:
            server.grant(provider).ask().expect(200)
        hangs_up.close()  # of the two kept connections, one is now readable for good

        def time_on_processor():
            return [file.read_text() for file in Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")]

        def sleeps():
            before = time_on_processor()
            time.sleep(1.5)
            return before and time_on_processor() == before

        wait_until(sleeps, "every thread to sleep")
        self.assertFollowsRevocations(server, self.serve())

    def test_without_the_bell_a_server_polls(self):
        self.folder("data/bell")
        server = self.serve()
        wait_until(lambda: "so it polls the database" in server.log, "the warning")
        self.assertFollowsRevocations(server, self.serve())


class InAFleet(OnFleet):
    LISTENERS = "FROM pg_stat_activity WHERE datname = current_database() AND query ~ '^LISTEN|^SELECT pg_notify'"

    def listeners(self):
        return set(self.sql(f"SELECT pid {self.LISTENERS}").split())

    def test_nodes_wake_each_other_listen_again_after_a_loss_and_follow_without_notifications(self):
        def runs_of_threads(node, name):
            tasks = Path(f"/proc/{node.process.pid}/task").iterdir()
            named = [task for task in tasks if (task / "comm").read_text().strip() == name]
            return sum(int((task / "schedstat").read_text().split()[2]) for task in named)

        def sleeps():
            before = [runs_of_threads(second, name) for name in ("bell", "spool", "uploader", "housekeeping")]
            time.sleep(1.5)
            return before == [runs_of_threads(second, name) for name in ("bell", "spool", "uploader", "housekeeping")]

        fleet = self.serve()
        first, second = fleet.nodes
        lost = wait_until(lambda: len(pids := self.listeners()) == 2 and pids, "both nodes to listen")
        self.sql(f"SELECT pg_terminate_backend(pid) {self.LISTENERS}")
        wait_until(lambda: len(self.listeners() - lost) == 2, "both nodes to listen again")

        wait_until(sleeps, "the threads that only news wakes to sleep")
        before = runs_of_threads(second, "bell")
        first.grant()
        wait_until(lambda: runs_of_threads(second, "bell") > before, "the notification", timeout=ROUND)

        # Nobody notifies of this change, as nobody would of one by a node of 0.1.0.
        grant = second.grant()
        grant.ask().expect(200)
        newest = "(SELECT max(version) + 1 FROM grants)"
        self.sql(f"UPDATE grants SET ended = 'revoked', version = {newest} WHERE id = '{grant.id}'")
        wait_until(lambda: grant.ask().status == 401, "the node to look by itself", timeout=ROUND / 2)
