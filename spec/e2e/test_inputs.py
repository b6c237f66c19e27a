"""What a run began with besides its tree: its standard input, and the session that it resumed."""

import base64
import json
import os
import shlex
import socket
import subprocess
import tarfile
import time

from support import BIN, CLAUDE, CODEX, GEMINI, KEYS, Case, Model, Say, Shell

# It asks about each line that it reads, up to a number, and prints the answer.
ASKER = """
import json, os, select, sys, urllib.request
for _ in range(int(sys.argv[1])):
    line = b""
    while not line.endswith(b"\\n") and (byte := os.read(0, 1)):
        line += byte
    if not line:
        break
    more = bool(sys.argv[2:] and select.select([0], [], [], 0.1)[0] and os.read(0, 1))
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": f"{line!r} {more}"}]}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    print(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).status, flush=True)
"""
RECORD = [str(BIN), "record", "--provider", "anthropic", "--"]


class Inputs(Case):
    def shell(self, line, *command, **options):
        """Runs a line of shell in which {} is the command."""
        return self.spawn("bash", "-c", line.format(shlex.join(map(str, command))), **options).wait()

    def kept(self, run="*"):
        (file,) = self.data.glob(f"tapes/{run}/inputs.json")
        return json.loads(file.read_text())

    def assertReplays(self, *flags, run="last", **options):
        plan = self.tapegate("replay", run, "--json", *flags, status=None, **options).json
        self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))


class StandardInput(Inputs):
    def asker(self, *arguments):
        return [*RECORD, "python3", "-c", ASKER, *map(str, arguments)]

    def test_text_piped_to_claude_is_given_to_a_replay_and_a_fork(self):
        self.provider.answer = Model([Shell("echo one"), Say("Read.")])
        command = [BIN, "record", "--", *CLAUDE.command("Explain this log")]
        self.shell("echo the disk is full | {}", *command, env=CLAUDE.env())
        run = self.tape().run
        self.assertReplays(env=CLAUDE.env())
        fork = self.tapegate("replay", run, "--at-seq", 1, "--json", env=CLAUDE.env()).json["live_run"]
        self.assertIn(b"the disk is full", self.provider.requests[-1].body)
        self.assertReplays(run=fork, env=CLAUDE.env())

    def test_a_file_is_kept_from_where_it_stood_with_its_bytes_exact(self):
        self.shell("{{ read -r first; {}; }}", *self.asker(5), stdin=b"skipped\n\xff\x00\r\nlast")
        self.assertEqual((len(self.tape()), self.kept()["stdin"]["kind"]), (2, "file"))
        self.assertReplays(stdin="not this\n")
        self.tapegate("replay", "last", "--own-input", stdin="not this\n", status=3)

    def test_what_the_command_does_not_read_stays_in_the_pipe(self):
        done = self.shell("printf 'one\\ntwo\\nthree\\n' | {{ {}; cat; }}", *self.asker(1))
        self.assertEqual((done.stdout, self.kept()["stdin"]["text"]), ("200\ntwo\nthree\n", "one\n"))
        self.assertReplays()

    def test_a_pipe_that_never_ends_holds_nothing_up(self):
        for source, lines in (("yes |", 2), ("yes |", 0), ("mkfifo idle; <>idle", 0)):
            self.shell(source + " {}", *self.asker(lines))
            self.assertEqual(self.kept()["stdin"]["text"], "y\n" * lines)
            self.assertReplays(run=self.tape().run)
            self.tapegate("rm", self.tape().run)

    def test_a_long_pipe_arrives_whole_and_past_the_limit_is_not_kept(self):
        done = self.shell("seq 200000 | {}; seq 200000 | cksum", *RECORD, "cksum").stdout.splitlines()
        self.assertEqual([done[0], self.tapegate("replay", self.tape().run).stdout.splitlines()[0]], [done[1]] * 2)
        self.tapegate("rm", self.tape().run)
        done = self.shell("head -c 34000000 /dev/zero | {}", *RECORD, "wc", "-c")
        self.assertEqual(done.stdout, "34000000\n")
        for told in (done.stderr, self.tapegate("replay", self.tape().run).stderr):
            self.assertIn("standard input was not kept for replays: it is over 32 MiB", told)

    def test_turns_sent_one_at_a_time_on_a_socket_are_given_back_so(self):
        ours, theirs = socket.socketpair()
        options = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": self.work}
        with theirs, subprocess.Popen(self.asker(5, "peek"), env=self.environment(), **options) as child, ours:
            for turn in (b"one\n", b"two\n", b"three\n"):
                ours.sendall(turn)
                self.assertEqual(child.stdout.readline(), b"200\n")
        self.assertEqual(self.kept()["stdin"]["pauses"], [{"at": 4, "calls": 1}, {"at": 8, "calls": 2}])
        self.assertReplays()

    def test_nothing_is_kept_of_a_device(self):
        self.spawn(*self.asker(1)).wait()
        self.assertEqual((list(self.data.rglob("inputs.json")), "inputs" in self.tape().index), ([], False))

    def test_it_is_redacted_sealed_scrubbed_checked_carried_and_removed(self):
        late, key = "made-up-and-learnt-later", KEYS["anthropic"]
        escaped = json.dumps({"text": key}).replace(key, f"\\u{ord(key[0]):04x}{key[1:]}")
        self.spawn(*self.asker(1), stdin=f"one {key}\n{escaped}\n{late}\n").wait()
        self.assertNotStored(key[1:])
        self.assertEqual(json.loads(self.kept()["stdin"]["text"].splitlines()[1]), {"text": "[hangar: secret removed]"})
        tape, archive = self.tape(), self.dir / "run.tar"
        self.assertVerifies(tape)

        self.tapegate("export", "last", "-o", archive)
        with tarfile.open(archive) as files:
            self.assertFalse([name for name in files.getnames() if "inputs" in name])
        self.tapegate("export", "last", "--with-tree", "-o", archive)
        self.tapegate("import", archive, "--data", self.dir / "other")
        self.assertReplays("--yes", "--data", self.dir / "other")

        secrets = ["--secrets", self.write("secrets/LEAKED", late).parent]
        self.assertIn(
            "inputs.json", self.tapegate("export", "last", "--with-tree", "-o", archive, *secrets, status=1).stderr
        )
        copy = self.tapegate("scrub", "last", *secrets).stdout.strip()
        self.assertVerifies(self.tape(copy))
        self.assertReplays(run=copy)

        file = tape.folder.parent / "inputs.json"
        file.write_text(file.read_text().replace("one", "two"))
        self.assertIn("inputs.json: it is not the one", self.tapegate("verify", tape.run, status=1).stdout)
        self.tapegate("replay", tape.run, status=1)
        self.tapegate("rm", tape.run)
        self.assertNotStored(late)

    def test_a_secret_in_utf_16_is_removed_and_the_rest_stays_text(self):
        for encoding in ("utf-16-le", "utf-16-be"):
            self.spawn(*RECORD, "true", stdin=f"\ufeffa {KEYS['anthropic']} \u00e9\r\n".encode(encoding)).wait()
            kept = base64.b64decode(self.kept()["stdin"]["base64"]).decode(encoding)
            self.assertEqual(kept, "\ufeffa [hangar: secret removed] \u00e9\r\n")
            self.tapegate("rm", self.tape().run)


class AllThatIsKept(Inputs):
    """A run with a piped input, a resumed session, an ignored file and a placeholder's value, and a replay of it."""

    KEPT = ("piped-words", "session-words", "ignored-words", "/tmp/value-words")

    def setUp(self):
        super().setUp()
        session = {"resumed_by": ["--again"], "folder": ".small", "file": "{id}.log"}
        entry = {"provider": "anthropic", "commands": ["sh"], "replay": {"session": session}}
        registry = "--registry", self.write("small.yaml", {"harnesses": {"small": entry}})
        self.write("home/.small/a.log", f'session-words "{self.work}"\n')
        self.write("work/.gitignore", "built\n")
        self.write("work/built", "ignored-words\n")
        command = ["sh", "-c", 'echo "/tmp/$WORD-words" | python3 -c "$1" 1', "--again", ASKER]
        self.tapegate("record", *registry, "--", *command, stdin="piped-words\n", env={"WORD": "value"})
        self.run_name = self.tape().run
        self.plan = self.tapegate("replay", "last", "--json", *registry, env={"WORD": "other"}).json
        self.assertEqual(self.plan["forgiven"][0]["want"], "/tmp/value-words")
        self.assertEqual(self.stored(), set(self.KEPT))

    def stored(self):
        files = [file.read_bytes() for file in self.data.rglob("*") if file.is_file()]
        return {words for words in self.KEPT if any(words.encode() in content for content in files)}

    def test_export_and_scrub_find_a_later_secret_in_the_session_and_the_seal_covers_it(self):
        secrets = "--secrets", self.write("secrets/LEAKED", "session-words").parent
        refused = self.tapegate("export", "last", "--with-tree", "-o", self.dir / "run.tar", *secrets, status=1)
        self.assertIn("resumed session", refused.stderr)
        copy = self.tapegate("scrub", "last", *secrets).stdout.strip()
        self.assertEqual(self.kept(copy)["session"][0]["text"], f'[hangar: secret removed] "{self.work}"\n')
        self.assertVerifies(self.tape(copy))
        file = self.tape(copy).folder.parent / "inputs.json"
        file.write_text(file.read_text().replace("a.log", "b.log"))
        self.assertIn("inputs.json: it is not the one", self.tapegate("verify", copy, status=1).stdout)

    def test_rm_leaves_none_of_it_and_spares_the_replays_of_other_runs(self):
        self.tapegate("record", "--no-tree", *RECORD[2:], "python3", "-c", ASKER, 1, stdin="other\n")
        other = self.tapegate("replay", "last", "--in-place", "--json").json["id"]
        self.tapegate("rm", self.run_name)
        self.assertEqual(self.stored(), set())
        self.assertEqual([file.stem for file in self.data.glob("replays/*")], [other])

    def test_retention_leaves_none_of_it_although_the_replay_is_newer(self):
        plan, tomorrow = self.data / f"replays/{self.plan['id']}.json", time.time() + 86400
        os.utime(plan, (tomorrow, tomorrow))
        server = self.serve(env={"HANGAR_MODEL_TAPE_DAYS": "0.0000001"})
        server.wait_until_removed(self.run_name)
        self.assertEqual(self.stored(), set())


class Sessions(Inputs):
    def run_agent(self, agent, *words, env=None, **options):
        self.tapegate("record", "--", *words, env=agent.env() | (env or {}), **options)
        return self.tapegate("ls", "--json").json["runs"][0]["run"]

    def begin(self, agent, prompt="Remember the plums", **options):
        self.provider.answer = Model([Shell("echo one"), Say("Noted."), Shell("echo two"), Say("Plums.")])
        return self.run_agent(agent, *agent.command(prompt), **options)

    def assertResumes(self, agent, *words, env=None):
        run = self.run_agent(agent, *words, env=env)
        self.assertIn("Remember the plums", json.dumps(self.tape(run).requests[-1]))
        self.assertNotIn("Forget", json.dumps(self.kept(run)))
        self.assertReplays(run=run, env=agent.env() | (env or {}))
        return run

    def test_claude_continues(self):
        self.begin(CLAUDE, f"Remember the plums and {KEYS['openai']}")
        self.begin(CLAUDE, "Forget", cwd=self.folder("elsewhere"))
        run = self.assertResumes(CLAUDE, *CLAUDE.command("What fruit?"), "--continue")
        self.assertNotStored(KEYS["openai"])
        self.assertReplays("--no-isolation", run=run, env=CLAUDE.env())
        fork = self.tapegate("replay", run, "--at-seq", 1, "--json", env=CLAUDE.env()).json["live_run"]
        self.assertIn(b"Remember the plums", self.provider.requests[-1].body)
        self.assertReplays(run=fork, env=CLAUDE.env())

    def test_claude_resumes_an_older_session_in_a_moved_folder_as_a_new_one(self):
        env = {"CLAUDE_CONFIG_DIR": self.folder("moved")}
        self.begin(CLAUDE, env=env)
        (session,) = self.dir.glob("moved/projects/*/*.jsonl")
        self.begin(CLAUDE, "Forget", env=env)
        self.assertResumes(CLAUDE, *CLAUDE.command("What fruit?"), "--resume", session.stem, "--fork-session", env=env)

    def test_codex_resumes(self):
        self.begin(CODEX)
        self.begin(CODEX, "Forget", cwd=self.folder("elsewhere"))
        self.assertResumes(CODEX, *CODEX.words, "resume", "--last", "What fruit?")

    def test_gemini_resumes(self):
        self.begin(GEMINI)
        self.assertResumes(GEMINI, *GEMINI.command("What fruit?"), "--resume", "latest")

    def registry(self, file):
        entry = {
            "provider": "anthropic",
            "commands": ["sh"],
            "replay": {"session": {"resumed_by": ["--again"], "numbered": True, "folder": ".small", "file": file}},
        }
        return "--registry", self.write("small.yaml", {"harnesses": {"small": entry}})

    def test_the_session_that_grew_is_kept_and_is_written_only_where_sessions_are(self):
        for name in ("a", "b", "c"):
            self.write(f"home/.small/{name}.log", f'{name} "{self.work}"\n')
        script = 'file=$(ls ~/.small/*.log | sed -n "$1p"); cut -c1 "$file"; echo more >> "$file"'
        self.tapegate("record", *self.registry("{id}.log"), "--", "sh", "-c", script, "--again", 2)
        self.assertEqual(self.kept()["session"], [{"name": "b.log", "text": f'b "{self.work}"\n'}])
        self.assertRegex(self.tapegate("replay", self.tape().run, *self.registry("{id}.log")).stdout, r"^b\nReplayed")
        done = self.tapegate("replay", self.tape().run, *self.registry("{id}.txt"), status=1)
        self.assertIn("not one of this agent's sessions: b.log", done.stderr)
