"""Each way to install it works for a user who is not root, with this checkout out of sight."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import unittest

from support import CLAUDE, ROOT, Case, Model, Say, Shell, missing, needs_program, npm_package
from support.npm import assert_one_ctrl_c_arrives_once, install_with_npm
from support.source import copy_source

NEW_MOUNTS, PRIVATE_TREE, BIND, DETACH, NOBODY = 0x20000, 0x44000, 0x1000, 0x2, 65534
libc = ctypes.CDLL(None)
DIST = ROOT / "build/dist"  # scripts/test fills it before it runs this file


class Packages(Case):
    def mount(self, source, target, kind, flags):
        if libc.unshare(NEW_MOUNTS) or libc.mount(None, b"/", None, PRIVATE_TREE, None):
            missing("a mount namespace")
        self.assertEqual(libc.mount(source, bytes(target), kind, flags, None), 0)
        self.addCleanup(libc.umount2, bytes(target), DETACH)

    def become_a_user(self):
        CLAUDE.env()
        self.mount(bytes(npm_package(CLAUDE.package)), self.folder("node_modules"), None, BIND)
        self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            mine = [path for path in self.dir.iterdir() if path.name != "node_modules"]
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", *mine], check=True)
            os.chown(self.dir, NOBODY, NOBODY)
        self.mount(b"tmpfs", ROOT, b"tmpfs", 0)
        self.assertEqual(list(ROOT.iterdir()), [])

    def assertWorks(self, *program):
        env = {"PATH": f"{self.dir}/node_modules/.bin:{self.env['PATH']}"}
        self.assertIn("live from request 2", self.spawn(*program, "demo", **self.user).wait(timeout=500).stdout)
        self.provider.answer = Model([Shell("echo made | tee made.txt"), Say("Done.")])
        self.spawn(*program, "record", "--", *CLAUDE.command("Make a file"), env=env, **self.user).wait()
        calls = len(self.provider.requests)
        plan = self.spawn(*program, "replay", "last", "--json", env=env, **self.user).wait().json
        self.assertEqual((plan["status"], len(plan["served"]), len(self.provider.requests)), ("complete", calls, calls))
        self.assertNotEqual((self.work / "made.txt").stat().st_uid, 0)
        self.spawn(*program, "rules", "new", "ticket", "--site-rules", site := self.work / "site", **self.user).wait()
        self.assertIn("2 successes", self.spawn(needs_program("busted"), cwd=site, **self.user).wait().stdout)

    def test_the_deb(self):
        (deb,) = DIST.glob("*.deb")
        depends = self.spawn("dpkg-deb", "-f", deb, "Depends").wait().stdout
        wanted = {"libcurl4", "bubblewrap", "git"} | (set() if (ROOT / "build/h2o").exists() else {"libh2o-evloop0.13"})
        # Debian 13 adds t64 to the names of some libraries.
        self.assertLessEqual(wanted, {name.removesuffix("t64") for name in depends.replace(",", " ").split()})
        self.spawn("dpkg-deb", "-x", deb, root := self.dir / "root").wait()
        for file in (
            "man/man1/tapegate.1.gz",
            "bash-completion/completions/tapegate",
            "zsh/vendor-completions/_tapegate",
        ):
            self.assertGreater((root / "usr/share" / file).stat().st_size, 100)
        self.assertIn("\ndata: /var/lib/tapegate\n", (root / "etc/tapegate/tapegate.yaml").read_text())
        self.become_a_user()
        self.assertWorks(root / "usr/bin/tapegate")

    def test_the_binary_is_hardened(self):
        self.spawn("dpkg-deb", "-x", *DIST.glob("*.deb"), root := self.dir / "root").wait()
        headers = self.spawn(needs_program("readelf"), "-dlW", "--dyn-syms", root / "usr/bin/tapegate").wait().stdout
        for mark in ("Flags: NOW PIE", "GNU_RELRO", r"GNU_STACK.* RW +0x", "__stack_chk_fail", r"__\w+printf_chk"):
            self.assertRegex(headers, mark)

    @unittest.skipUnless(platform.machine() == "x86_64", "the npm package is only for x86-64")
    def test_the_npm_package(self):
        """Of a tree laid out as the portable one is. scripts/check-release tries the real one."""
        self.spawn("cmake", "--install", ROOT / "build", "--strip", "--prefix", tree := self.dir / "tree").wait()
        program, carried = tree / "bin/tapegate", self.folder("tree/lib/tapegate") / "libcarried.so"
        shutil.copy(re.search(r"libyaml-0.so.2 => (\S+)", self.spawn("ldd", program).wait().stdout)[1], carried)
        self.spawn("patchelf", "--replace-needed", "libyaml-0.so.2", carried.name, program).wait()
        self.spawn("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/tapegate", program).wait()
        self.spawn(ROOT / "packaging/pack", tree, "1.2.3", self.dir).wait()
        shutil.rmtree(tree)
        launcher = install_with_npm(self, self.dir / "tapegate-1.2.3.tgz", self.dir / "npm prefix")
        assert_one_ctrl_c_arrives_once(self, launcher)
        shutil.rmtree(self.data)
        self.become_a_user()
        shown = self.spawn(launcher, "demo", **self.user).wait().stdout
        self.assertIn("live from request 2", shown)
        self.assertNotIn("--no-isolation", shown)

    def test_a_clone(self):
        copy_source(self, ROOT, self.dir / "clone")
        self.become_a_user()
        self.env["CMAKE_BUILD_TYPE"] = "Debug"  # a third of the time; the packages hold the optimised build
        self.assertWorks(self.dir / "clone/scripts/run")

    def test_cmake_installs_a_unit_that_systemd_accepts(self):
        self.spawn("cmake", "--install", ROOT / "build", "--prefix", prefix := self.dir / "prefix").wait()
        unit, env = prefix / "lib/systemd/system/tapegate.service", {"MANPATH": prefix / "share/man"}
        self.assertEqual(self.spawn(needs_program("systemd-analyze"), "verify", unit, env=env).wait().stderr, "")
        self.spawn("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).wait()
        self.spawn(prefix / "bin/tapegate", "check").wait()
