// A run's steps, a page at a time, so that the first screen costs the same however long the run is.
import { add, el, fill } from "./dom.js";
import { stepNotes, stepView } from "./step.js";
import { action, empty, failure, notice } from "./widgets.js";

const STEP_PAGE = 10;

export class Conversation {
  /** @param {Source} source @param {Index} index @param {AbortSignal} signal */
  constructor(source, index, signal) {
    this.source = source;
    this.index = index;
    this.first = 1;
    this.last = 0;
    this.hasMore = true;
    /** Loads go one at a time. @type {Promise<unknown>} */
    this.queue = Promise.resolve();
    this.top = el("div", "edge");
    this.list = el("div");
    this.end = el("div", "edge");
    this.element = el(
      "section",
      { class: "conversation", "aria-label": "Conversation" },
      this.top,
      this.list,
      this.end,
    );
    this.watcher = new IntersectionObserver((seen) => {
      if (seen.at(-1)?.isIntersecting && this.hasMore) this.inTurn(() => this.loadMore());
    });
    signal.addEventListener("abort", () => this.watcher.disconnect());
  }

  /** @param {() => Promise<unknown>} work */
  inTurn(work) {
    this.queue = this.queue.then(work).catch((error) => {
      fill(
        this.end,
        failure(error),
        action("Try again", () => this.inTurn(() => this.loadMore())),
      );
    });
    return this.queue;
  }

  /** @param {number} seq @returns {HTMLElement | null} */
  card(seq) {
    return this.list.querySelector(`[data-seq="${seq}"]`);
  }

  async loadMore() {
    const page = await this.source.steps(this.last, STEP_PAGE);
    add(
      this.list,
      page.steps.map((step) => stepView(step, this.index, this.source)),
    );
    this.last += page.steps.length;
    this.hasMore = page.next !== null;
    fill(this.end, this.hasMore ? el("p", "dim", "Loading…") : this.ending(page.broken));
    this.watcher.unobserve(this.end);
    this.watcher.observe(this.end);
  }

  /** @param {string | null} broken */
  ending(broken) {
    if (broken) return notice("bad", `The tape is broken, and is shown up to the break. ${broken}.`);
    if (this.last < this.first && this.first > 1)
      return empty(`There is no step ${this.first}`, "Choose one from the list.");
    if (!this.index.final && this.source.online) return el("p", "dim live", "Waiting for the next call…");
    return this.last === 0
      ? empty("No steps", "The agent made no call through the gateway.")
      : el("p", "dim", "End of the tape");
  }

  drawTop() {
    const earlier = () => this.inTurn(() => this.loadEarlier());
    fill(this.top, this.first > 1 ? action("Show earlier steps", earlier) : stepNotes(this.index, 0));
  }

  async loadEarlier() {
    const anchor = this.card(this.first);
    const after = Math.max(0, Math.min(this.first - 1, this.index.entries) - STEP_PAGE);
    /** @type {Step[]} */
    const steps = [];
    for (let more = true; more && after + steps.length < this.first - 1; ) {
      const page = await this.source.steps(after + steps.length, this.first - 1 - after - steps.length);
      steps.push(...page.steps);
      more = page.next !== null;
    }
    this.list.prepend(...steps.map((step) => stepView(step, this.index, this.source)));
    this.first = after + 1;
    this.drawTop();
    anchor?.scrollIntoView({ block: "center" });
  }

  /** With no step, it starts at the top. @param {number} [seq] */
  show(seq) {
    return this.inTurn(async () => {
      if (seq && seq === this.last + 1 && this.last >= this.first) await this.loadMore();
      if (!this.card(seq ?? 1)) {
        // The step before holds the tool call whose result this one starts with.
        this.first = Math.max(1, (seq ?? 1) - 1);
        this.last = this.first - 1;
        fill(this.list);
        this.drawTop();
        await this.loadMore();
        if (seq && this.hasMore && !this.card(seq)) await this.loadMore();
      }
      this.list.querySelector(".chosen")?.classList.remove("chosen");
      const card = seq ? this.card(seq) : null;
      card?.classList.add("chosen");
      card?.scrollIntoView({ block: "start" });
      card?.focus({ preventScroll: true });
    });
  }

  /** An open run has gone on. A reader who is at its end stays there. @param {Index} index */
  update(index) {
    const notesChanged =
      JSON.stringify([index.tool_calls, index.gaps]) !== JSON.stringify([this.index.tool_calls, this.index.gaps]);
    this.index = index;
    return this.inTurn(async () => {
      for (let seq = this.first; notesChanged && seq <= this.last; seq++) {
        const notes = this.card(seq)?.querySelector(".notes");
        if (notes) fill(notes, stepNotes(index, seq));
      }
      const following = this.end.isConnected && this.end.getBoundingClientRect().top < innerHeight;
      if (this.hasMore || (index.entries <= this.last && !index.final)) return;
      await this.loadMore();
      if (following) this.end.scrollIntoView({ block: "end" });
    });
  }
}
