"""Conversations that were recorded against the real providers go through unchanged, and leave whole tapes."""

import json

from support import REMOVED, Case, Reply, Stream, needs_shared


def reply_to(call):
    body, headers = call["response"].encode(), {"content-type": call["content_type"]}
    if "event-stream" not in call["content_type"]:
        return Reply(body, call["status"], headers)
    return Stream([body[at : at + 997] for at in range(0, len(body), 997)], call["status"], headers)


class Traffic(Case):
    def test_every_call_passes_byte_for_byte_and_every_tape_verifies(self):
        lines = needs_shared("traffic/conversations.jsonl").read_bytes().splitlines()
        server, plain, extended = self.serve(), [], []
        for conversation in map(json.loads, lines):
            with self.subTest(conversation["source"]):
                tape = self.converse(server.grant(conversation["provider"]), conversation["calls"])
                paths = [request["path"] for request in tape.requests]
                (plain if all(p.endswith(("/messages", "/responses")) for p in paths) else extended).append(tape)
        self.assertVerifies(*plain, plain=True)
        self.assertVerifies(*extended)

    def converse(self, grant, calls):
        for call in calls:
            self.provider.answer = reply_to(call)
            answer = grant.call(call["body"], call["path"], call["headers"])
            request = self.provider.requests.pop()
            self.assertEqual((request.target, request.body), (call["path"], call["body"].encode()))
            self.assertEqual((answer.status, answer.headers["content-type"]), (call["status"], call["content_type"]))
            self.assertEqual(answer.body, call["response"].encode())
        tape = grant.finish()
        self.assertEqual((len(tape), tape.gaps), (len(calls), []))
        self.assertFalse(REMOVED.encode() in tape.raw, "something that is no secret was removed")
        for call, entry in zip(calls, tape.entries):
            self.assertNotIn("truncated", entry["resp"])
            if '"usage":{' in call["response"] or '"usageMetadata"' in call["response"]:
                self.assertTrue(entry["usage"])
        return tape
