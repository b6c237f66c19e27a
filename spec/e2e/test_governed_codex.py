from support import CODEX
from support.governed import Governed
from support.hooked import Hooked


class Codex(Hooked, Governed):
    agent = CODEX
