from support import GEMINI, Case
from support.reruns import Reruns


class Gemini(Reruns, Case):
    agent = GEMINI
