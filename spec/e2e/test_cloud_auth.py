"""How the gateway authenticates to clouds: signatures, tokens that are renewed, and credentials that are no good."""

import base64
import json
import re
import threading
import time
from pathlib import Path

from support import DIALECTS, REMOVED, ROOT, Case, Model, Reply, Say, free_port, missing, wait_until
from support.clouds import AWS_KEYS, CLOUD_KEYS, CLOUDS, Cloud, Issuer, in_seconds, service_account, upstreams

ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile%2Fabc"
INVOKE = "/model/us.anthropic.claude-haiku-4-5-20251001-v1:0/invoke"
PREDICT = "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict"
PATHS = {"bedrock": INVOKE, "vertex": PREDICT, "azure": "/openai/v1/chat/completions"}
ROLE = "arn:aws:iam::123456789012:role/agents"


def jwt(seconds):
    parts = ({"alg": "none"}, {"exp": int(time.time() + seconds), "aud": "made-up"})
    return (
        ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts) + ".c2ln"
    )


class OnClouds(Case):
    def setUp(self):
        super().setUp()
        self.provider.answer = Cloud(Model([Say("Hello there.")]))
        self.issuer = Issuer()
        self.issuing = self.listen(self.issuer)
        self.env |= upstreams(self.provider.url, [*CLOUDS, "anthropic", "openai", "gemini"])
        self.env |= {"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL_STS": self.issuing.url}

    def ask(self, grant, prompt="Hello", path=None, headers=None):
        body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
        headers = {"authorization": f"Bearer {grant.token}"} | (headers or {})
        return grant.call(body, path or PATHS.get(grant.provider, "/v1/messages"), headers)

    def refusal(self, grant, status=403):
        """The message of an error in the provider's shape, for a call that did not leave."""
        before, answer = len(self.provider.requests), self.ask(grant)
        self.assertEqual(len(self.provider.requests), before)
        if grant.provider == "bedrock":
            return answer.expect(status).json["message"]
        return self.assertProviderError(answer, status, {"vertex": "gemini", "azure": "openai"}[grant.provider])

    def sent(self, name):
        return self.provider.requests[-1].headers[name]

    def key_id(self):
        return re.search(r"Credential=([^/]+)/", self.sent("authorization"))[1]

    def judge(self, cases):
        program = Path(__file__).parent / "support/signatures.py"
        judged = self.spawn("/usr/bin/python3", "-I", program, stdin=cases).wait(None)
        if "ModuleNotFoundError" in judged.stderr:
            missing("python3-botocore and python3-google-auth")
        return judged.wait().json

    def assertBotocoreAgrees(self, requests, service, keys, region="eu-west-1"):
        cases = [
            {"method": each.method, "target": each.target, "body": each.body.decode()}
            | {"headers": {name.lower(): value for name, value in each.headers.items()}}
            | {"service": service, "region": region, "keys": list(keys)}
            for each in requests
        ]
        self.assertTrue(cases)
        self.assertEqual(self.judge(cases), [each.headers["authorization"] for each in requests])

    def profile(self, text, name="config"):
        return self.write(f"home/.aws/{name}", text)

    def process(self, **fields):
        """A profile whose credential_process prints a file, which is returned, and counts its runs in another."""
        answer = {"Version": 1, "AccessKeyId": "made-up-id-1", "SecretAccessKey": "made-up-P8xN2vQk6RtY4mWc"}
        self.profile(f"[default]\ncredential_process = echo >> '{self.dir}/runs'; cat '{self.dir}/printed'\n")
        return self.write("printed", answer | fields)

    def web_identity(self):
        token = self.write("token", "made-up-J3kD7sLw1ZbX9fHu\n")
        return {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": ROLE}


class Signatures(OnClouds):
    def test_botocore_accepts_ours_for_every_spelling_of_a_model(self):
        server = self.serve(env=AWS_KEYS)
        grant = server.grant("bedrock")
        for path in (INVOKE, INVOKE.replace(":", "%3A"), f"/model/{ARN}/invoke", f"{INVOKE}?b=%2F&a-b=2&a=1&c"):
            self.ask(grant, path=path, headers={"content-type": "application/json;   charset=utf-8"}).expect(200)
            self.assertEqual(self.provider.requests[-1].target, path)
        self.ask(grant, "é" * 200_000).expect(200)
        own = f"AWS4-HMAC-SHA256 Credential={grant.token}/20260101/x/bedrock/aws4_request, Signature=0"
        own = {"authorization": own, "x-amz-date": "20260101T000000Z", "x-amz-security-token": "the client's"}
        self.ask(grant, headers=own).expect(200)
        self.assertEqual(
            self.provider.requests[-1].headers.get_all("x-amz-security-token"), [AWS_KEYS["AWS_SESSION_TOKEN"]]
        )
        self.assertBotocoreAgrees(self.provider.requests, "bedrock", AWS_KEYS.values())
        self.ask(server.grant("bedrock-mantle"), path="/v1/messages?beta=true").expect(200)
        self.assertBotocoreAgrees(self.provider.requests[-1:], "bedrock-mantle", AWS_KEYS.values())
        self.assertEqual(len(grant.finish()), 6)

    def test_s3_is_signed_with_a_web_identitys_keys(self):
        store = self.listen(Reply(""))
        env = self.web_identity() | {"AWS_ENDPOINT_URL_S3": store.url, "TAPEGATE_OUTBOX": "s3://tapes/team a+b"}
        grant = self.serve(env=env).grant()
        grant.ask().expect(200)
        grant.finish()
        wait_until(lambda: store.requests and store.requests[-1].path.endswith("/index.json"), "the index")
        self.assertBotocoreAgrees(store.requests, "s3", ["made-up-id-1", *self.issuer.issued])
        self.assertEqual(
            [(form["RoleArn"], form["WebIdentityToken"]) for form in self.issuer.asked],
            [(ROLE, "made-up-J3kD7sLw1ZbX9fHu")],
        )

    def test_a_server_signs_no_call_with_the_outboxs_keys_unless_told_to(self):
        env = AWS_KEYS | {"AWS_ENDPOINT_URL_S3": self.listen(Reply("")).url, "TAPEGATE_OUTBOX": "s3://tapes"}
        server = self.serve(env=env)
        grant = server.grant("bedrock")
        self.assertIn("set grants.use_outbox_keys", self.refusal(grant))
        server.args += ["--config", self.write("keys.yaml", "grants.use_outbox_keys: true")]
        server.restart()
        self.ask(grant).expect(200)
        self.assertEqual(self.key_id(), AWS_KEYS["AWS_ACCESS_KEY_ID"])

    def test_s3_with_keys_in_variables_takes_no_region_from_a_profile(self):
        self.profile("[default]\nregion = ap-south-1\n")
        store = self.listen(Reply(""))
        env = AWS_KEYS | {"AWS_ENDPOINT_URL_S3": store.url, "TAPEGATE_OUTBOX": "s3://tapes", "AWS_REGION": None}
        grant = self.serve(env=env).grant()
        grant.ask().expect(200)
        grant.finish()
        wait_until(lambda: store.requests, "an upload")
        self.assertIn("/us-east-1/s3/", store.requests[0].headers["authorization"])

    def test_google_auth_accepts_our_assertion(self):
        file = service_account(self, self.issuing.url + "/token")
        grant = self.serve(env=CLOUD_KEYS | {"GOOGLE_APPLICATION_CREDENTIALS": file}).grant("vertex")
        for _ in range(2):
            self.ask(grant, headers={"x-goog-api-key": "the client's"}).expect(200)
        self.assertEqual(
            (self.sent("authorization"), self.sent("x-goog-api-key")), (f"Bearer {self.issuer.issued[0]}", None)
        )
        (form,) = self.issuer.asked
        self.assertEqual(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer")
        # Without the package python3-cryptography, google-auth reads a public key only in this form, PKCS #1.
        private = json.loads(file.read_text())["private_key"]
        public = self.spawn("openssl", "rsa", "-RSAPublicKey_out", stdin=private).wait().stdout
        (claims,) = self.judge(
            [{"jwt": form["assertion"], "keys": {"key-1": public}, "audience": self.issuing.url + "/token"}]
        )
        self.assertEqual(
            (claims["iss"], claims["scope"]),
            ("tests@made-up.invalid", "https://www.googleapis.com/auth/cloud-platform"),
        )


class Keys(OnClouds):
    def test_each_cloud_gets_its_key_where_it_wants_it(self):
        server = self.serve(env=CLOUD_KEYS | AWS_KEYS)
        for provider, header, value in (
            ("bedrock", "authorization", "Bearer " + CLOUD_KEYS["AWS_BEARER_TOKEN_BEDROCK"]),
            ("bedrock-mantle", "authorization", "Bearer " + CLOUD_KEYS["AWS_BEARER_TOKEN_BEDROCK"]),
            ("vertex", "x-goog-api-key", CLOUD_KEYS["GOOGLE_API_KEY"]),
            ("azure", "api-key", CLOUD_KEYS["AZURE_OPENAI_API_KEY"]),
            ("foundry", "x-api-key", CLOUD_KEYS["ANTHROPIC_FOUNDRY_API_KEY"]),
        ):
            grant = server.grant(provider)
            self.ask(grant, f"Mine is {value}").expect(200)
            headers = self.provider.requests[-1].headers.items()
            self.assertEqual([pair for pair in headers if re.search("made-up|hgm_", pair[1])], [(header, value)])
            self.assertEqual(len(grant.finish()), 1)
        self.assertNotStored(*CLOUD_KEYS.values())

    def test_an_entra_token_is_a_bearer_until_it_expires(self):
        for name in ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"):
            file = self.write(f"{name}/{name}", token := jwt(600))
            server = self.serve("--secrets", file.parent)
            self.ask(grant := server.grant("azure")).expect(200)
            self.assertEqual((self.sent("authorization"), self.sent("api-key")), (f"Bearer {token}", None))
            file.write_text(jwt(-5))
            server.api("POST", "/api/reload", {}).expect(200)
            self.assertIn(f"the token in {name} expired at 2", self.refusal(grant))

    def test_a_secret_that_holds_a_name_or_quotes_is_refused_and_not_sent(self):
        key = CLOUD_KEYS["AZURE_OPENAI_API_KEY"]
        file = self.write("secrets/AZURE_OPENAI_API_KEY", "MADE_UP9==")
        server = self.serve("--secrets", file.parent)
        self.ask(grant := server.grant("azure")).expect(200)
        for text in (f"AZURE_OPENAI_API_KEY={key}", f"export MY_KEY = {key}", f'"{key}"\r\n', f"'{key}'"):
            file.write_text(text)
            server.api("POST", "/api/reload", {}).expect(200)
            self.assertRegex(self.refusal(grant), "AZURE_OPENAI_API_KEY holds .*: it must hold the key alone")
        self.assertNotStored(key)

    def test_a_site_provider_picks_its_address_and_extra_headers(self):
        rule = """return { name = "mine", like = "openai", secret = "MY_KEY", upstream = "http://127.0.0.1:{MY_PORT}",
          upstream_by_path = { { path = "^/(east)/", upstream = "http://127.0.0.1:{MY_PORT}/{1}-host" } },
          headers = { { header = "X-Title", value = "tapes" }, { header = "x-team", secret = "MY_TEAM" } } }"""
        port, team = (
            self.write("secrets/MY_PORT", str(self.provider.port)),
            self.write("secrets/MY_TEAM", "made-up-team-4Hq"),
        )
        server = self.serve(
            "--site-rules",
            self.write("rules/providers/mine.lua", rule).parents[1],
            "--secrets",
            port.parent,
            env={"MY_KEY": "made-up-key"},
        )
        grant = server.grant("mine")
        self.ask(grant, "made-up-team-4Hq", "/east/v1/chat/completions", {"x-title": "the client's"}).expect(200)
        request = self.provider.requests[-1]
        self.assertEqual(
            (request.path, request.headers.get_all("x-title"), request.headers["x-team"]),
            ("/east-host/east/v1/chat/completions", ["tapes"], "made-up-team-4Hq"),
        )
        for change, message in (
            (team.unlink, "the header x-team: MY_TEAM is not set"),
            (lambda: port.write_text("1/other"), "MY_PORT must be one word"),
            (port.unlink, "set MY_PORT, or give the address in `upstreams`"),
        ):
            change()
            server.api("POST", "/api/reload", {}).expect(200)
            self.assertIn(message, self.assertProviderError(grant.ask(), 403, "openai"))
        grant.finish()
        self.assertNotStored("made-up-team-4Hq")

    def test_the_status_gives_each_clouds_own_address(self):
        self.profile("[default]\nregion = ap-south-1\n")
        env = upstreams(self.provider.url, ["anthropic"]) | {"AWS_REGION": None, "ANTHROPIC_FOUNDRY_RESOURCE": "ours"}
        providers = self.serve(env=env).api("GET", "/api/status").json["providers"]
        self.assertEqual(
            [providers[name]["upstream"] for name in ("bedrock", "foundry", "azure")],
            ["https://bedrock-runtime.ap-south-1.amazonaws.com", "https://ours.services.ai.azure.com/anthropic", None],
        )

    def test_each_path_goes_to_its_providers_own_address(self):
        """In copies of the shipped files, each host is a folder on the scripted provider."""
        mantle, azure = "bedrock-mantle.eu-west-1.api.aws", "ours.openai.azure.com/openai"
        chat, deployed = "/chat/completions", "/deployments/d/chat/completions"
        vertex = {place: PREDICT.replace("us-east5", place) for place in ("us-east5", "eu", "global", "a.example")}
        cases = [
            ("bedrock", INVOKE, "bedrock-runtime.eu-west-1.amazonaws.com"),
            ("bedrock-mantle", "/v1/messages", f"{mantle}/anthropic"),
            ("bedrock-mantle", "/messages", f"{mantle}/anthropic/v1"),
            ("bedrock-mantle", "/openai/v1/responses", mantle),
            ("bedrock-mantle", chat, f"{mantle}/v1"),
            ("vertex", vertex["us-east5"], "us-east5-aiplatform.googleapis.com"),
            ("vertex", vertex["eu"], "aiplatform.eu.rep.googleapis.com"),
            ("vertex", vertex["global"], "aiplatform.googleapis.com"),
            ("vertex", vertex["a.example"], "aiplatform.googleapis.com"),
            ("azure", f"/openai{deployed}", "ours.openai.azure.com"),
            ("azure", "/v1/responses", azure),
            ("azure", "/responses", f"{azure}/v1"),
            ("azure", f"/models{chat}", "ours.services.ai.azure.com"),
            ("azure", "/models/embeddings", "ours.services.ai.azure.com"),
            ("foundry", "/v1/messages", "ours.services.ai.azure.com/anthropic"),
            ("openrouter", "/v1/messages", "openrouter.ai/api"),
            ("deepseek", "/anthropic/v1/messages", "api.deepseek.com"),
            ("mistral", chat, "api.mistral.ai/v1"),
            ("xai", chat, "api.x.ai/v1"),
        ]
        for name in {provider.replace("-", "_") for provider, _, _ in cases}:
            text = (ROOT / f"lua/providers/{name}.lua").read_text()
            self.write(f"rules/providers/{name}.lua", text.replace("https://", f"{self.provider.url}/"))
        env = CLOUD_KEYS | upstreams(self.provider.url, ["anthropic", "openai", "gemini", "ollama"])
        env |= {"AZURE_RESOURCE_NAME": "ours", "ANTHROPIC_FOUNDRY_RESOURCE": "ours"}
        env |= {f"{name}_API_KEY": f"made-up-{name}-key" for name in ("OPENROUTER", "DEEPSEEK", "MISTRAL", "XAI")}
        server, self.provider.answer = self.serve("--site-rules", self.dir / "rules", env=env), Reply({})
        for provider, path, address in cases:
            self.ask(server.grant(provider), path=path).expect(200)
            self.assertEqual(self.provider.requests[-1].path, f"/{address}{path}")

    def test_a_host_with_anthropics_format_takes_a_bearer_where_anthropics_clients_put_it(self):
        keys = {f"{name}_API_KEY": f"made-up-{name}-key" for name in ("OPENROUTER", "DEEPSEEK")}
        paths = {"openrouter": "/v1/messages", "deepseek": "/anthropic/v1/messages", "ollama": "/v1/messages"}
        server, self.provider.answer = self.serve(env=keys | upstreams(self.provider.url, paths)), Reply({})
        for provider, path in paths.items():
            grant = server.grant(provider)
            self.ask(grant, path=path, headers={"authorization": "None", "x-api-key": grant.token}).expect(200)
            self.assertIsNone(self.sent("x-api-key"))

    def test_a_grants_models_and_the_tape_name_a_model_without_its_escapes(self):
        grant = self.serve(env=AWS_KEYS).grant("bedrock", models=["m-v1:0"])
        self.ask(grant, path="/model/m-v1%3A0/invoke").expect(200)
        self.ask(grant, path="/model/m-v2%3A0/invoke").expect(403)
        self.assertEqual(list(grant.finish().index["models"]), ["m-v1:0"])

    def test_the_compatible_hosts_record_a_chat(self):
        names = {"openrouter": "OPENROUTER", "deepseek": "DEEPSEEK", "mistral": "MISTRAL", "xai": "XAI", "ollama": None}
        keys = {f"{name}_API_KEY": f"made-up-{name}-key" for name in names.values() if name}
        server = self.serve(env=keys | upstreams(self.provider.url, names))
        for provider, name in names.items():
            grant = server.grant(provider)
            grant.ask(dialect=DIALECTS["chat"]).expect(200)
            self.assertEqual(
                (self.sent("authorization"), len(grant.finish())), (name and f"Bearer made-up-{name}-key", 1)
            )

    def test_the_agent_keeps_aws_keys_unless_its_calls_are_signed_with_them(self):
        for provider, has_them in (("anthropic", True), ("bedrock", False)):
            done = self.tapegate("record", "--provider", provider, "--", "env", env=AWS_KEYS)
            self.assertEqual([key in done.stdout for key in AWS_KEYS.values()], [has_them] * 3)
            self.assertEqual("the command does not get" in done.stderr, not has_them)

    def test_record_says_that_the_command_loses_another_providers_key(self):
        env = {"MISTRAL_API_KEY": "made-up-mistral-key"} | upstreams(self.provider.url, ["anthropic", "mistral"])
        for provider, is_said in (("anthropic", True), ("mistral", False)):
            done = self.tapegate("record", "--provider", provider, "--", "env", env=env)
            self.assertNotIn("made-up-mistral-key", done.stdout)
            self.assertEqual("the command does not get MISTRAL_API_KEY" in done.stderr, is_said)


class Profiles(OnClouds):
    def test_a_profile_is_read_from_both_files_however_they_are_written(self):
        self.profile(
            "\ufeff[work]\nregion=no-such-1\n[profile  work ] # ours\r\n\r\n"
            "REGION = us-west-2\r\ns3 =\r\n  region = no-such-2\r\n"
        )
        self.profile(
            "; keys\n[default]\naws_access_key_id=other\n[work]\n  aws_access_key_id = made-up-id\n"
            "  aws_secret_access_key = made-up/Q+7w=Zr5Kd1\n",
            "credentials",
        )
        grant = self.serve(env={"AWS_PROFILE": "work", "AWS_REGION": None}).grant("bedrock")
        self.ask(grant, "It is made-up/Q+7w=Zr5Kd1").expect(200)
        self.assertBotocoreAgrees(self.provider.requests, "bedrock", ["made-up-id", "made-up/Q+7w=Zr5Kd1"], "us-west-2")
        grant.finish()
        self.assertNotStored("made-up/Q+7w=Zr5Kd1")

    def test_a_process_runs_once_for_many_calls_and_again_when_its_keys_are_refused(self):
        self.process()
        grant = self.serve().grant("bedrock")
        callers = [threading.Thread(target=self.ask, args=[grant]) for _ in range(8)]
        for step in (threading.Thread.start, threading.Thread.join):
            for caller in callers:
                step(caller)
        self.assertEqual((len(self.provider.requests), (self.dir / "runs").read_text()), (8, "\n"))
        self.process(AccessKeyId="made-up-id-2")
        self.provider.answer = Reply({"message": "The security token is expired"}, 403)
        wait_until(lambda: self.ask(grant) and self.key_id() == "made-up-id-2", "the new keys", pause=0.2)
        for _ in range(3):
            time.sleep(1.2)
            self.ask(grant).expect(403)
        self.assertEqual((self.dir / "runs").read_text(), "\n\n", "refusals that go on must not each bring a fetch")

    def test_record_runs_the_process_and_keeps_its_keys_from_the_tape_and_the_ignored_files(self):
        secret = json.loads(self.process().read_text())["SecretAccessKey"]
        self.git("init")
        self.write("work/.gitignore", "notes\nplain\n")
        call = f'curl -fsS -H "authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK" "$ANTHROPIC_BEDROCK_BASE_URL{INVOKE}"'
        script = f"""{call} -d '{{}}' && cut -d'"' -f10 ../printed > notes && echo a > plain && {call} -d @../printed"""
        self.tapegate("record", "--provider", "bedrock", "--", "sh", "-c", script)
        self.assertEqual(((self.work / "notes").read_text().strip(), len(self.tape())), (secret, 2))
        for name in ("notes", "plain"):
            (self.work / name).unlink()
        self.tapegate("checkout", "last", self.dir / "copy")
        self.assertEqual([file.name for file in self.dir.glob("copy/[np]*")], ["plain"])
        self.assertNotStored(secret)

    def test_a_credentials_file_is_in_no_snapshot_and_no_sandbox(self):
        self.git("init")
        names = ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")
        env = {name: self.write(f"work/{name}.txt", "made-up-in-a-file\n") for name in names}
        self.write("work/plain.txt", "shown\n")
        call = 'curl -fsS -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages" -o /dev/null -d "$0"'
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello"}]})
        self.tapegate("record", "--provider", "anthropic", "--", "sh", "-c", f"{call}; cat *.txt; true", body, env=env)
        seen = self.tapegate("replay", "last", "--in-place", env=env).stdout
        self.assertEqual(("shown" in seen, "made-up" in seen), (True, False))
        for file in self.work.glob("*.txt"):
            file.unlink()
        self.tapegate("checkout", "last", self.dir / "copy")
        self.assertEqual([file.name for file in self.dir.glob("copy/*.txt")], ["plain.txt"])


class Renewal(OnClouds):
    def test_a_token_is_renewed_before_it_expires_and_no_call_waits_for_that(self):
        self.issuer.lifetime, asked, release = 8, threading.Event(), threading.Event()
        self.addCleanup(release.set)
        server = self.serve(env={"GOOGLE_APPLICATION_CREDENTIALS": service_account(self, self.issuing.url)})
        self.ask(grant := server.grant("vertex")).expect(200)
        self.issuing.answer = lambda request: (asked.set(), release.wait(60), self.issuer(request))[-1]
        wait_until(lambda: self.ask(grant).expect(200) and asked.is_set(), "the renewal", pause=0.2)
        self.ask(grant).expect(200)
        self.assertEqual(
            {each.headers["authorization"] for each in self.provider.requests}, {f"Bearer {self.issuer.issued[0]}"}
        )
        self.issuer.lifetime = 3600
        release.set()
        wait_until(lambda: self.ask(grant).expect(200) and self.issuer.issued[0] not in self.sent("authorization"))
        self.assertEqual(self.sent("authorization"), f"Bearer {self.issuer.issued[1]}")

    def test_the_old_token_serves_while_its_renewal_fails_and_not_after_its_end(self):
        self.issuer.lifetime = 6
        server = self.serve(env=self.web_identity())
        self.ask(grant := server.grant("bedrock")).expect(200)
        self.issuing.answer = Reply("", 500)
        wait_until(lambda: self.ask(grant).expect(200) and "could not renew" in server.log, "the warning", pause=0.2)
        wait_until(lambda: self.ask(grant).status != 200, "its end", pause=0.2)
        self.assertIn("AWS_WEB_IDENTITY_TOKEN_FILE", self.refusal(grant, 503))
        self.issuing.answer = self.issuer
        wait_until(lambda: self.ask(grant).status == 200, "new keys", pause=0.2)
        self.assertEqual(self.key_id(), "made-up-id-2")

    def test_an_issuer_that_hangs_holds_up_no_other_provider(self):
        asked, release = threading.Event(), threading.Event()
        self.addCleanup(release.set)
        self.issuing.answer = lambda request: (asked.set(), release.wait(60), self.issuer(request))[-1]
        server = self.serve(env=self.web_identity())
        waiting = threading.Thread(target=self.ask, args=[server.grant("bedrock")])
        waiting.start()
        self.assertTrue(asked.wait(60))
        (other := server.grant()).ask().expect(200)
        self.assertEqual((len(other.finish()), len(self.provider.requests)), (1, 1))
        release.set()
        waiting.join()
        self.assertEqual(self.key_id(), "made-up-id-1")

    def test_no_secret_or_token_reaches_the_disk_or_the_agent(self):
        file = service_account(self, self.issuing.url)
        self.issuer.lifetime = 3
        server = self.serve(env=self.web_identity() | {"GOOGLE_APPLICATION_CREDENTIALS": file})
        grants = [server.grant("vertex"), server.grant("bedrock")]
        wait_until(lambda: [self.ask(each).expect(200) for each in grants] and len(self.issuer.issued) >= 6, pause=0.2)
        self.issuing.answer = Reply({}, 503)
        key_line = json.loads(file.read_text())["private_key"].splitlines()[5]
        secrets = [*self.issuer.issued[:3], "made-up-J3kD7sLw1ZbX9fHu", key_line]
        other = server.grant()
        other.ask(" and ".join([*secrets, base64.b64encode(secrets[0].encode()).decode()])).expect(200)
        self.assertEqual(json.dumps(other.finish().entries).count(REMOVED), len(secrets) + 1)
        self.issuer.lifetime, self.issuing.answer = 3600, self.issuer
        self.provider.answer = lambda request: Reply({"message": f"Refused: {request.headers}"}, 403)
        for grant in grants:
            answer = wait_until(lambda grant=grant: "Refused" in (text := self.ask(grant).text) and text, pause=0.2)
            self.assertEqual([secret for secret in self.issuer.issued if secret in answer], [])
            grant.finish()
        self.assertNotStored(*secrets, *self.issuer.issued)

    def test_a_persons_google_login_is_refreshed_and_names_its_project(self):
        login = {
            "type": "authorized_user",
            "client_id": "app",
            "client_secret": "made-up-client",
            "token_uri": self.issuing.url,
        }
        login |= {"refresh_token": "made-up-R5tB9nWq2LcX", "quota_project_id": "ours"}
        self.ask(self.serve(env={"GOOGLE_APPLICATION_CREDENTIALS": json.dumps(login)}).grant("vertex")).expect(200)
        self.assertEqual(self.issuer.asked[0]["refresh_token"], login["refresh_token"])
        self.assertEqual(
            (self.sent("authorization"), self.sent("x-goog-user-project")), (f"Bearer {self.issuer.issued[0]}", "ours")
        )


class BadCredentials(OnClouds):
    def assertRefused(self, grant, *words, status=403):
        """After a reload, which forgets what was fetched."""
        grant.server.api("POST", "/api/reload", {}).expect(200)
        message = self.refusal(grant, status)
        for word in words:
            self.assertIn(word, message)

    def test_each_fault_of_an_aws_profile_is_named(self):
        grant = self.serve().grant("bedrock")
        self.assertRefused(grant, "AWS_BEARER_TOKEN_BEDROCK is not set", "no AWS credentials")
        process = "the credential_process of the AWS profile default"
        for fields, cause in (
            ({"Expiration": "2020-01-01T00:00:00+00:00"}, "it expired at 2020-01-01T00:00:00Z"),
            ({"Expiration": "soon"}, "is not a time"),
            ({"Version": 2}, "Version 1"),
            ({"SessionToken": "a\nb"}, "a line break"),
        ):
            self.process(**fields)
            self.assertRefused(grant, process, cause)
        for text, *words in (
            ("credential_process = echo made-up-P8xN2vQk6RtY4mWc >&2; exit 3", process, "status 3"),
            ("credential_process = yes", process, "printed more than"),
            ("aws_access_key_id = made-up-id", "the AWS profile default: it has no aws_secret_access_key"),
            ("sso_session = ours", "it uses sso_session", "aws configure export-credentials"),
            (f"role_arn = {ROLE}\naws_access_key_id = a\naws_secret_access_key = b", "it uses role_arn"),
            (f"role_arn = {ROLE}\nweb_identity_token_file = {self.dir}/none", f"{self.dir}/none", "No such file"),
        ):
            self.profile(f"[default]\n{text}\n")
            self.assertRefused(grant, *words)
        self.assertNotStored("made-up-P8xN2vQk6RtY4mWc")

    def test_each_fault_of_aws_variables_is_named(self):
        self.issuing.answer = Reply(
            "<Error><Code>ExpiredTokenException</Code><Message>made-up-J3kD7sLw1ZbX9fHu</Message></Error>", 400
        )
        for env, message in (
            (AWS_KEYS | {"AWS_CREDENTIAL_EXPIRATION": in_seconds(-5)}, "the AWS key in AWS_ACCESS_KEY_ID: it expired"),
            (AWS_KEYS | {"AWS_SECRET_ACCESS_KEY": None}, "AWS_SECRET_ACCESS_KEY is not set"),
            ({"AWS_PROFILE": "gone"}, "the AWS profile gone: AWS_PROFILE names it, and neither"),
            (
                self.web_identity(),
                f"AWS_WEB_IDENTITY_TOKEN_FILE: {self.issuing.url} answered with status 400 and ExpiredTokenException",
            ),
        ):
            self.assertIn(message, self.refusal(self.serve(env=env).grant("bedrock")))
        self.assertNotStored("made-up-J3kD7sLw1ZbX9fHu", *AWS_KEYS.values())

    def test_a_server_with_half_of_a_key_for_s3_does_not_start(self):
        env = {
            "TAPEGATE_OUTBOX": "s3://tapes",
            "AWS_ENDPOINT_URL": self.provider.url,
            "AWS_ACCESS_KEY_ID": "made-up-id",
        }
        listen = ["--listen", f"127.0.0.1:{free_port()}", "--admin-listen", f"127.0.0.1:{free_port()}"]
        self.assertIn("AWS_SECRET_ACCESS_KEY is not set", self.tapegate("serve", *listen, env=env, status=2).stderr)

    def test_a_providers_file_that_cannot_be_carried_out_is_refused(self):
        for fields, message in (
            ('auth = { { scheme = "oauth" } }', "must be key, sigv4 or google"),
            ('auth = { { scheme = "sigv4" } }', "sigv4 needs `service`"),
            ('auth = { { scheme = "key" } }', "item 1 of `auth` needs a `secret`"),
            ('headers = { { header = "Host", value = "a" } }', "writes the header host itself"),
            (r'headers = { { header = "a", value = "b\r\nc: d" } }', "line break"),
            ('upstream = "https://{A.invalid"', "braces in `upstream`"),
        ):
            file = self.write("rules/providers/a.lua", f'return {{ name = "a", like = "openai", {fields} }}')
            self.assertIn(message, self.tapegate("check", "--site-rules", file.parents[1], status=2).stderr)

    def test_each_fault_of_a_google_file_is_named(self):
        file = service_account(self, self.issuing.url)
        account, named = json.loads(file.read_text()), "the Google credential in GOOGLE_APPLICATION_CREDENTIALS: "
        grant = self.serve(env={"GOOGLE_APPLICATION_CREDENTIALS": file}).grant("vertex")
        self.issuing.answer = Reply({"error": "invalid_grant"}, 400)
        self.assertRefused(grant, named, "status 400 and invalid_grant")
        for content, cause, status in (
            (account | {"token_uri": f"http://127.0.0.1:{free_port()}"}, "127.0.0.1", 503),
            (account | {"private_key": "none"}, "not an RSA key", 403),
            (account | {"client_email": None}, "needs both client_email and private_key", 403),
            (account | {"type": "external_account"}, "must be service_account or authorized_user", 403),
            (json.dumps(account)[:900], "not a JSON object", 403),
        ):
            self.write("account.json", content)
            self.assertRefused(grant, named, cause, status=status)
        file.unlink()
        self.assertRefused(grant, named, f"{file}: No such file")

    def test_doctor_tries_each_credential_that_is_configured(self):
        def checks(status, **env):
            report = self.tapegate("doctor", "--json", env=env, status=status).json["checks"]
            return {check["check"]: (check["status"], check["detail"]) for check in report}

        self.process(Expiration="2999-01-01T00:00:00Z")
        found = checks(0, GOOGLE_APPLICATION_CREDENTIALS=service_account(self, self.issuing.url))
        self.assertEqual([found[f"{name} key"][0] for name in CLOUDS], ["ok", "ok", "ok", "warn", "warn"])
        self.assertIn("credential_process of the AWS profile default is good until 2999", found["bedrock key"][1])
        self.assertEqual((found["vertex upstream"][0], len(self.issuer.asked), "xai key" in found), ("ok", 1, False))
        self.assertNotIn("made-up", "".join(str(request.headers) for request in self.provider.requests))
        self.process(Expiration="2020-01-01T00:00:00Z")
        found = checks(1, GOOGLE_APPLICATION_CREDENTIALS=self.dir / "none.json", AZURE_OPENAI_API_KEY=jwt(-5))
        self.assertEqual([found[f"{name} key"][0] for name in CLOUDS], ["fail", "fail", "fail", "fail", "warn"])
        self.assertEqual(
            checks(0, **upstreams(self.provider.url, ["anthropic", "openai", "gemini"]))["bedrock key"][0], "warn"
        )
