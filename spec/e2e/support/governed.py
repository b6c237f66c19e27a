"""The base of the tests of decisions."""

import urllib.parse

from .case import Case
from .server import wait_until
from .tower import Tower

APPROVE, REJECT = {"verdict": "approve"}, {"verdict": "reject"}


class Governed(Case):
    def setUp(self):
        super().setUp()
        self.tower = Tower(self)

    def start(self, mode="enforce", *flags, **env):
        self.server = self.serve(*flags, env=self.tower.env(mode, **env))
        return self.server

    def decide(self, question, token=None):
        return self.server.api("POST", "/api/decisions", question, token).expect(200).json

    def read(self, question, wait=0):
        key = urllib.parse.quote(question["idempotency_key"], safe="")
        return self.server.api("GET", f"/api/decisions/{key}?wait={wait}").expect(200).json

    def audited(self, event, subject=None):
        entries = self.server.api("GET", f"/api/audit?event={event}&limit=1000").expect(200).json["entries"]
        return [entry for entry in reversed(entries) if subject in (None, entry["subject"])]

    def status(self):
        return self.server.api("GET", "/api/governance/status").expect(200).json

    def pending(self, count=1):
        def found():
            waiting = self.server.api("GET", "/api/decisions?state=pending").json["decisions"]
            return len(waiting) >= count and all(each["reason"] != "Asking Tower." for each in waiting) and waiting

        return wait_until(found, "a pending decision")
