"""The reader's place in the console, and pages that keep up with their server."""

import signal

from support import ROOT, wait_until
from support.browser import ENTER, ESCAPE, TAB
from support.chat import call, result

from .stage import Console

SMALL_AGENT = ROOT / "spec/e2e/programs/small_agent.py"


class Place(Console):
    def test_new_steps_leave_the_chosen_one_where_it_is_and_reach_every_tab(self):
        page, chat = self.page, self.chat("growing").work(2)
        page.sign_in(self.server, at="runs/growing.1/steps/2")
        page.see("Waiting for the next call")
        before = page.top_of(".step.chosen")
        for number in range(2, 10):
            chat.say([result(number, f"output {number}")], [call(number + 1, "more")])
        page.see("output 9", ".conversation")
        self.assertEqual(page.top_of(".step.chosen"), before)
        page.run("document.querySelector('.conversation').scrollTop = 1e6")
        page.click("step 2", ".rows")
        wait_until(lambda: 0 < page.top_of(".step.chosen") <= before, "the step to come back")
        page.click("index", ".tabs")
        page.see('"final": false')
        chat.grant.finish()
        page.see('"final": true')

    def test_the_list_goes_on_under_the_focus_and_says_how_each_run_ended(self):
        self.chat("focus-a").say("First").grant.finish()
        self.page.sign_in(self.server, at="runs?search=focus-")
        self.page.see("sealed", "tbody .good")
        self.page.press("j")
        self.chat("focus-b").say("Second")
        self.page.see("Second", "tbody")
        self.assertEqual(self.page.text(":focus"), "focus-a.1")

        agent = self.write("agent", f'#!/bin/sh\npython3 {SMALL_AGENT} "Give up"\nexit 1')
        agent.chmod(0o755)
        env, earlier = {"TAPEGATE_DATA": self.server.data}, set(self.server.data.glob("tapes/*"))
        self.tapegate("record", "--provider", "anthropic", "--", agent, env=env, status=1)
        (folder,) = set(self.server.data.glob("tapes/*")) - earlier
        self.page.go(f"runs?search={folder.name}")
        self.page.see("exit status 1", "tbody .bad")
        self.assertEqual((self.page.text(".asked"), self.page.count("tbody .good")), ("Give up", 0))

    def test_tabs_and_back_return_to_the_place(self):
        page, card = self.page, "[data-seq='23']"
        self.chat("places").work(40).grant.finish()
        page.sign_in(self.server)
        for width in (1400, 390):
            page.resize(width, 800)
            page.go("runs/places.1/steps/21")
            page.see("Step 21", ".step.chosen")
            page.run("document.querySelector(arguments[0]).scrollIntoView()", card)
            place = page.top_of(card)
            for leave, come_back in [
                ("runs/places.1/files", lambda: page.go("runs/places.1")),
                ("runs/places.1/steps/2", page.back),
                ("rules", page.back),
            ]:
                page.go(leave)
                wait_until(lambda: page.top_of(card) is None, leave)
                come_back()
                wait_until(lambda: abs((page.top_of(card) or 1e6) - place) <= 1, f"the place after {leave}, at {width}")  # noqa: B023
            page.go("rules")
            page.see("In force")
            page.run("document.querySelector('main').scrollTop = 500")
            page.go("runs/places.1/steps/999")
            page.see("There is no step 999. The run has 40 steps.")
            page.back()
            wait_until(lambda: page.run("return document.querySelector('main').scrollTop") == 500, "the rules' place")

    def test_a_held_key_moves_too_slowly_for_the_browser_to_start_ignoring_links(self):
        self.chat("held-key").work(2).grant.finish()
        self.page.sign_in(self.server, at="runs/held-key.1/steps/1")
        self.page.see("2", ".rows")
        hold = """return (async () => {
            const began = performance.now();
            let moves = 0;
            addEventListener("hashchange", () => moves++);
            for (let left = 60; left > 0; left--) {
                const key = location.hash.endsWith("1") ? "j" : "k";
                dispatchEvent(new KeyboardEvent("keydown", {key, repeat: true}));
                await new Promise((resolve) => setTimeout(resolve, 10));
            }
            return [moves, (performance.now() - began) / 1000];
        })()"""
        moves, seconds = self.page.run(hold)
        self.assertTrue(1 < moves <= 1 + 10 * seconds, (moves, seconds))

    def test_the_keyboard_alone_leads_to_a_failure_and_its_whole_output(self):
        chat = self.chat("keys").say("Go", [call(1, "make")])
        chat.say([result(1, "warning\n" * 99 + "the last line", failed=True)]).grant.finish()
        page = self.page
        page.sign_in(self.server, at="rules")
        page.press("gr")
        page.see("keys.1", "tbody")
        page.press("/keys.1")
        wait_until(lambda: page.text("tbody a") == "keys.1")
        page.press(f"{ESCAPE}j{ENTER}")
        page.see("1 failed step")
        page.press("e")
        page.see("Step 2", ".step:focus")
        for _ in range(10):
            page.press(TAB)
            if page.text(":focus") == "Show all 100 lines":
                break
        page.press(ENTER)
        page.see("the last line", ".step.chosen")

    def test_a_key_that_is_pressed_while_its_step_loads_is_not_lost(self):
        self.chat("early").say("First").say("Second").grant.finish()
        page = self.page
        page.sign_in(self.server, at="rules")
        hold_steps = """const real = fetch, held = new Promise((go) => { window.release = go; });
            window.fetch = async (url, how) => {
                if (`${url}`.includes("/conversation")) await held;
                return real(url, how);
            };"""
        page.run(hold_steps)
        page.go("runs/early.1/steps/2")
        page.see("early.1", ".heading")
        page.press("r")
        self.assertEqual(page.count(".step"), 0)
        page.run("release()")
        page.see('"req_hash"', "[data-seq='2']")


class Outages(Console):
    def test_a_page_notices_a_server_that_hangs_or_is_gone_and_recovers(self):
        self.start("off", "--site-rules", self.folder("rules"))
        self.chat("kept").say("Hello").grant.finish()
        page = self.page
        page.sign_in(self.server, at="rules")
        page.type("textarea", "ticket ACME-12345678")
        page.see("None matched")
        self.write("rules/normalize/acme.lua", 'return { { name = "acme", pattern = "ACME-[0-9]{8}", secret = true } }')
        page.click("Reload")
        page.see("ticket secret removed")

        self.server.process.signal(signal.SIGSTOP)
        self.addCleanup(self.server.process.signal, signal.SIGCONT)
        page.click("Reload")
        page.see("may or may not have been done")
        page.click("Reload")
        page.see("so this was not sent")
        page.go("runs/kept.1")
        page.see("It seems to hang", ".banner")
        self.server.kill()
        page.see("Check that it is still running", ".banner")
        self.server.start()
        page.see("Hello", ".conversation")
        self.assertEqual(page.count(".banner"), 0)
