"""Secrets reach no tape, log or metric, and nothing else is damaged on the way."""

import base64
import json
import urllib.parse

from support import DIALECTS, KEYS, REMOVED, Case, Model, Reply, Say, Tool, fetch

SECRET = 'pa55/w+rd "é" of\\the=made-up&db'
KEY = KEYS["anthropic"]


def prompt_of(tape, step=1):
    content = tape.requests[step - 1]["body"]["messages"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def joined(value, names):
    """The strings under the keys `names`, at any depth and in order."""
    if isinstance(value, dict):
        return "".join(v if k in names and isinstance(v, str) else joined(v, names) for k, v in value.items())
    return "".join(joined(item, names) for item in value) if isinstance(value, list | tuple) else ""


class Redaction(Case):
    def setUp(self):
        super().setUp()
        self.server = self.serve("--secrets", self.write("secrets/DB_PASSWORD", SECRET + "\n").parent)
        self.grant = self.server.grant()

    def test_a_stored_secret_in_each_encoding(self):
        forms = [
            SECRET,
            *(json.dumps(SECRET, ensure_ascii=ascii)[1:-1] for ascii in (True, False)),
            *(quote(SECRET, safe="") for quote in (urllib.parse.quote, urllib.parse.quote_plus)),
            SECRET.encode().hex(),
            SECRET.encode().hex().upper(),
        ]
        for form in forms:
            self.provider.answer = Reply({"echo": f"[{form}]"})
            self.assertEqual(self.grant.ask(f"before {form} after").json, {"echo": f"[{form}]"})
            self.assertEqual(self.provider.requests[-1].json["messages"][0]["content"], f"before {form} after")
        tape = self.grant.finish()
        for step, form in enumerate(forms, 1):
            with self.subTest(form):
                self.assertEqual(prompt_of(tape, step), f"before {REMOVED} after")
                self.assertEqual(tape.answers[step - 1]["body"], {"echo": f"[{REMOVED}]"})
        self.assertNotStored(*forms)

    def test_a_stored_secret_in_base64_at_any_alignment(self):
        encoders = (base64.b64encode, base64.urlsafe_b64encode)
        forms = [encode(b"user:"[:n] + SECRET.encode() + b"@db").decode() for n in range(3) for encode in encoders]
        for form in forms:
            self.grant.ask(form).expect(200)
        tape = self.grant.finish()
        for step, form in enumerate(forms, 1):
            self.assertIn(REMOVED, prompt_of(tape, step))
            self.assertNotStored(form[4:20], form[24:40])

    def test_a_secret_or_an_id_split_over_deltas(self):
        """The scripted model sends 16 characters a delta, so each of these is in two or three."""
        text = f"key {KEY} id toolu_01AbCdEfGhJkLmNpQrStUv end"
        deltas = {
            "messages": {"text", "partial_json"},
            "responses": {"delta"},
            "chat": {"content", "arguments"},
            "gemini": {"text"},
        }
        for name, fields in deltas.items():
            for part in [Say(text)] + ([] if name == "gemini" else [Tool("note", {"note": text})]):
                with self.subTest(dialect=name, part=type(part).__name__):
                    self.provider.answer = Model([part])
                    grant = self.server.grant(DIALECTS[name].provider)
                    grant.ask(stream=True, dialect=DIALECTS[name]).expect(200)
                    stored = joined(grant.finish().events(), fields)
                    stored = json.loads(stored)["note"] if isinstance(part, Tool) else stored
                    self.assertRegex(stored, r"^key \[hangar: secret removed\] id <toolu:\d> end$")
        self.assertNotStored(KEY, KEY[:12], KEY[12:])

    def test_json_inside_a_string_still_parses(self):
        token = "ghp_" + "aB3dE5gH7" * 4
        self.grant.ask(json.dumps({"a": f'"{KEY}"', "b": f'"{token}"', "c": SECRET})).expect(200)
        inner = json.loads(prompt_of(self.grant.finish()))
        self.assertEqual(inner, {"a": f'"{REMOVED}"', "b": f'"{REMOVED}"', "c": REMOVED})

    def test_a_bearer_in_the_query_or_in_a_tools_output(self):
        gemini, grant = DIALECTS["gemini"], self.server.grant("gemini")
        body = gemini.request(f"$ env\nGEMINI_API_KEY={grant.token}\nOTHER={self.grant.token}\n")
        fetch("POST", f"{grant.url}{gemini.path(True)}&key={grant.token}", body).expect(200)
        (request,) = self.provider.requests
        self.assertNotIn(grant.token, request.target + str(request.headers))
        self.assertIn(KEYS["gemini"], request.target + str(request.headers))
        stored = grant.finish().requests[0]["body"]
        self.assertEqual(stored, gemini.request(f"$ env\nGEMINI_API_KEY={REMOVED}\nOTHER={REMOVED}\n"))

        secrets = (grant.token, self.grant.token, self.server.token, KEYS["gemini"])
        shown = self.server.api("GET", "/metrics").expect(200).text + self.server.log
        self.assertEqual([secret for secret in secrets if secret in shown], [])
        self.assertNotStored(*secrets)

    def test_signed_content_is_undamaged_but_for_stored_secrets(self):
        blob = "Eq0B/sk-proj-" + "Ab3dEf6hIj" * 5 + "/msg_01AbCdEfGhJkLmNp/tmp/x9+Q=="

        def bodies(data):
            thinking = {"type": "thinking", "thinking": "Hm.", "signature": data}
            image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
            reasoning = {"type": "reasoning", "summary": [], "encrypted_content": data}
            turn = {"role": "model", "parts": [{"text": "Hm.", "thoughtSignature": data}]}
            messages = [{"role": "assistant", "content": [thinking]}, {"role": "user", "content": [image]}]
            return {
                "anthropic": ({"messages": messages}, {"content": [thinking]}),
                "openai": ({"input": [reasoning]}, {"output": [reasoning]}),
                "gemini": ({"contents": [turn]}, {"candidates": [{"content": turn}]}),
            }

        for sent, kept in ((blob, blob), (f"{blob}{KEY}{blob}", f"{blob}{REMOVED}{blob}")):
            for provider, (request, answer) in bodies(sent).items():
                with self.subTest(provider=provider, secret=sent != kept):
                    self.provider.answer = Reply(answer)
                    grant = self.server.grant(provider)
                    grant.call(request).expect(200)
                    tape = grant.finish()
                    self.assertEqual((tape.requests[0]["body"], tape.answers[0]["body"]), bodies(kept)[provider])
        self.assertNotStored(KEY)
