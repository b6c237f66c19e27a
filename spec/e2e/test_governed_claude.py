from support import CLAUDE
from support.governed import Governed
from support.hooked import Hooked


class Claude(Hooked, Governed):
    agent = CLAUDE
