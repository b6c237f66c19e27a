"""What must hold of tapegate's npm package, for CI's stand-in and for the real one alike."""

from .machine import needs_program
from .terminal import Terminal

# A minimal Debian has Perl. The agent lingers after the first signal, so that a second would be counted too.
_COUNTS_INTERRUPTS = """$| = 1; $SIG{INT} = sub { $count++ }; print "ready\\n";
select undef, undef, undef, 0.05 until $count;
select undef, undef, undef, 0.1 for 1 .. 10;
print "interrupts: $count.\\n"; exit 5"""


def install_with_npm(case, package, prefix):
    """Returns the command that npm puts on the PATH."""
    flags = ["--global", "--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--prefix", prefix]
    case.spawn(needs_program("npm"), "install", *flags, package, env={"HOME": case.folder("npm-home")}).wait()
    return prefix / "bin/tapegate"


def assert_one_ctrl_c_arrives_once(case, *program):
    terminal = Terminal(case, *program, "record", "--provider", "anthropic", "--", "perl", "-e", _COUNTS_INTERRUPTS)
    terminal.expect("ready")
    terminal.press("\x03")
    case.assertEqual(terminal.wait(), 5, terminal.text)
    case.assertIn("interrupts: 1.", terminal.text)
