"""The least that counts as an agent: it asks, runs each command that it is given, and asks again."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

body = {
    "model": "small-model",
    "tools": [{"name": "Bash", "input_schema": {"type": "object"}}],
    "messages": [{"role": "user", "content": " ".join(sys.argv[1:])}],
}
while True:
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    call = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers)
    try:
        content = json.load(urllib.request.urlopen(call))["content"]
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
    results = []
    for block in content:
        if block["type"] == "text":
            print(block["text"])
        elif block["type"] == "tool_use":
            command = block["input"].get("command", "")
            done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
            print(done.stdout.decode(), end="")
            results.append({"type": "tool_result", "tool_use_id": block["id"], "content": done.stdout.decode()})
    if not results:
        break
    body["messages"] += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
