import json

from support import CODEX, Case, Tool
from support.reruns import Reruns


class Codex(Reruns, Case):
    agent = CODEX
    mcp_steps = (Tool("exec", "text(await tools.mcp__greeter__hello({}));"),)

    def add_mcp_server(self, server):
        server = server | {"default_tools_approval_mode": "approve"}
        settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in server.items())
        self.write("home/.codex/config.toml", "[mcp_servers.greeter]\n" + settings)
