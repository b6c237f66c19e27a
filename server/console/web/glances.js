// What each listed run was asked and how it ended. The server reads a whole tape to tell, so it is asked about one run
// at a time, and only about those whose rows are in view.
import { get } from "./server.js";

export class Glances {
  /** @param {() => void} changed @param {AbortSignal} signal */
  constructor(changed, signal) {
    this.changed = changed;
    this.signal = signal;
    /** By run, with the `stage` that it was at. @type {Map<string, {stage: string, glance?: Glance}>} */
    this.known = new Map();
    /** @type {Map<Element, ListedRun>} */
    this.rows = new Map();
    /** @type {Set<ListedRun>} */
    this.inView = new Set();
    /** By id, whether a replay diverged; only once that can no longer change. @type {Map<string, boolean>} */
    this.diverged = new Map();
    this.busy = false;
    this.watcher = new IntersectionObserver((seen) => {
      for (const { target, isIntersecting } of seen) {
        const run = this.rows.get(target);
        if (run) this.inView[isIntersecting ? "add" : "delete"](run);
      }
      this.askAll();
    });
    signal.addEventListener("abort", () => this.watcher.disconnect());
  }

  /** A run is looked at again when it gets its first steps, which say what it was asked, and when it ends.
   * @param {ListedRun} run */
  static stageOf = (run) => (run.final ? "final" : String(Math.min(run.steps, 3)));

  /** @param {ListedRun} run */
  of(run) {
    const { stage, glance } = this.known.get(run.run) ?? {};
    return run.final && stage !== "final" ? undefined : glance;
  }

  /** @param {ListedRun} run */
  hasDiverged(run) {
    return Boolean(this.diverged.get(run.extra?.replay ?? ""));
  }

  /** A replay's run stays open after it diverges, until its agent ends, so only its plan can tell. */
  async askOfReplays() {
    for (const { extra, final } of [...this.inView]) {
      if (!extra?.replay || this.diverged.has(extra.replay) || this.signal.aborted) continue;
      const plan = await get(`replays/${encodeURIComponent(extra.replay)}`).catch(() => undefined);
      const diverged = plan?.status === "diverged";
      if (diverged || final) this.diverged.set(extra.replay, diverged);
      if (diverged) this.changed();
    }
  }

  /** @param {ListedRun[]} runs @param {Iterable<Element>} rows Theirs, in the same order. */
  watch(runs, rows) {
    this.watcher.disconnect();
    this.inView.clear();
    this.rows = new Map([...rows].map((row, at) => [row, runs[at]]));
    for (const row of rows) this.watcher.observe(row);
  }

  async askAll() {
    if (this.busy) return;
    this.busy = true;
    await this.askOfReplays();
    const wanted = () => [...this.inView].find((run) => this.known.get(run.run)?.stage !== Glances.stageOf(run));
    let drawnAt = performance.now();
    for (let run = wanted(); run && !this.signal.aborted; run = wanted()) {
      const glance = await get(`runs/${encodeURIComponent(run.run)}/glance`).catch(() => undefined);
      this.known.set(run.run, { stage: Glances.stageOf(run), glance });
      if (wanted() && performance.now() - drawnAt < 300) continue;
      drawnAt = performance.now();
      this.changed();
    }
    this.busy = false;
  }
}
