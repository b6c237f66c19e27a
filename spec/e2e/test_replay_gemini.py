from support import GEMINI, Case, Tool
from support.reruns import Reruns


class Gemini(Reruns, Case):
    agent = GEMINI
    mcp_steps = (Tool("mcp_greeter_hello", {}),)

    def add_mcp_server(self, server):
        self.write("home/.gemini/settings.json", {"mcpServers": {"greeter": server}})
