"""Tokens, grants and runs, as a platform drives them."""

import http.client
import threading
import time

from support import DIALECTS, KEYS, Case, endless, fetch, paused, wait_until


class Grants(Case):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def refusal(self, body, status):
        return self.server.api("POST", "/api/grants", body).expect(status).json["error"]["message"]

    def test_a_missing_wrong_expired_or_revoked_bearer_never_reaches_the_provider(self):
        for dialect in DIALECTS.values():
            name = dialect.provider
            expired, revoked, live = (self.server.grant(name, **more) for more in ({"ttl_seconds": 0.001}, {}, {}))
            self.server.api("DELETE", f"/api/grants/{revoked.id}").expect(204)
            other = self.server.grant("gemini" if name != "gemini" else "openai")
            forged = live.token[:10] + ("0" if live.token[10] != "0" else "1") + live.token[11:]
            cases = [(None, 401, "no key"), (forged, 401, "not a bearer"), (KEYS[name], 401, "not a bearer")]
            cases += [(expired.token, 401, "expired"), (revoked.token, 401, "revoked"), (other.token, 403, "is for")]
            for token, status, reason in cases:
                answer = fetch("POST", live.url + dialect.path(False), {}, dialect.auth(token) if token else {})
                self.assertIn(reason, self.assertProviderError(answer, status, name))
        self.assertEqual(self.provider.requests, [])

    def test_options_are_stored_as_they_were_given(self):
        every = {"budget": {"calls": 0, "tokens": 7}, "models": ["a*"], "calls_per_minute": 3, "approvals": "ask"}
        for options in ({}, {"budget": {}, "approvals": "auto"}, {**every, "requester": {"person": "p-1"}}):
            grant = self.server.grant(**options)
            self.assertEqual(self.server.api("GET", f"/api/grants/{grant.id}").expect(200).json["options"], options)
        self.assertIn("ask or auto", self.refusal({"provider": "anthropic", "approvals": "never"}, 400))

    def test_a_subscription_login_is_refused_with_the_reason(self):
        login = "sk-ant-oat01-made-up"
        answer = fetch(
            "POST", self.server.url + "/model/anthropic/v1/messages", {}, {"authorization": f"Bearer {login}"}
        )
        self.assertIn("subscription", self.assertProviderError(answer, 401, "anthropic"))
        self.server = self.serve(env={"ANTHROPIC_API_KEY": login})
        self.assertIn("subscription", self.refusal({"provider": "anthropic"}, 403))
        self.assertIn(
            "subscription",
            self.tapegate(
                "record", "--provider", "anthropic", "--", "true", env={"ANTHROPIC_API_KEY": login}, status=2
            ).stderr,
        )

    def test_an_unreachable_provider_gives_a_502(self):
        grant = self.server.grant()
        self.provider.close()
        self.assertIn("could not reach", self.assertProviderError(grant.ask(), 502, "anthropic"))
        self.assertEqual((len(tape := grant.finish()), tape.gaps), (0, []))

    def test_a_bad_request_names_its_field(self):
        for field in ("session_id", "run_id", "sandbox_id"):
            for bad in ("../up", "a/b", "..", "", "a\0b", "x" * 100, 7):
                self.assertIn(field, self.refusal({"provider": "anthropic", field: bad}, 400))
        self.assertIn("ttl_seconds", self.refusal({"provider": "anthropic", "ttl_seconds": -1}, 400))
        self.assertIn("budget.calls", self.refusal({"provider": "anthropic", "budget": {"calls": "2"}}, 400))
        self.assertIn("provder", self.refusal({"provder": "anthropic"}, 400))
        self.assertIn("anthropic", self.refusal({"provider": "nobody"}, 400))
        self.assertIn("not JSON", self.refusal("{", 400))
        self.server.api("GET", "/api/runs/..%2F..%2Fetc").expect(404)

    def test_only_a_listed_credential_may_be_named(self):
        config = self.write("tapegate.yaml", "credentials: {anthropic: [TEAM_KEY]}")
        self.server = self.serve("--config", config, env={"TEAM_KEY": "made-up-team-key"})
        self.assertIn("does not list", self.refusal({"provider": "anthropic", "credential": "OPENAI_API_KEY"}, 403))
        self.server.grant(credential="TEAM_KEY").ask().expect(200)
        self.assertEqual(self.provider.requests[0].headers["x-api-key"], "made-up-team-key")

    def test_roles_and_removed_tokens(self):
        viewer, operator = (self.server.add_token(role, role) for role in ("viewer", "operator"))
        self.server.api("GET", "/api/runs", token=viewer).expect(200)
        self.server.api("POST", "/api/grants", {"provider": "openai"}, token=viewer).expect(403)
        grant = self.server.api("POST", "/api/grants", {"provider": "openai"}, token=operator).expect(201).json
        self.server.api("POST", "/api/reload", token=operator).expect(403)
        self.server.api("GET", "/api/runs", token=grant["token"]).expect(401)
        fetch("GET", self.server.url + "/api/runs", headers={"authorization": f"Bearer {viewer}"}).expect(404)
        self.tapegate("token", "rm", "viewer")
        self.server.api("GET", "/api/runs", token=viewer).expect(401)
        self.assertNotStored(viewer, operator, grant["token"])

    def test_each_turn_has_its_tape_and_calls_between_turns_go_on_the_sandboxs(self):
        grant = self.server.grant(session_id="s", run_id="one", sandbox_id="box", untrusted_reasons=["an issue's text"])
        grant.ask("first").expect(200)
        final = self.server.api("POST", "/api/runs/s.one/finish", {"untrusted_reasons": ["taint"]}).expect(200).json
        self.assertEqual((final["entries"], final["untrusted_reasons"]), (1, ["an issue's text", "taint"]))
        self.assertEqual(self.server.api("POST", "/api/runs/s.one/finish").expect(200).json, final)
        self.refusal({"provider": "anthropic", "session_id": "s", "run_id": "one"}, 409)

        grant.ask("between").expect(200)
        for run_id in ("two", "three"):
            self.server.api("PATCH", f"/api/grants/{grant.id}", {"run_id": run_id}).expect(200)
            grant.ask(run_id).expect(200)
        self.server.api("DELETE", f"/api/grants/{grant.id}").expect(204)
        for run, prompt in {"s.one": "first", "box.sandbox": "between", "s.two": "two", "s.three": "three"}.items():
            tape = self.tape(run)
            self.assertEqual([request["body"]["messages"][0]["content"] for request in tape.requests], [prompt])
            self.assertVerifies(tape, plain=True)
        step = self.server.api("GET", "/api/runs/s.two/steps/1").expect(200).json
        self.assertEqual(step["request"], self.tape("s.two").requests[0])
        self.server.api("GET", "/api/runs/s.two/steps/2").expect(404)

    def test_expiry_finishes_the_run(self):
        grant = self.server.grant()
        grant.ask().expect(200)
        self.server.api("PATCH", f"/api/grants/{grant.id}", {"ttl_seconds": 0.01}).expect(200)
        wait_until(lambda: self.server.api("GET", f"/api/runs/{grant.run}").json["final"], "the run to be finished")
        self.assertEqual(len(self.tape()), 1)

    def test_revoking_ends_calls_in_flight_also_in_another_process(self):
        self.provider.answer = endless
        for revoker in (self.server, self.serve()):
            grant = self.server.grant()
            with grant.begin({"messages": []}) as answer:
                answer.readline()
                revoker.api("DELETE", f"/api/grants/{grant.id}").expect(204)
                self.assertRaises((http.client.IncompleteRead, ConnectionError), answer.read)
            grant.ask().expect(401)

    def test_a_call_that_outlives_its_run_is_not_lost(self):
        server, release = self.serve("--finish-wait", "10ms"), threading.Event()
        self.provider.answer = paused(release)
        in_session, alone = server.grant(session_id="s", sandbox_id="late"), server.grant(sandbox_id="alone")
        with in_session.begin({"messages": []}) as answer, alone.begin({"messages": []}) as other:
            answer.readline()
            other.readline()
            self.assertEqual((len(in_session.finish()), len(alone.finish().gaps)), (0, 1))
            release.set()
            answer.read()
        wait_until(lambda: server.api("GET", "/api/runs/late.sandbox").json.get("entries"), "the late step")

    def test_a_budget_survives_a_restart(self):
        calls, tokens = self.server.grant(budget={"calls": 2}), self.server.grant(budget={"tokens": 33})
        for grant in (calls, tokens):
            grant.ask().expect(200)
        self.server.restart()
        for grant, word in ((calls, "2 calls"), (tokens, "33 tokens")):
            grant.ask().expect(200)
            self.server.api("GET", f"/api/runs/{grant.run}").expect(200)
            self.assertIn(word, self.assertProviderError(refused := grant.ask(), 402, "anthropic"))
            self.assertEqual(refused.headers["x-should-retry"], "false")
        self.assertEqual(len(self.provider.requests), 4)

    def test_the_outbox_gets_finished_tapes_and_retention_removes_old_ones(self):
        self.server.stop()
        server = self.serve("--outbox", self.dir / "outbox")
        grant, still_open = server.grant(), server.grant()
        for each in (grant, still_open):
            each.ask().expect(200)
        tape = grant.finish()
        day = time.strftime("%Y-%m-%d", time.gmtime(tape.index["finished_at"]))
        copy = self.dir / "outbox/v1/tapes" / day / grant.run / "tape"
        self.tapegate("verify", "--require-seal", copy)

        server.env["HANGAR_MODEL_TAPE_DAYS"] = "0.0000001"
        server.restart()
        server.wait_until_removed(grant.run)
        self.assertEqual((tape.folder.exists(), copy.exists(), len(still_open.finish())), (False, True, 1))
