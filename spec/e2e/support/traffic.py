"""Conversations that were recorded against the real providers, from ../shared."""

import json

from .machine import needs_shared
from .provider import Reply, Stream


def conversations():
    return map(json.loads, needs_shared("traffic/conversations.jsonl").read_bytes().splitlines())


def reply_to(call):
    body, headers = call["response"].encode(), {"content-type": call["content_type"]}
    if "event-stream" not in call["content_type"]:
        return Reply(body, call["status"], headers)
    return Stream([body[at : at + 997] for at in range(0, len(body), 997)], call["status"], headers)
