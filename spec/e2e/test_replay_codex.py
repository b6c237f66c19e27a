import json

from support import CODEX, Case
from support.reruns import Reruns


class Codex(Reruns, Case):
    agent = CODEX

    def add_mcp_server(self, server):
        settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in server.items())
        self.write("home/.codex/config.toml", "[mcp_servers.greeter]\n" + settings)
