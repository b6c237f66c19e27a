// The list of runs.
import { el, fill, onChange, redraw } from "./dom.js";
import { underParents, verdictBadge } from "./forks.js";
import { briefly, costSoFar, count, duration, hashOf, linkOf, plural, when } from "./format.js";
import { Glances } from "./glances.js";
import { replaceLink } from "./place.js";
import { get, poll } from "./server.js";
import { action, badge, code, empty, failure, runLink, sealBadge, searchBox, table } from "./widgets.js";

const STATES = {
  "": "All runs",
  open: "Open",
  sealed: "Sealed",
  untrusted: "Untrusted",
  gaps: "With gaps",
  fork: "Forks",
};

/** Nothing is green until the tape has been checked. @param {ListedRun} run @param {Glances} glances */
function stateBadges(run, glances) {
  const glance = glances.of(run);
  if (glance?.broken) return badge("broken", "bad", glance.broken);
  if (glances.hasDiverged(run)) return badge("diverged", "bad");
  if (!run.final) return badge("open", "info");
  if (!glance) return badge("finished");
  return [
    glance.exit_status
      ? badge(`exit status ${glance.exit_status}`, "bad")
      : glance.last_failed && badge("last call failed", "bad"),
    sealBadge(
      glance.seal,
      run.imported,
      Boolean(glance.exit_status || glance.last_failed || run.extra?.trial?.passed === false),
    ),
  ];
}

/** @param {ListedRun} run @param {Glances} glances @param {number} depth Under its parent. */
function runRow(run, glances, depth) {
  const glance = glances.of(run);
  const { parent, trial } = run.extra ?? {};
  const badges = [
    stateBadges(run, glances),
    run.untrusted && badge("untrusted", "warn"),
    run.gaps > 0 && badge(plural(run.gaps, "gap"), "warn"),
    run.stopped && badge("stopped", "bad"),
    trial ? verdictBadge(trial) : parent ? badge("fork") : run.extra?.replay && badge("replay"),
    run.extra?.origin && badge("scrubbed"),
  ];
  return [
    el(
      "div",
      depth > 0 ? `under depth-${Math.min(depth, 3)}` : "",
      run.extra?.replay && !parent ? el("a", { href: hashOf("replays", run.extra.replay) }, run.run) : runLink(run.run),
      parent
        ? el("div", "asked dim clipped", `Forked after step ${parent.seq}`, depth === 0 && ` of ${parent.run}`)
        : el("div", { class: "asked clipped", dir: "auto", title: glance?.asked }, glance?.asked ?? "\u00a0"),
    ),
    badges,
    [run.harness ?? run.provider, el("div", { class: "dim clipped model-name", title: run.model }, run.model)],
    count(run.steps),
    count(run.tokens.input + run.tokens.output),
    costSoFar(run),
    el("span", { class: "one-line", title: when(run.started_at) }, briefly(run.started_at)),
    run.finished_at ? duration(run.finished_at - run.started_at) : "",
  ];
}

/** The search and the page are in the link, so Back returns to them. @param {Page} page @returns {Promise<Shown>} */
export async function runsView({ root, query, signal }) {
  const results = el("div");
  /** @param {Record<string, string>} changes */
  const linkWith = (changes) => linkOf(["runs"], { ...Object.fromEntries(query), ...changes });
  /** @type {{runs: ListedRun[], next: string | null}} */
  let listed = { runs: [], next: null };
  const draw = () => {
    const { next } = listed;
    const depths = underParents(listed.runs);
    const runs = [...depths.keys()];
    const sought = query.get("search");
    const narrowed = query.get("search") || query.get("state") || query.get("after");
    const none = narrowed
      ? empty("No run matches", "This box looks at a run's name, model, provider and agent.")
      : empty(
          "No runs yet",
          "Record one with ",
          code("tapegate record -- claude"),
          ", or give an agent a grant with ",
          code("tapegate grant add"),
          ".",
        );
    redraw(
      results,
      runs.length > 0
        ? table(
            ["Run", "State", "?Agent", "#Steps", "?#Tokens", "?#Cost", "?Started", "?#Took"],
            runs.map((run) => runRow(run, glances, depths.get(run) ?? 0)),
          )
        : none,
      el(
        "div",
        "bar",
        query.get("after") && action("Newest", () => location.assign(linkWith({ after: "" }))),
        next && action("Older", () => location.assign(linkWith({ after: next }))),
        sought && el("a", { href: linkOf(["search"], { find: sought }) }, `Search what was said for “${sought}”`),
      ),
    );
    glances.watch(runs, results.querySelectorAll("tbody tr"));
  };
  const glances = new Glances(draw, signal);
  const drawChanges = onChange(draw);
  const load = async () => {
    const asked = String(query);
    const answer = await get("runs", Object.fromEntries(query));
    if (asked !== String(query)) return;
    listed = answer;
    drawChanges([answer, asked]);
    glances.askAll();
  };
  /** @param {string} name @param {string} value */
  const narrow = (name, value) => {
    query.set(name, value);
    query.delete("after");
    replaceLink(linkWith({}));
    load().catch((error) => results.prepend(failure(error)));
  };
  const options = Object.entries(STATES).map(([value, name]) =>
    el("option", { value, selected: value === query.get("state") }, name),
  );
  /** @type {HTMLSelectElement} */
  const state = el("select", { "aria-label": "Filter", change: () => narrow("state", state.value) }, options);
  const search = searchBox(
    "Search by name, model or agent",
    (text) => narrow("search", text),
    query.get("search") ?? "",
  );
  await load();
  fill(root, el("div", "sheet", el("div", "bar", el("h1", {}, "Runs"), search, state), results));
  poll(3000, signal, load);

  /** @param {number} by */
  const move = (by) => () => {
    const links = [...results.querySelectorAll("a")];
    links[Math.max(0, links.indexOf(/** @type {HTMLAnchorElement} */ (document.activeElement)) + by)]?.focus();
  };
  return { keys: { j: move(1), k: move(-1) } };
}
