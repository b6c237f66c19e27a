"""Usage and cost as the provider bills them, price files, and the routes that SDKs use."""

import json
import re
import sys

from support import Case, fetch
from support.provider import Reply, Stream, sse

HELLO = [{"role": "user", "content": "Hello"}]


def used(sent, made, **more):
    return {"input_tokens": sent, "output_tokens": made} | more


class Billed(Case):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def shown(self, provider, *calls, prices=None):
        """Each call is a path, a body or None for a GET, and an answer."""
        grant = self.server.grant(provider)
        for path, body, answer in calls:
            self.provider.answer = answer if hasattr(answer, "send") else Reply(answer)
            grant.call(body, path, method="POST" if body else "GET").expect(200)
        self.run_name = grant.finish().run
        return self.priced(prices)

    def priced(self, prices):
        flags = ["--prices", self.write("prices", prices)] if prices else []
        shown = self.tapegate("show", self.run_name, "--json", *flags).json
        if shown["cost"]:
            steps = sum(step["cost"]["amount"] for step in shown["steps"] if step["cost"])
            self.assertAlmostEqual(shown["cost"]["amount"], steps)
        return shown

    def claude(self, model, usage, **answer):
        message = {"type": "message", "model": model, "content": [], "usage": usage} | answer
        return "/v1/messages", {"model": model, "messages": HELLO}, message

    def assertCosts(self, shown, *amounts):
        self.assertEqual([step["cost"] and step["cost"]["amount"] for step in shown["steps"]], list(amounts))


class Usage(Billed):
    def test_a_compaction_and_an_advisor_are_counted_each_at_its_models_price(self):
        parts = [
            used(90_000, 1000, type="compaction"),
            used(2000, 100, type="message"),
            used(3000, 500, type="advisor_message", model="claude-fable-5-2"),
            used(4000, 200, type="message"),
        ]
        path, body, message = self.claude("claude-sonnet-5-6", used(6000, 300, iterations=parts))
        events = [
            {"type": "message_start", "message": message | {"usage": used(6000, 1)}},
            {"type": "message_delta", "delta": {}, "usage": message["usage"]},
            {"type": "message_stop"},
        ]
        shown = self.shown("anthropic", (path, body, message), (path, body, Stream(map(sse, events))))
        self.assertCosts(shown, 0.249, 0.249)
        self.assertEqual([shown["index"]["tokens"][name] for name in ("input", "output")], [198_000, 3600])
        self.assertEqual(shown["index"]["models"]["claude-fable-5-2"]["input"], 6000)

    def test_an_hours_cache_fast_mode_and_a_long_prompt(self):
        hour = {"cache_creation_input_tokens": 30_000, "cache_creation": {"ephemeral_1h_input_tokens": 20_000}}
        shown = self.shown(
            "anthropic",
            self.claude("claude-opus-5-6", used(0, 0, **hour)),
            self.claude("claude-opus-5-6", used(1000, 100, speed="fast")),
            self.claude("claude-opus-5-5", used(1000, 100, speed="standard")),
            self.claude("claude-haiku-5-5", used(100_000, 1000)),
            self.claude("claude-haiku-5-5", used(100_000, 1000)),
            self.claude("claude-haiku-5-5", used(1, 1000, cache_read_input_tokens=100_000)),
        )
        self.assertCosts(shown, 0.21, 0.012, 0.006, 0.0105, 0.0105, 0.0075005)

    def test_the_model_that_answered_is_billed_and_one_that_declined_only_in_some_categories(self):
        def fallback(category, declined_output=0):
            parts = [
                used(1000, declined_output, type="message", model="claude-fable-5-2"),
                used(1000, 100, type="fallback_message", model="claude-opus-5-6"),
            ]
            block = {"type": "fallback", "trigger": {"category": category}}
            path, body, message = self.claude("claude-fable-5-2", used(1000, 100, iterations=parts), content=[block])
            return path, body, message | {"model": "claude-opus-5-6"}

        path, body, message = self.claude("claude-fable-5-2", used(1000, 100))
        plain = path, body, message | {"model": "claude-opus-5-6"}
        shown = self.shown("anthropic", plain, fallback("cyber"), fallback("bio"), fallback(None, 10))
        self.assertCosts(shown, 0.006, 0.006, 0.014, 0.0144)
        self.assertCosts(self.priced("models: {claude-fable-5-2: {input: 0, output: 0}}"), *[0.006] * 4)
        self.assertIn("billed as claude-opus-5-6", self.tapegate("show", self.run_name).stdout)

    def test_a_deployment_costs_what_its_model_does_unless_it_has_a_price(self):
        answer = {"model": "gpt-4o-2024-08-06", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
        self.assertCosts(self.shown("openai", ("/v1/chat/completions", {"model": "mine"}, answer)), 0.0035)
        self.assertCosts(self.priced("models: {mine: {input: 1, output: 0}}"), 0.001)

    def test_a_routers_own_name_for_the_model_changes_nothing(self):
        answer = {"model": "anthropic/claude-4.5-haiku-20251001", "usage": {"prompt_tokens": 1000}}
        names = "anthropic/claude-haiku-4.5", "anthropic/claude-haiku-5.4"
        shown = self.shown("openai", *(("/v1/chat/completions", {"model": name}, answer) for name in names))
        self.assertEqual(["billed" in step for step in shown["steps"]], [False, True])
        self.assertCosts(shown, 0.001, None)

    def test_the_counts_of_each_of_vertexs_embeddings_add_up(self):
        answer = {"predictions": [{"embeddings": {"statistics": {"token_count": n}, "values": [0.5]}} for n in (3, 4)]}
        call = "/v1/publishers/google/models/m:predict", {"instances": [{"content": "a"}, {"content": "b"}]}, answer
        self.assertEqual(self.shown("gemini", call)["index"]["tokens"]["input"], 7)

    def test_a_stored_response_is_billed_once(self):
        self.server.args += ["--config", self.write("polls.yaml", "grants.poll_any_answer: true")]
        self.server.restart()

        def response(name, status="completed"):
            usage = used(1000, 100) if status == "completed" else None
            return {"id": f"resp_{name * 24}", "model": "gpt-5", "status": status, "output": [], "usage": usage}

        def poll(name, *status):
            return f"/v1/responses/resp_{name * 24}", None, response(name, *status)

        body = {"model": "gpt-5", "input": "Hello"}
        calls = [("/v1/responses", body, response("a")), poll("a"), ("/v1/responses", body, response("b", "queued"))]
        shown = self.shown("openai", *calls, poll("b", "in_progress"), poll("b"), poll("b"), poll("c"))
        self.assertCosts(shown, 0.00225, None, None, None, 0.00225, None, None)
        self.assertEqual(shown["index"]["tokens"]["input"], 2000)

    def test_reasoning_that_only_the_total_counts_is_output(self):
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 900}}
        apart = usage | {"total_tokens": 915}
        within = apart | {"completion_tokens": 905}
        shown = self.shown("openai", *(("/v1/chat/completions", {"model": "m"}, {"usage": u}) for u in (apart, within)))
        self.assertEqual([step["tokens"]["output"] for step in shown["steps"]], [905, 905])


class Prices(Billed):
    def chat(self, model, sent=100_000, **answer):
        usage = {"prompt_tokens": sent, "completion_tokens": 1000}
        return "/v1/chat/completions", {"model": model}, {"usage": usage} | answer

    def test_the_agents_defaults_have_prices_in_each_clouds_spelling(self):
        names = {
            "gpt-6.3-astra": 0.84,
            "openai/gpt-6.3-astra": 0.84,
            "openai.gpt-6.3-astra": 0.924,
            "gemini-3.1-pro-preview": 0.212,
            "claude-haiku-4-5@20251001": 0.105,
            "anthropic/claude-haiku-4.5": 0.105,
            "us.anthropic.claude-haiku-4-5-20251001-v1%3A0": 0.1155,
            "us-gov.anthropic.claude-haiku-4-5-20251001-v1:0": None,
            "gpt-6.3-astra-mini": None,
        }
        self.assertCosts(self.shown("openai", *map(self.chat, names)), *names.values())

    def test_a_missing_price_is_named_and_the_rest_is_added_up(self):
        calls = self.chat("gpt-5"), self.chat("new\x1bmodel"), self.chat("gpt-5", service_tier="scale")
        shown = self.shown("openai", *calls, self.chat("gpt-5", service_tier="flex"))
        listed = self.tapegate("ls", "--json").json["runs"][0]
        for run in (shown, listed, self.server.api("GET", "/api/runs").json["runs"][0]):
            self.assertEqual(
                (run["cost"], run["priced_cost"], run["unpriced"]),
                (None, {"amount": 0.2025, "currency": "USD"}, ["gpt-5 (scale)", "new\x1bmodel"]),
            )
        text = self.tapegate("show", self.run_name).stdout
        self.assertRegex(text, r"over \$0.2025\nNo price for gpt-5 \(scale\), new\S+model\. To add prices, name")
        self.assertNotIn("\x1b", text)
        self.assertIn("over $0.2025", self.tapegate("ls").stdout)
        whole = self.priced(
            "models: {'new*': {input: 1, output: 0}, gpt-5: {input: 1, output: 0, tiers: {scale: 3, flex: 0}}}"
        )
        self.assertEqual((whole["cost"]["amount"], "unpriced" in whole), (0.5, False))

    def test_a_price_may_change_on_a_date(self):
        self.shown("openai", self.chat("m"))
        for day, amount in (("2001-01-01", 0.2), ("2999-01-01", 0.1)):
            table = f"models: {{m: {{input: 1, output: 0, later: {{from: {day}, input: 2, output: 0}}}}}}"
            self.assertCosts(self.priced(table), amount)

    def test_litellms_file(self):
        rates = {"input_cost_per_token": 1e-06, "output_cost_per_token": 1e-05, "litellm_provider": "xai"}
        longer = {"input_cost_per_token_above_128k_tokens": 2e-06, "input_cost_per_token_priority": 3e-06}
        table = {
            "sample_spec": {"input_cost_per_token": "the price of a token"},
            "xai/grok": rates | longer,
            "groq/other": rates,
            "painter": {"output_cost_per_image": 0.04},
        }
        calls = self.chat("grok"), self.chat("grok", 200_000), self.chat("grok", service_tier="priority")
        self.shown("openai", *calls, self.chat("other"), self.chat("painter"), self.chat("gpt-5"))
        for text in (table, "\ufeff\n" + json.dumps(table, indent="\t").replace("\n", "\r\n")):
            self.assertCosts(self.priced(text), 0.11, 0.41, 0.31, None, None, 0.135)

    def test_a_bad_file_names_its_fault(self):
        for text, cause in (
            ({"m": {"input_cost_per_token": "1e-06"}}, "m: input_cost_per_token must be a number"),
            ('{"m": {"input_cost_per_token": 1,\n', "line 2"),
            ("models: {m: {input: 1, output: 1, long: {over: 5, input: 1, output: 1}}}", ":1: .*200000"),
            ("models: {m: {input: 1, output: 1, long: {input: 1, output: 1}}}", "needs `over`"),
            ("models: {m: {input: 1, output: 1, later: {from: 1/2/2027, input: 1, output: 1}}}", "a date"),
        ):
            self.assertRegex(self.tapegate("ls", "--prices", self.write("prices", text), status=2).stderr, cause)


class Routes(Billed):
    def parts(self, step):
        return [(part["type"], part.get("text") or part.get("input")) for part in step["answer"]["parts"]]

    def chunks(self, *deltas):
        stream = Stream([*(sse({"choices": [{"index": 0, "delta": delta}]}) for delta in deltas), sse("[DONE]")])
        return "/v1/chat/completions", {"model": "m", "messages": HELLO}, stream

    def test_other_hosts_tool_calls_and_reasoning_are_read(self):
        def call(name, arguments):
            return {"tool_calls": [{"index": 0, "id": name, "function": {"name": name, "arguments": arguments}}]}

        def thinking(text):
            return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}

        whole = {"content": [{"type": "thinking", "thinking": "Let me see"}, {"type": "text", "text": "Yes."}]}
        steps = self.shown(
            "openai",
            self.chunks(call("a", '{"n":'), call("", "1}"), call("b", '{"n":2}')),
            self.chunks({"content": ""}, thinking("Let me"), thinking(" see"), {"content": "Yes"}, {"content": "."}),
            ("/models/chat/completions", {"model": "m", "messages": HELLO}, {"choices": [{"message": whole}]}),
        )["steps"]
        thought = [("thinking", "Let me see"), ("text", "Yes.")]
        self.assertEqual(
            [*map(self.parts, steps)], [[("tool_call", {"n": 1}), ("tool_call", {"n": 2})], thought, thought]
        )

    def test_calls_that_are_no_conversation_are_shown_and_replayed(self):
        calls = [
            ("/v1/embeddings", {"model": "m", "input": ["a"]}, {"data": [{"embedding": [0.5, 0.25]}]}),
            ("/v1/embeddings", {"model": "m", "input": ["a", "b"]}, {"data": [{"embedding": [0.5]}]}),
            ("/v1/completions", {"model": "m", "prompt": "Once"}, {"choices": [{"text": " upon"}]}),
            ("/v1/moderations", {"input": "Fine"}, {"results": [{"flagged": False}]}),
            ("/v1/alpha/search", {"model": "m", "input": "Tapes"}, {"output": "A page"}),
        ]
        self.shown("openai", *calls)
        text = self.tapegate("show", self.run_name).stdout
        self.assertRegex(text, r"(?s)user +a\n.*an embedding of 2 numbers.*Once.* upon.*flagged: false")
        self.assertNotIn('{"', text)
        replay = self.server.replay(self.run_name, "openai")
        for path, body, answer in calls:
            self.assertEqual(replay.call(body, path).expect(200).json, answer)
        self.assertEqual(self.server.api("GET", f"/api/replays/{replay.id}").json["status"], "complete")

    def test_geminis_interactions(self):
        usage = {"total_input_tokens": 1000, "total_output_tokens": 60, "total_thought_tokens": 40}
        events = [
            {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
            *({"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": t}} for t in ("Look", "ing")),
            {"event_type": "step.start", "index": 1, "step": {"type": "function_call", "name": "f", "arguments": {}}},
            {"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": '{"n":1}'}},
            {"event_type": "interaction.completed", "interaction": {"id": "i", "status": "completed", "usage": usage}},
        ]
        body = {"model": "gemini-2.5-flash", "input": "Hello"}
        shown = self.shown("gemini", ("/v1/interactions", body, Stream(map(sse, events))))
        self.assertEqual(self.parts(shown["steps"][0]), [("text", "Looking"), ("tool_call", {"n": 1})])
        self.assertCosts(shown, 0.00055)

    def test_a_server_refuses_stored_things_and_names_a_rule_that_allows_them(self):
        self.provider.answer = Reply({})
        site = self.folder("site/providers").parent
        server = self.serve("--site-rules", site, data=self.dir / "other")
        long_id = "conv_0123456789abcdef0123456789abcdef"
        for provider, path in (("gemini", "/v1beta/cachedContents"), ("openai", f"/v1/conversations/{long_id}/items")):
            grant = server.grant(provider)
            message = self.assertProviderError(grant.call({}, path + "?x=private"), 403, provider)
            self.assertIn(f"POST {path.replace(long_id, '*')}: it reaches what is stored", message)
            self.write("site/providers/more.lua", re.search("return .*", message)[0])
            server.api("POST", "/api/reload").expect(200)
            grant.call({}, path).expect(200)
        self.assertNotRegex(server.log, f"{long_id}|private")
        key = {"x-goog-api-key": server.grant("gemini").token}
        fetch("GET", f"{server.url}/model/gemini/v1beta/models/veo", headers=key).expect(200)
        listing = fetch("GET", f"{server.url}/model/gemini/v1beta/models/veo/operations", headers=key)
        self.assertIn("it reaches what is stored", self.assertProviderError(listing, 403, "gemini"))

    def test_record_lets_stored_things_through_and_keys_not(self):
        self.provider.answer = Reply({"id": "conv_1", "object": "conversation"})
        program = """if 1:
            import http.client, os, urllib.parse
            url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
            for path in "/conversations", "/files", "/organization/admin_api_keys":
                link = http.client.HTTPConnection(url.netloc)
                link.request("POST", url.path + path, "{}", {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
                print(link.getresponse().status)"""
        done = self.tapegate("record", "--provider", "openai", "--", sys.executable, "-c", program)
        self.assertEqual(done.stdout.split(), ["200", "200", "403"])
        self.assertEqual([request["path"] for request in self.tape().requests], ["/v1/conversations"])
