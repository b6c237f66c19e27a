"""An MCP server with one tool, `hello`, which is down while the file that its argument names is missing."""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}, "resources": {}},
        "serverInfo": {"name": "greeter", "version": "1"},
        "instructions": "Greet first.\n\nThen work.",
    },
    "tools/list": {"tools": [{"name": "hello", "description": "Greets", "inputSchema": {"type": "object"}}]},
    "resources/list": {"resources": []},
    "tools/call": {"content": [{"type": "text", "text": "Hello from outside"}]},
}

for line in sys.stdin if Path(sys.argv[1]).exists() else ():
    message = json.loads(line)
    if "id" in message:
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": RESULTS.get(message["method"], {})}
        print(json.dumps(answer), flush=True)
