// The audit log.
import { el, fill } from "./dom.js";
import { when } from "./format.js";
import { preview } from "./parts.js";
import { get } from "./server.js";
import { action, code, empty, folded, table, textBlock } from "./widgets.js";

const AREAS = ["governance", "grant", "token", "rules", "run"];

/** @param {Page} page */
export async function auditView({ root, query }) {
  const event = query.get("event") ?? "";
  /** @type {{entries: AuditEntry[], next: number | null}} */
  const { entries, next } = await get("audit", Object.fromEntries(query));
  /** @param {Record<string, string>} wanted */
  const go = (wanted) => location.assign(`#/audit?${new URLSearchParams(wanted)}`);
  const options = [...new Set(["", ...AREAS, event])].map((value) =>
    el("option", { value, selected: value === event }, value || "All events"),
  );
  /** @type {HTMLSelectElement} */
  const area = el("select", { "aria-label": "Filter", change: () => go({ event: area.value }) }, options);
  const rows = entries.map((entry) => [
    entry.seq,
    when(entry.at),
    code(entry.event),
    entry.actor ?? el("span", "dim", "the gateway"),
    folded(
      preview([entry.subject, entry.detail.reason ?? entry.detail.error].filter(Boolean).join(" · ") || "Details"),
      () => textBlock(entry, "mono"),
    ),
  ]);
  fill(
    root,
    el(
      "div",
      "sheet",
      el("div", "bar", el("h1", {}, "Audit log"), area),
      rows.length > 0
        ? table(["?#No.", "?When", "Event", "Who", "What"], rows)
        : empty("No entries", "Decisions, grants, tokens and reloads are written here."),
      el(
        "div",
        "bar",
        query.get("after") && action("Newest", () => go({ event })),
        next && action("Older", () => go({ event, after: String(next) })),
      ),
      el("p", "dim", "Check the log's hash chain with ", code("tapegate audit verify"), "."),
    ),
  );
}
