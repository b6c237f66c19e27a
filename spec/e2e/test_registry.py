"""What a registry may say, and what its tokens become."""

import json
from pathlib import Path

from support import ROOT, Case

REGISTRY = """\
alternative_gateways:
  ours:
    base_url_env: OURS_URL
    credential_env: OURS_KEY
    supports: [pinning, translation]
harnesses:
  mine:
    env_model_vars: [MINE_MODEL]
    gateway_route:
      gateway: ours
      passthrough_path: /via
      model_alias_pattern: "{model}-pinned"
      container_env:
        QUIET: "1"
      provider_env:
        OPENAI_BASE_URL: ${gateway.base_url}${gateway.passthrough_path}/v1
        OPENAI_API_KEY: ${secret:OURS_KEY}
      config_files:
        ${HOME}/literal: "url ${gateway.base_url}"
      gateway_files:
        ${CONFIG_HOME}/filled: "at ${gateway.base_url} as ${model}"
"""
ENV = {"OURS_URL": "http://127.0.0.1:1/", "OURS_KEY": "made-up-key"}

# For each rule: the text to change, what is refused, its line, a word of the error, and a near form that is accepted.
RULES = [
    (
        "gateway: ours",
        "gateway: theirs",
        10,
        '"theirs" is not among the alternative_gateways (ours,',
        "gateway: tapegate",
    ),
    ("OPENAI_API_KEY:", "MINE_KEY:", 17, "MINE_KEY", "GEMINI_API_KEY:"),
    ("QUIET:", "GEMINI_API_KEY:", 14, "GEMINI_API_KEY", "GEMINI_QUIET:"),
    ('"1"', '"a$b"', 14, "QUIET", '"a%b"'),
    ("${HOME}/literal", "~/literal", 19, "~/literal", "/etc/literal"),
    ('"url ', '"{{ model }} ', 19, "${HOME}/literal", '"{ {model} } '),
    ('"url ', '"{% if %} ', 19, "${HOME}/literal", '"{ % '),
    ("/via", "via", 11, "passthrough_path", '""'),
    ("{model}-pinned", "pinned", 12, "model_alias_pattern", "a/{model}"),
    ("env: OURS_URL", 'env: " "', 3, "base_url_env", "env: OTHER"),
    ("env: OURS_KEY", "env:", 4, "credential_env", "env: OTHER"),
    ("translation", '" "', 5, "supports", "other"),
    ("translation", "pinning", 5, "pinning", "Pinning2"),
    (
        "  ours:",
        '  " b": {base_url_env: A, credential_env: B}\n  ours:',
        2,
        '" b"',
        '  "b": {base_url_env: A, credential_env: B}\n  ours:',
    ),
    ('QUIET: "1"', 'QUIET: "1"\n        QUIET: "2"', 15, "QUIET", 'QUIET: "1"\n        LOUD: "2"'),
    ("container_env", "container_envs", 13, "container_envs", "container_env"),
    ('"at ', '"${secret:OURS_KEY} ', 21, "${CONFIG_HOME}/filled", '"secret '),
]


class Registry(Case):
    def registry(self, old="", new=""):
        self.assertIn(old, REGISTRY)
        return self.write("registry.yaml", REGISTRY.replace(old, new, 1))

    def provision(self, *change, status=0, **env):
        flags = ("--registry", self.registry(*change), "--home", self.home, "--model", "m1")
        return self.tapegate("provision", "mine", *flags, env=ENV | env, status=status)

    def test_each_rule_refuses_and_accepts(self):
        for old, bad, line, word, good in RULES:
            with self.subTest(bad):
                refused = self.tapegate("check", "--registry", path := self.registry(old, bad), status=None)
                self.assertNotEqual(refused.status, 0)
                self.assertIn(f"{path}:{line}:", refused.stderr + refused.stdout)
                self.assertIn(word, refused.stderr + refused.stdout)
                self.tapegate("check", "--registry", self.registry(old, good))

    def test_tokens_expand_in_order_and_a_secrets_value_is_final(self):
        done = self.provision(
            OURS_URL="http://${secret:HOST}:1/", HOST="127.0.0.1", OURS_KEY="${secret:HOST}", status=None
        )
        self.assertIn("a secret never goes in a file", done.stderr)
        change = ("at ${gateway.base_url} as", "as")
        done = self.provision(*change, OURS_URL="http://${secret:HOST}:1/", HOST="127.0.0.1", OURS_KEY="${secret:HOST}")
        wanted = {"OPENAI_BASE_URL": "http://127.0.0.1:1/via/v1", "OPENAI_API_KEY": "${secret:HOST}"}
        self.assertEqual(done.json["env"], wanted | {"QUIET": "1", "MINE_MODEL": "m1-pinned"})

    def test_only_gateway_files_take_tokens(self):
        files = {
            str(Path(path).relative_to(self.home)): Path(path).read_text() for path in self.provision().json["files"]
        }
        wanted = {"literal": "url ${gateway.base_url}", ".config/filled": "at http://127.0.0.1:1 as m1-pinned"}
        self.assertEqual(files, wanted)

    def test_what_cannot_be_expanded_is_refused_before_anything_is_written(self):
        for change, env, key in (
            (("${CONFIG_HOME}/filled", "${MINE_HOME:-$HOME}/filled"), {}, "${MINE_HOME:-$HOME}/filled"),
            (("${secret:OURS_KEY}", "${gateway.key}"), {}, "OPENAI_API_KEY"),
            ((), {"OURS_KEY": None}, "OURS_KEY"),
            ((), {"OURS_URL": None}, "OURS_URL"),
            ((), {"OURS_KEY": "made-up\nkey"}, "OPENAI_API_KEY"),
        ):
            with self.subTest(key):
                refused = self.provision(*change, status=None, **env)
                self.assertNotEqual(refused.status, 0)
                self.assertIn(key, refused.stderr)
                self.assertNotIn("made-up", refused.stderr)
                self.assertEqual(list(self.home.iterdir()), [])

    def test_a_file_saved_on_windows_reads_the_same(self):
        clean = self.provision().json
        path = self.write("windows.yaml", "\ufeff\r\n" + REGISTRY.replace("\n", "\r\n"))
        done = self.tapegate("provision", "mine", "--registry", path, "--home", self.home, "--model", "m1", env=ENV)
        self.assertEqual(json.dumps(done.json), json.dumps(clean))

    def test_the_shipped_settings_file_is_current(self):
        self.assertEqual((ROOT / "conf/tapegate.yaml").read_text(), self.tapegate("config").stdout)
