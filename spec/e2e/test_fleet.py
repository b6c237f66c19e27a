"""Three nodes behind round-robin nginx act as one gateway."""

import itertools
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import BIN, CLAUDE, KEYS, Case, Model, Reply, Say, Shell, Stream, Tower, fetch, question, sse, wait_until
from support.chat import Chat
from support.fleet import OnFleet, postgres
from support.server import Grant
from support.stores import PASSWORD, S3_KEY, Bucket
from test_isolation import metric
from test_replay_api import converse, run


def on(node, grant):
    return Grant(node, grant.provider, vars(grant))


class Together(OnFleet):
    NODES = 3

    def test_a_real_agent_records_and_replays_across_the_nodes(self):
        bucket = Bucket(self)
        self.env |= bucket.env
        fleet = self.serve()
        self.provider.answer = Model([*(Shell(f"echo step {n}") for n in range(5)), Say("All done.")])

        def work(env):
            unset = dict.fromkeys(name for name in self.env if name not in ("HOME", "LANG"))
            provisioned = self.tapegate("provision", CLAUDE.harness, "--home", self.home, env=env).json["env"]
            return self.spawn(*CLAUDE.command("Do the steps"), env=unset | CLAUDE.env() | provisioned).wait().stdout

        grant = fleet.grant(harness=CLAUDE.harness, cwd=str(self.work), home=str(self.home))
        self.assertIn("All done.", work(grant.env))
        fleet.api("DELETE", f"/api/grants/{grant.id}")
        (tape,) = bucket.tapes(grant.run)
        self.assertEqual((len(tape), tape.gaps), (len(self.provider.requests), []))
        self.assertEqual(len({entry["call"].partition("-")[0] for entry in tape.entries}), 3)
        self.assertVerifies(tape, plain=True)

        wait_until(lambda: self.sql("SELECT count(*) FROM tape_steps") == "0", "the steps to leave the database")
        self.provider.requests.clear()
        replay = fleet.replay(grant.run)
        self.assertIn("All done.", work(replay.env))
        fleet.api("POST", f"/api/runs/{replay.run}/finish").expect(200)
        plan = fleet.api("GET", f"/api/replays/{replay.id}").expect(200).json
        self.assertEqual((plan["status"], plan["untrusted"], self.provider.requests), ("complete", False, []))
        self.assertNotStored(PASSWORD, S3_KEY, *KEYS.values())

    def test_fifty_runs_at_once_verify_from_the_bucket_in_the_order_they_were_made(self):
        bucket = Bucket(self)
        self.env |= bucket.env
        fleet = self.serve()
        self.provider.answer = Model([*(run(f"step {n}") for n in range(7)), Say("Done.")])

        def work(number):
            grant = fleet.grant()
            converse(grant, [f"output {n} of {number}" for n in range(7)]).expect(200)
            fleet.api("POST", f"/api/runs/{grant.run}/finish").expect(200)
            return grant.run

        with ThreadPoolExecutor(50) as pool:
            runs = list(pool.map(work, range(50)))
        tapes = bucket.tapes(*runs)
        self.assertVerifies(*tapes, plain=True)
        for tape in tapes:
            self.assertEqual(
                [len(request["body"]["messages"]) for request in tape.requests],
                list(range(1, 16, 2)),
                [(e["call"], e["timing"]) for e in tape.entries],
            )
            self.assertEqual((tape.gaps, len(tape.index["tool_ids"])), ([], 7))

        for node in fleet.nodes:
            self.assertIn("output 6 of 0", node.api("GET", f"/api/runs/{runs[0]}/steps/8").expect(200).text)
        stranger = {"TAPEGATE_DATABASE": None, "TAPEGATE_DATA": self.dir / "laptop"}
        self.assertIn("output 6 of 1", self.tapegate("show", runs[1], env=stranger).stdout)
        prefix = next(key for key in bucket.keys() if runs[2] in key).rpartition("/")[0]  # noqa: SIM118
        self.assertIn("whole, 8 steps", self.tapegate("verify", f"s3://tapes/{prefix}", env=stranger).stdout)
        self.assertIn("no whole tape in the outbox", self.tapegate("show", "no.such", env=stranger, status=1).stderr)

    def test_a_request_is_hashed_whole_whatever_another_node_changed_before_its_list(self):
        fleet = self.serve()
        grant, messages = fleet.grant(), []
        limits = [1, 1, 1, 1, 2, 2, 2, 2, None, None, None, 3, 3, 3, 3]
        for number, limit in enumerate(limits):
            messages.append({"role": "user", "content": f"turn {number}"})
            body = {"model": "m", "messages": messages} | ({"max_tokens": limit} if limit else {})
            on(fleet.nodes[number % 3], grant).call(body).expect(200)
        tape = grant.finish()
        self.assertEqual([entry["req_delta"].get("base") for entry in tape.entries], [None, *range(1, len(limits))])
        self.assertVerifies(tape)

    def test_no_limit_is_set_that_a_node_of_the_first_release_would_ignore(self):
        server = Case.serve(self)
        self.sql("INSERT INTO nodes (id, beat, grants_version, as_of, serves) VALUES ('older', 1, 1000000, 0, 1)")
        plain = server.grant(budget={"calls": 1})
        requests = [
            ("POST", "/api/grants", {"provider": "anthropic", "budget": {"cost": 1}}),
            ("POST", "/api/grants", {"provider": "anthropic", "gate": "answers"}),
            ("PATCH", f"/api/grants/{plain.id}", {"budget": {"cost": 1}}),
            ("PUT", "/api/budgets/a", {"labels": {"team": "a"}, "cost": 1, "period": "day"}),
        ]
        for request in requests:
            self.sql("UPDATE nodes SET beat = beat + 1 WHERE id = 'older'")
            self.assertIn("a node of version 0.1.0, which would ignore", server.api(*request).expect(409).text)
        self.sql("DELETE FROM nodes WHERE id = 'older'")
        self.assertEqual([server.api(*request).status for request in requests], [201, 201, 200, 200])

    def test_of_a_hundred_claims_on_one_allow_one_succeeds(self):
        tower = Tower(self, "allow")
        fleet, asked = self.serve(env=tower.env()), question("tool.call")
        with ThreadPoolExecutor(100) as pool:
            claims = [
                answer.expect(200).json
                for answer in pool.map(lambda _: fleet.api("POST", "/api/decisions", asked), range(100))
            ]
        self.assertEqual(
            sorted((each["outcome"], each["status"]) for each in claims),
            [("allow", "approved")] + [("deny", "spent")] * 99,
        )

    def test_grants_and_decisions_made_at_once_form_one_chain_and_one_order(self):
        fleet = self.serve(env=Tower(self, "allow").env())
        odd = 'it\'s \\ "é" $1; --'

        def work(number):
            grant = fleet.grant(session_id=f"s{number % 6}", requester=odd, labels={"team": "a"})
            asked = question("tool.call", subject={"session": f"s{number % 6}"})
            self.assertEqual(fleet.api("POST", "/api/decisions", asked).expect(200).json["outcome"], "allow")
            if number % 3 == 0:
                fleet.api("DELETE", f"/api/grants/{grant.id}")
                self.assertEqual([on(node, grant).ask().status for node in fleet.nodes], [401] * 3)

        with ThreadPoolExecutor(12) as pool:
            list(pool.map(work, range(24)))
        self.tapegate("audit", "verify")
        texts = self.sql("SELECT entry FROM audit ORDER BY seq").splitlines()
        entries = [json.loads(text) for text in texts]
        canonical = [json.dumps(each, sort_keys=True, separators=(",", ":"), ensure_ascii=False) for each in entries]
        self.assertEqual(texts, canonical)
        events = [entry["event"] for entry in entries]
        self.assertEqual(
            [events.count(name) for name in ("grant.create", "governance.spent", "grant.revoke")], [24, 24, 8]
        )
        self.assertEqual({each["detail"]["requester"] for each in entries if each["event"] == "grant.create"}, {odd})
        for table, column in (("grants", "version"), ("decisions", "revision")):
            self.assertEqual(self.sql(f"SELECT count(DISTINCT {column}) FROM {table} WHERE {column} > 0"), "24")

    def test_a_session_that_is_held_up_delays_no_other_and_goes_to_one_team(self):
        fleet = self.serve()
        tokens = [fleet.add_token(team, "admin", "--scope", f"team={team}") for team in "ab"]
        self.sql(
            "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN WHILE NOT EXISTS "
            "(SELECT FROM grants WHERE session_id = ''free'') LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END';"
            "CREATE TRIGGER stall BEFORE INSERT ON grants FOR EACH ROW WHEN (NEW.session_id = 'held') "
            "EXECUTE FUNCTION stall()"
        )

        def ask(node, token):
            return node.api("POST", "/api/grants", {"provider": "anthropic", "session_id": "held"}, token).status

        with ThreadPoolExecutor(2) as pool:
            statuses = pool.map(ask, fleet.nodes, tokens)
            waits = "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('PgSleep', 'advisory')"
            wait_until(lambda: self.sql(waits) == "2", "one team to wait for the other")
            fleet.nodes[2].grant(session_id="free")
            self.assertEqual(sorted(statuses), [201, 403])

    def test_every_node_lets_go_of_a_run_that_one_has_finished(self):
        fleet = self.serve()
        grant = fleet.grant()
        for node in fleet.nodes:
            on(node, grant).ask().expect(200)
        wait_until(lambda: [metric(node, "open_tapes") for node in fleet.nodes] == [1] * 3, "each node to record")
        self.assertEqual(len(fleet.nodes[0].finish(grant.run)), 3)
        wait_until(lambda: [metric(node, "open_tapes") for node in fleet.nodes] == [0] * 3, "the tapes to be closed")

    def test_budgets_are_exact(self):
        fleet = self.serve()
        grant = fleet.grant(budget={"calls": 10})
        with ThreadPoolExecutor(40) as pool:
            self.assertEqual(sorted(pool.map(lambda _: grant.ask().status, range(40))), [200] * 10 + [402] * 30)
        for _ in range(5):
            chat = Chat(fleet.grant(budget={"tokens": 4400}))
            chat.say("1").say("2").say("3").say("4").say("5", status=402)

    def test_a_revocation_cuts_a_stream_on_another_node_and_a_moved_grant_moves_on_all(self):
        fleet = self.serve()
        grant = fleet.grant(session_id="s", run_id="one")
        for number, node in enumerate(fleet.nodes):
            fleet.nodes[number - 1].api("PATCH", f"/api/grants/{grant.id}", {"run_id": f"r{number}"}).expect(200)
            on(node, grant).ask().expect(200)
        self.assertEqual([len(fleet.finish(f"s.r{number}")) for number in range(3)], [1, 1, 1])

        grant = fleet.grant()
        self.provider.answer = lambda _: Stream(time.sleep(0.02) or sse({"n": n}) for n in itertools.count())
        with on(fleet.nodes[0], grant).begin({"model": "m", "messages": []}):
            fleet.nodes[1].api("DELETE", f"/api/grants/{grant.id}")
            self.assertEqual([on(node, grant).ask().status for node in fleet.nodes], [401] * 3)
        self.assertEqual([answer["truncated"] for answer in self.tape(grant.run).answers], [True])

    def test_a_reload_on_one_node_is_the_rules_of_all_and_outlasts_a_restart_with_old_files(self):
        fleet = self.serve()
        first, second, third = fleet.nodes

        def digests():
            return {node.api("GET", "/api/status").json["rules"]["digest"] for node in fleet.nodes}

        before = digests()
        first.args = ["--site-rules", self.folder("site")]
        first.restart()
        self.tapegate(
            "rules",
            "new",
            "acme",
            "--type",
            "secret",
            "--pattern",
            "acme_[0-9]{12}",
            "--example",
            "acme_123456789012",
            "--site-rules",
            self.dir / "site",
        )
        first.api("POST", "/api/reload").expect(200)
        after = wait_until(lambda: (now := digests()).isdisjoint(before) and len(now) == 1 and now, "the new rules")
        second.restart()
        self.assertEqual(digests(), after)
        self.assertIn("older than the fleet's rules", second.log)
        third.api("POST", "/api/reload").expect(200)
        wait_until(lambda: digests() == before, "the old rules")

    def test_a_node_that_slept_through_a_revocation_serves_nothing(self):
        fleet = self.serve()
        grant = on(fleet.nodes[0], fleet.grant())
        grant.ask().expect(200)
        fleet.nodes[0].process.signal(signal.SIGSTOP)
        self.addCleanup(fleet.nodes[0].process.signal, signal.SIGCONT)
        fleet.nodes[1].api("DELETE", f"/api/grants/{grant.id}").expect(204)
        threading.Timer(0.2, fleet.nodes[0].process.signal, [signal.SIGCONT]).start()
        self.assertIn(grant.ask().status, (401, 503))

    def test_a_removed_runs_name_can_be_used_again(self):
        fleet = self.serve()
        for calls_elsewhere in (2, 2, 4, 0):
            grant = fleet.grant(session_id="s", run_id="r")
            for node in [fleet.nodes[1]] * calls_elsewhere + [fleet.nodes[0]] * 2:
                on(node, grant).ask().expect(200)
            fleet.nodes[1].api("DELETE", f"/api/grants/{grant.id}").expect(204)
            self.assertEqual(len(self.tape("s.r")), calls_elsewhere + 2)
            self.tapegate("rm", "s.r")

    def test_a_password_in_the_url_reaches_no_tape(self):
        url = self.env["TAPEGATE_DATABASE"].replace("@", f":{PASSWORD}@")
        grant = self.serve(env={"TAPEGATE_DATABASE": url, "PGPASSWORD": None}).grant()
        grant.ask(f"It is {PASSWORD}.").expect(200)
        self.assertNotIn(PASSWORD.encode(), grant.finish().raw)

    def test_every_node_lists_the_passport_keys_of_all(self):
        fleet = self.serve()
        for node in fleet.nodes:
            fetch("GET", node.url + "/.well-known/jwks.json").expect(200)
        keys = fetch("GET", fleet.nodes[0].url + "/.well-known/jwks.json").json["keys"]
        self.assertEqual(len({key["kid"] for key in keys}), 3)

    def test_nodes_that_start_together_make_the_tables_once(self):
        listings = [self.spawn(BIN, "token", "add", f"t{n}", "--role", "viewer") for n in range(8)]
        self.assertEqual(len({listing.wait().stdout for listing in listings}), 8)
        self.tapegate("audit", "verify")

    def test_commands_record_replay_export_and_import_on_the_database(self):
        script = 'curl -s $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d "$0"; env > env.txt'
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello leaked-value-9"}]})
        self.tapegate(
            "record", "--provider", "anthropic", "--session-id", "a", "--run-id", "b", "--", "sh", "-c", script, body
        )
        self.assertNotRegex((self.work / "env.txt").read_text(), f"{PASSWORD}|postgresql://")
        self.assertEqual(
            self.tapegate("replay", "last", "--json", "--", "sh", "-c", f"{{ {script}; }} >&2", body).json["status"],
            "complete",
        )
        self.assertEqual(
            self.sql("SELECT delivered FROM runs"), "0", "it is left to the servers, which may have an outbox"
        )
        elsewhere = {"TAPEGATE_DATA": self.dir / "elsewhere"}
        self.assertIn("a.b:1:", self.tapegate("grep", "leaked", env=elsewhere).stdout)
        search = {"name": "search_runs", "arguments": {"pattern": "leaked"}}
        asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": search}
        self.assertIn("a.b:1:", self.tapegate("mcp", stdin=asked, env={"TAPEGATE_DATA": self.dir / "agent"}).stdout)
        self.tapegate("scrub", "a.b", "--secrets", self.write("leak/VALUE", "leaked-value-9").parent, env=elsewhere)
        self.tapegate("export", "a.b-scrubbed", "-o", "run.tar")
        self.tapegate("rm", "a.b", "a.b-scrubbed")
        self.tapegate("import", "--require-seal", "run.tar")
        self.tapegate("verify", "--require-seal", "last", env={"TAPEGATE_DATA": self.dir / "third"})
        self.assertEqual(self.sql("SELECT count(*) FROM tape_steps WHERE entry LIKE '%leaked%'"), "0")

    def test_bad_settings_are_named(self):
        url = self.env["TAPEGATE_DATABASE"]
        for changes, told in (
            ({"PGPASSWORD": "wrong-password"}, "password authentication failed"),
            ({"TAPEGATE_DATABASE": url.replace("@", ":in-the-url@")}, "password authentication failed"),
            ({"TAPEGATE_DATABASE": url.replace("@", ":a@in-the-url@")}, "PGPASSWORD"),
            ({"TAPEGATE_DATABASE": url.replace("@", ":in-the-url/b@")}, "PGPASSWORD"),
            ({"TAPEGATE_DATABASE": "mysql://db/x"}, "postgresql://"),
            ({"TAPEGATE_OUTBOX": "s3://tapes"}, "AWS_ACCESS_KEY_ID"),
        ):
            stderr = self.tapegate("serve", env=changes, status=None).stderr
            self.assertIn(told, stderr)
            self.assertNotRegex(stderr, "in-the-url|wrong-password")
        self.assertNotIn(
            "in-the-url", self.tapegate("config", env={"TAPEGATE_DATABASE": url.replace("@", ":in-the-url@")}).stdout
        )
        checks = self.tapegate("doctor", "--json", env={"PGPASSWORD": "wrong"}, status=1).json["checks"]
        self.assertEqual([check["check"] for check in checks if check["status"] == "fail"], ["database"])


class Moving(Case):
    def test_an_installation_moves_to_postgresql_with_its_tokens_grants_open_runs_and_replays(self):
        database, server = postgres().new_database(), self.serve()
        done, going = Chat(server.grant()).work(3), Chat(server.grant()).work(2)
        done.grant.finish()
        replay = server.replay(done.grant.run)
        self.assertIn("stop it first", self.tapegate("migrate", env=database, status=1).stderr)
        server.stop()
        self.tapegate("migrate", env=database)
        self.assertIn("is in use", self.tapegate("migrate", env=database, status=1).stderr)

        self.env |= database
        server.data = self.data = self.dir / "new node"
        server.start()
        going.say("And more")
        self.assertEqual(server.api("POST", f"/api/runs/{going.grant.run}/finish").expect(200).json["entries"], 3)
        self.tapegate("verify", "--require-seal", done.grant.run, going.grant.run)
        self.tapegate("audit", "verify")
        self.provider.answer = Reply({}, 500)
        replay.call(done.body | {"messages": done.body["messages"][:1]}).expect(200)
