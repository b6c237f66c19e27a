"""How long the console takes to show a run's first steps, from asking for its page: 2,000 steps against 20."""

import unittest

from support import Case, wait_until
from support.beside_nginx import report
from support.browser import Browser
from support.chat import Chat

TIMES = 5
WATCH = """new MutationObserver((_, watcher) => {
  if (!document.querySelector(".step")) return;
  watcher.disconnect();
  requestAnimationFrame(() => setTimeout(() => { window.shownAt = performance.now(); }));
}).observe(document, { childList: true, subtree: true })"""


class FirstScreen(Case):
    def test_long_against_short(self):
        server, page = self.serve(), Browser(self)
        runs = [
            Chat(server.grant()).work(steps, lambda n: f"line {n}\n" * 40).grant.finish().run for steps in (20, 2000)
        ]
        page.devtools("Page.addScriptToEvaluateOnNewDocument", source=WATCH)
        times = {run: [] for run in runs}
        for run in runs * TIMES:
            page.open("about:blank")
            server.restart()  # so that it holds nothing of the tape
            page.open(f"{server.admin_url}/#/runs/{run}?token={server.token}")
            times[run].append(wait_until(lambda: page.run("return window.shownAt")))
        print(f"\n{'':40}{'20 steps':>10}{'2,000':>10}")
        report("first screen, ms", *times.values())


if __name__ == "__main__":
    unittest.main(warnings="ignore")
