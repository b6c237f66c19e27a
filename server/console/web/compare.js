// Two runs, and the first step at which they differ.
import { sideBySide } from "./diff.js";
import { el, fill } from "./dom.js";
import { hashOf, plural } from "./format.js";
import { get } from "./server.js";
import { code, empty, failure, notice, runLink } from "./widgets.js";

/** @param {string[]} runs */
async function comparison(runs) {
  /** @type {Comparison} */
  const { same_steps: same, difference } = await get(`runs/${runs.map(encodeURIComponent).join("/diff/")}`);
  if (!difference) return notice("good", `The same, in ${plural(same, "step")}.`);
  if (difference.longer !== undefined) {
    const longer = runs[difference.longer];
    return notice(
      "warn",
      `The same for ${plural(same, "step")}. Then only ${longer} goes on, with `,
      runLink(longer, difference.step),
      ".",
    );
  }
  return [
    notice(
      "warn",
      `Step ${difference.step} is the first to differ, in its ${difference.in}. See `,
      runs.map((run, at) => [at > 0 && " and ", runLink(run, difference.step), ` of ${run}`]),
      ".",
    ),
    difference.changes.map(({ pointer, hunks }) =>
      el("section", "card", code(pointer), sideBySide(hunks, runs[0], runs[1])),
    ),
  ];
}

/** @param {Page} page */
export async function compareView({ root, path }) {
  /** @type {{runs: ListedRun[]}} */
  const { runs } = await get("runs", { limit: 200 });
  const boxes = ["First run", "Second run"].map((label, at) =>
    el("input", { list: "run-names", placeholder: label, "aria-label": label, value: path[at + 1], required: true }),
  );
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    location.hash = hashOf("compare", ...boxes.map((box) => box.value.trim()));
  };
  const names = el(
    "datalist",
    { id: "run-names" },
    runs.map(({ run }) => el("option", { value: run })),
  );
  const result = path[2]
    ? await comparison(path.slice(1, 3)).catch(failure)
    : empty("Choose two runs", "You get the first step at which they differ.");
  fill(
    root,
    el(
      "div",
      "sheet",
      el("form", { class: "bar", submit }, el("h1", {}, "Compare"), boxes, names, el("button", {}, "Compare")),
      result,
    ),
  );
}
