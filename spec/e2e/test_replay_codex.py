from support import CODEX, Case
from support.reruns import Reruns


class Codex(Reruns, Case):
    agent = CODEX
