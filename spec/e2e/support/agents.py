"""The three real agents, at the versions in scripts/lib/npm-packages.txt."""

from dataclasses import dataclass

from .machine import ISOLATED, PATH, missing, npm_package


@dataclass(frozen=True)
class Agent:
    harness: str
    provider: str
    package: str
    words: tuple  # one unattended run; the prompt follows

    def command(self, prompt):
        """It is found through the PATH of `env()`."""
        return [*self.words, prompt]

    def env(self):
        """Skips the test when the agent is not installed, or could reach a network."""
        if not ISOLATED:
            missing("a network namespace, to keep a real agent off the network")
        return {"PATH": f"{npm_package(self.package)}/.bin:{PATH}"}


CLAUDE = Agent("claude-code", "anthropic", "@anthropic-ai/claude-code", ("claude", "--allowedTools", "Bash", "-p"))
CODEX = Agent("codex", "openai", "@openai/codex", ("codex", "exec", "--skip-git-repo-check", "-s", "workspace-write"))
GEMINI = Agent("gemini-cli", "gemini", "@google/gemini-cli", ("gemini", "--yolo", "-p"))
AGENTS = (CLAUDE, CODEX, GEMINI)
