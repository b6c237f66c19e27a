// A run: its heading, and its tabs.
import { contextTab } from "./context.js";
import { Conversation } from "./conversation.js";

import { el, fill, onChange, redraw } from "./dom.js";
import { filesTab } from "./files.js";
import { forksTab } from "./forks.js";
import { asText, costSoFar, duration, hashOf, plural, shellLine, tokenSums, when } from "./format.js";
import { Outline } from "./outline.js";
import { replayList } from "./replays.js";
import { poll } from "./server.js";
import { outcomeFacts } from "./step.js";
import { action, badge, empty, factLine, failure, notice, runLink, sealBadge, table } from "./widgets.js";

const LIVE_MS = 1000;

/** @param {Summary} summary @param {string | null} broken @param {boolean} online */
function runHeading(summary, broken, online) {
  const { index } = summary;
  const gaps = Array.isArray(index.gaps) ? index.gaps.reduce((sum, gap) => sum + (Number(gap?.count) || 1), 0) : 0;
  /** @param {string} run */
  const other = (run) => (online ? runLink(run) : run);
  return [
    el(
      "div",
      "title",
      el("h1", {}, index.run),
      broken
        ? badge("broken", "bad")
        : index.final
          ? sealBadge(summary.seal, Boolean(index.imported), Boolean(index.exit_status))
          : badge("open", "info"),
      index.untrusted && badge("untrusted", "warn"),
      gaps > 0 && badge(plural(gaps, "gap"), "warn", "Calls that were made and not recorded"),
      Boolean(index.exit_status) && badge(`exit status ${index.exit_status}`, "bad"),
    ),
    factLine(
      index.harness ?? index.provider,
      index.model,
      plural(index.entries, "step"),
      tokenSums(index.tokens),
      costSoFar(summary),
      summary.unpriced && `no price for ${summary.unpriced.join(", ")} (see --prices)`,
      when(index.started_at),
      index.finished_at && duration(index.finished_at - index.started_at),
      index.parent && ["fork of ", other(index.parent.run), ` after step ${index.parent.seq}`],
      index.origin && ["scrubbed copy of ", other(index.origin.run)],
    ),
    summary.command &&
      el("div", { class: "mono dim clipped", title: shellLine(summary.command) }, `$ ${shellLine(summary.command)}`),
    broken && notice("bad", `The tape is broken, and is shown up to the break. ${broken}.`),
    summary.seal_error && notice("bad", `The tape was changed after it was finished. ${summary.seal_error}.`),
    index.untrusted && notice("warn", `Untrusted: ${[index.untrusted_reasons].flat().join("; ")}.`),
    [index.imported?.warnings ?? []].flat().map((warning) => notice("warn", `At its import: ${warning}.`)),
    index.stopped && notice("warn", `Stopped: ${index.stopped}`),
    index.hook_off &&
      notice("warn", `By step ${index.hook_off}, tools had run that the hook never saw. It may be off.`),
  ];
}

/** @param {Index} index */
function decisionsTab(index) {
  const calls = Object.values(index.tool_calls ?? {});
  if (calls.length === 0) return empty("No decisions", "No tool call of this run needed one.");
  return table(
    ["Step", "Tool", "Outcome", "Why"],
    calls.map((call) => [
      runLink(index.run, call.step),
      call.tool,
      badge(call.outcome, call.outcome === "allow" ? "good" : "bad"),
      outcomeFacts(call),
    ]),
  );
}

/** The tabs after Conversation. The open one is drawn again whenever an open run has gone on.
 * @type {Record<string, (tab: RunTab) => Child | Promise<Child>>} */
const RUN_TABS = {
  files: filesTab,
  context: contextTab,
  decisions: ({ summary }) => decisionsTab(summary.index),
  forks: forksTab,
  replays: ({ summary }) => replayList(summary.index.run),
  index: ({ summary }) => el("pre", "mono box", asText(summary.index)),
};
const ONLINE_TABS = ["forks", "replays"];

/** @param {Page} page @param {Source} source @returns {Promise<Shown>} */
export async function runView(page, source) {
  let summary = await source.summary();
  /** @type {Link} */
  let link = page;
  /** Where the reader was in the conversation, while another tab is open. @type {Anchor | undefined} */
  let left;
  let drawings = 0;
  const { run, parent } = summary.index;
  const conversation = new Conversation(source, summary.index, page.signal);
  const outline = new Outline(source, run);
  const heading = el("div", "heading");
  const tabs = el("nav", { class: "tabs", "aria-label": "Parts of the run" });
  const body = el("div", "run-body");
  // A tab may hold only text, and the keyboard must still be able to scroll it.
  const sheet = el("div", { class: "sheet", tabindex: 0 });
  const reading = el("div", "reading", outline.charts, outline.element, conversation.element);
  const names = Object.keys(RUN_TABS).filter((name) => source.online || !ONLINE_TABS.includes(name));
  const tabName = () => (names.includes(link.path[2]) ? link.path[2] : "");

  const drawTabs = () => {
    const failed = outline.rows.filter((row) => row.failed).length;
    const links = ["", ...names].map((name) =>
      el(
        "a",
        { href: name ? hashOf("runs", run, name) : hashOf("runs", run), "aria-current": name === tabName() && "page" },
        name || "conversation",
      ),
    );
    redraw(
      tabs,
      links,
      el(
        "span",
        "tools",
        failed > 0 && action(`${plural(failed, "failed step")} →`, () => outline.nextFailure(), "small danger"),
        source.online &&
          el(
            "a",
            { href: hashOf("compare", ...(parent ? [parent.run, run] : [run])) },
            parent ? "Compare with parent" : "Compare…",
          ),
      ),
    );
  };
  const drawSheet = async () => {
    const [drawing, name] = [++drawings, tabName()];

    const tab = { source, summary, path: link.path.slice(3), query: link.query };
    const content = name && (await Promise.resolve(tab).then(RUN_TABS[name]).catch(failure));
    if (drawing === drawings) redraw(sheet, content);
  };
  const drawRun = onChange((/** @type {[Summary, string | null, number]} */ [now, broken]) => {
    redraw(heading, runHeading(now, broken, source.online));
    drawTabs();
  });
  const refresh = async () => {
    await outline.extend(page.signal);
    drawRun([summary, outline.broken, outline.rows.length]);
  };

  /** @param {Link} next */
  const open = async (next) => {
    const before = tabName();
    if (reading.isConnected) left = conversation.place();
    link = next;
    drawTabs();
    if (tabName()) {
      if (tabName() !== before || !sheet.isConnected) fill(body, fill(sheet, el("p", "dim loading", "Loading…")));
      return drawSheet();
    }
    if (!reading.isConnected) fill(body, reading);
    const { path, query, place } = link;
    // The Conversation tab's own link names no step, and leads to where the reader was.
    const stays = path[3] === undefined && !place && left;
    const seq = stays ? outline.chosen : Math.max(0, Number.parseInt(path[3], 10) || 0);
    const [find, nth] = [query.get("find") ?? "", Number(query.get("nth"))];
    outline.choose(seq);
    if (!stays) outline.search.follow(find, seq, nth);
    await conversation.show({ seq, place: stays || place, find, nth });
  };

  document.title = `${run} · tapegate`;
  drawRun([summary, null, 0]);
  fill(page.root, el("div", "run", heading, tabs, body));
  // The outline reads the whole tape, so the first steps go first.
  /** @type {Promise<void>} */
  const outlined = Promise.resolve()
    .then(() => conversation.queue)
    .then(refresh)
    .catch((error) => heading.append(failure(error)));
  open(page);
  outlined.then(() => {
    if (summary.index.final || !source.online) return;
    poll(LIVE_MS, page.signal, async () => {
      const before = JSON.stringify([summary, outline.rows.length]);
      summary = await source.summary();
      await Promise.all([conversation.update(summary.index), refresh()]);
      if (before !== JSON.stringify([summary, outline.rows.length])) await drawSheet();
      return !summary.index.final;
    });
  });

  /** The chosen step may still be loading when its key is pressed. @param {string} label */
  const press = (label) => async () => {
    await conversation.queue;
    /** @type {HTMLElement | null} */ (body.querySelector(`.chosen [data-opens="${label}"]`))?.click();
  };
  return {
    keys: {
      j: () => outline.move(1),
      k: () => outline.move(-1),
      e: () => outline.nextFailure(),
      n: () => outline.search.move(1),
      N: () => outline.search.move(-1),
      r: press("JSON"),
      f: press("Fork"),
    },
    follow: (next) => (!source.online || (next.path[0] === "runs" && next.path[1] === run)) && Boolean(open(next)),
    place: () => (reading.isConnected ? conversation.place() : undefined),
  };
}
