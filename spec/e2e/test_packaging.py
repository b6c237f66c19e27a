"""The scripts that make the portable packages refuse a bad result. The trees here are tiny stand-ins."""

import os
import shutil

from support import ROOT, Case, needs_program

GRANT = "Permission is hereby granted"
LICENCES = "tree/share/doc/tapegate/libraries"


class Packaging(Case):
    def compile(self, name, code, *flags):
        self.folder(f"tree/{os.path.dirname(name)}")
        command = [needs_program("cc"), "-shared", "-fPIC", "-o", self.dir / "tree" / name, "-xc", "-", *flags]
        self.spawn(*command, stdin=code).wait()

    def checkout(self, *names):
        for name in names:
            shutil.copy(ROOT / name, self.folder(os.path.dirname(name)))

    def test_each_fault_of_a_tree_is_named(self):
        check = [ROOT / "packaging/check", self.dir / "tree", "/the/build"]
        self.compile("lib/tapegate/libone.so", "int one;")
        link = [f"-L{self.dir}/tree/lib/tapegate", "-Wl,--no-as-needed", "-lone"]
        self.compile("bin/tapegate", "int two;", *link, "-Wl,-rpath,$ORIGIN/../lib/tapegate")
        for name in ("h2o", "picohttpparser", "lua-cjson", "lpeg", "libarchive", "one"):
            self.write(f"{LICENCES}/{name}", GRANT)
        self.write(f"{LICENCES}/INDEX", "lib/tapegate/libone.so one 1.0\n")
        self.spawn(*check).wait()

        newer = 'int close_range(); int two(void) { return close_range(); } char conf[] = "/the/build/a.cnf";'
        self.compile("bin/tapegate", newer, *link, "-lz", "-Wl,-rpath,/tmp/lib")
        self.compile("lib/tapegate/libresolv.so.2", "int three;")
        self.write(f"{LICENCES}/lpeg", "Please see the file LICENCE.")
        self.write(f"{LICENCES}/one", "  GNU LESSER GENERAL PUBLIC LICENSE\nYou may redistribute it.")
        (self.dir / "tree/link").symlink_to("bin")
        self.assertEqual(
            self.spawn(*check).wait(1).stderr.splitlines(),
            [
                "The build is not portable:",
                "bin/tapegate needs libz.so.1, which is not carried.",
                "bin/tapegate needs glibc 2.34, and may need only 2.31.",
                "bin/tapegate looks for libraries in '/tmp/lib'.",
                "The licence of lpeg is missing.",
                "The licence of one asks for its source, which is missing.",
                "lib/tapegate/libresolv.so.2 is a part of glibc.",
                "share/doc/tapegate/libraries/INDEX gives no licence for lib/tapegate/libresolv.so.2.",
                "link is a symbolic link, which npm would drop.",
                "bin/tapegate names /the/build.",
            ],
        )

    def test_a_tarball_over_12_mb_is_refused(self):
        self.write("tree/noise", os.urandom(12_000_000))
        refused = self.spawn(ROOT / "packaging/pack", self.dir / "tree", "1.2.3", self.work).wait(1)
        self.assertIn("may take only 12000000", refused.stderr)
        self.assertEqual(list(self.work.iterdir()), [])

    def test_a_source_that_is_not_the_pinned_one_is_refused(self):
        self.checkout("scripts/lib/source", "scripts/lib/sources.txt")
        self.write("build/lua-lpeg_1.0.2.orig.tar.gz", "something else")
        refused = self.spawn(self.dir / "scripts/lib/source", "lpeg").wait(1)
        self.assertEqual(refused.stdout, "")
        self.assertIn("is not the pinned source of lpeg", refused.stderr)

    def test_it_says_why_it_cannot_make_the_portable_packages(self):
        self.checkout("scripts/package", "CMakeLists.txt")
        for program in ("bash", "dirname", "mkdir", "mktemp", "rm", "sed"):
            (self.folder("bin") / program).symlink_to(needs_program(program))
        for processor, reason in (("aarch64", "only for x86-64"), ("x86_64", "micromamba is not on the PATH")):
            self.write("bin/uname", f"#!/bin/sh\necho {processor}\n").chmod(0o755)
            earlier = self.write("build/dist/tapegate-0.0.1.tgz", "")
            refused = self.spawn(self.dir / "scripts/package", "portable", env={"PATH": self.dir / "bin"}).wait(1)
            self.assertIn(reason, refused.stderr)
            self.assertFalse(earlier.exists())
