from support import GEMINI
from support.governed import Governed
from support.hooked import Hooked


class Gemini(Hooked, Governed):
    agent = GEMINI
