"""A conversation in Anthropic's format, grown a call at a time by the test itself."""

from .provider import Reply


def text(words):
    return {"type": "text", "text": words}


def call(number, command):
    return {"type": "tool_use", "id": f"toolu_01Call{number:014}", "name": "Bash", "input": {"command": command}}


def result(number, output, failed=False):
    return {"type": "tool_result", "tool_use_id": call(number, "")["id"], "content": output, "is_error": failed}


class Chat:
    def __init__(self, grant, model="claude-sonnet-4-5", system="You fix bugs."):
        self.grant, self.body = grant, {"model": model, "system": system, "messages": []}

    def say(self, said, answer=(), status=200, **usage):
        """`said` is the user's text or parts, and `answer` the parts that the provider will give."""
        usage = {"input_tokens": 1000, "output_tokens": 100} | usage
        message = {"type": "message", "role": "assistant", "content": list(answer), "usage": usage}
        self.grant.server.case.provider.answer = Reply(message)
        self.body["messages"].append({"role": "user", "content": said})
        self.grant.call(self.body).expect(status)
        self.body["messages"].append({"role": "assistant", "content": list(answer)})
        return self

    def work(self, steps, output=lambda number: f"output {number}"):
        self.say("Go", [call(1, "step 1")])
        for number in range(1, steps):
            self.say([result(number, output(number))], [call(number + 1, f"step {number + 1}")])
        return self
