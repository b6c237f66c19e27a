// Two texts side by side.
import { el } from "./dom.js";
import { plural } from "./format.js";
import { folded } from "./widgets.js";

const MAX_ROWS = 2000;

/** The line, with what differs from the other picked out. @param {string} line @param {string | undefined} other */
function pickedOut(line, other) {
  if (other === undefined) return line;
  let start = 0;
  let end = 0;
  while (start < line.length && line[start] === other[start]) start++;
  while (end < Math.min(line.length, other.length) - start && line.at(-1 - end) === other.at(-1 - end)) end++;
  return [line.slice(0, start), el("b", {}, line.slice(start, line.length - end)), line.slice(line.length - end)];
}

/** Within a change, the Nth removed line stands beside the Nth added one. @param {Hunk} hunk */
function hunkRows(hunk) {
  /** @type {{want?: string, got?: string, same?: boolean}[]} */
  const rows = [];
  let unpaired = 0;
  for (const line of hunk.lines) {
    const text = line.slice(1);
    if (line[0] === "-") rows.push({ want: text });
    else if (line[0] !== "+") unpaired = rows.push({ want: text, got: text, same: true });
    else if (unpaired < rows.length) rows[unpaired++].got = text;
    else unpaired = rows.push({ got: text });
  }
  let { want_line: wantAt, got_line: gotAt } = hunk;
  const shown = rows
    .slice(0, MAX_ROWS)
    .map(({ want, got, same }) =>
      el(
        "tr",
        {},
        el("td", "line", want !== undefined && wantAt++),
        el("td", same || want === undefined ? "" : "removed", want && pickedOut(want, same ? undefined : got)),
        el("td", "line", got !== undefined && gotAt++),
        el("td", same || got === undefined ? "" : "added", got && pickedOut(got, same ? undefined : want)),
      ),
    );
  const rest = rows.length - MAX_ROWS;
  return el("tbody", {}, shown, rest > 0 && el("tr", {}, el("td", { colspan: 4 }, `… ${plural(rest, "more line")}`)));
}

/** @param {Hunk[]} hunks @param {string} left @param {string} right */
export const sideBySide = (hunks, left, right) =>
  el(
    "table",
    "diff",
    el(
      "thead",
      {},
      el("tr", {}, el("th", "line"), el("th", {}, `− ${left}`), el("th", "line"), el("th", {}, `+ ${right}`)),
    ),
    hunks.map(hunkRows),
  );

/** The files that differ between two snapshots. @param {Source} source @param {string} from @param {string} to */
export async function changedFiles(source, from, to) {
  const { files, more } = await source.changes(from, to);
  const rows = files.map(({ path, added, removed }) => {
    const size =
      added === undefined ? " binary" : [el("span", "plus", ` +${added}`), el("span", "minus", ` −${removed}`)];
    const label = el("span", "mono", path, size);
    const open = async () => {
      const hunks = (await source.hunks?.(from, to, path))?.hunks;
      return hunks?.length
        ? sideBySide(hunks, "before", "after")
        : el("p", "dim", "No text to show: it is binary or past 1 MiB, or only its mode or a secret changed.");
    };
    return source.hunks ? folded(label, open) : el("div", {}, label);
  });
  return [rows, more > 0 && el("p", "dim", `And ${plural(more, "more file")}.`)];
}
