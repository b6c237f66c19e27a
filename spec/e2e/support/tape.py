"""A tape reader that shares no code with the gateway's."""

import hashlib
import json
from pathlib import Path

REMOVED = "[hangar: secret removed]"


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


class Tape:
    """Opening one checks every hash and the chain. Step N is `entries[N - 1]`, `requests[N - 1]`, `answers[N - 1]`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.index = json.loads((self.folder / "index.json").read_bytes())
        self.run = self.index["run"]
        self.entries, self.requests = [], []
        head = hashlib.sha256(f"hangar.tape/v1\n{self.run}".encode()).hexdigest()
        for seq, file in enumerate(sorted(self.folder.glob("[0-9]*.json")), 1):
            entry = json.loads(file.read_bytes())
            request = self._request(entry["req_delta"])
            found = [entry[name] for name in ("seq", "prev_hash", "req_hash", "resp_hash")]
            assert found == [seq, head, digest(request), digest(entry["resp"])], f"{file} breaks the chain"
            self.entries.append(entry)
            self.requests.append(request)
            head = digest(entry)
        assert (self.index["entries"], self.index["head"]) == (len(self.entries), head), f"{folder}: wrong index"
        self.answers = [entry["resp"] for entry in self.entries]
        self.gaps = self.index.get("gaps", [])

    def __len__(self):
        return len(self.entries)

    @property
    def raw(self):
        """The bytes of all its files."""
        return b"".join(file.read_bytes() for file in sorted(self.folder.iterdir()) if file.is_file())

    def events(self, step=1):
        """The name and data of each event of a streamed answer."""
        return [(event["event"], event["data"]) for event in self.answers[step - 1]["sse"]]

    def _request(self, delta):
        if "full" in delta:
            return delta["full"]
        base = self.requests[delta["base"] - 1]
        grows = delta.get("field") or ("input" if self.index["provider"] == "openai" else "messages")
        body = {name: value for name, value in base["body"].items() if name not in delta.get("unset", [])}
        body.update(delta.get("set", {}))
        body[grows] = base["body"][grows] + delta["append"]
        return {**base, **delta.get("outer", {}), "body": body}
