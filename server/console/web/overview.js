// A run at a glance: when each call ran, and its tokens.
import { el, svg } from "./dom.js";
import { count, duration, plural, tokenSums } from "./format.js";

const WIDTH = 1000;
const LANE = 12;
const MAX_LANES = 8;
const CHART_HEIGHT = 60;

/** @param {Row} row */
const span = (row) => ({
  start: Number(row.timing?.start ?? row.at) || 0,
  end: Number(row.timing?.end ?? row.at) || 0,
});

/** A step belongs to the conversation that it extends. The longest is the agent's own; then come its subagents', and
 * last the calls that stand alone. @param {Row[]} rows */
export function threadsOf(rows) {
  /** @type {Map<number, Row[]>} */
  const byStep = new Map();
  for (const row of rows) {
    const thread = byStep.get(row.base ?? 0) ?? [];
    thread.push(row);
    byStep.set(row.seq, thread);
  }
  const all = [...new Set(byStep.values())];
  const longest = all.reduce((best, thread) => (thread.length > best.length ? thread : best), []);
  const main = longest.length > 1 ? longest : rows;
  const others = main === rows ? [] : all.filter((thread) => thread !== main);
  const subagents = others.filter((thread) => thread.length > 1);
  return [
    { name: "Main", rows: main },
    ...subagents.map((thread, at) => ({ name: `Subagent ${at + 1}`, rows: thread })),
    { name: "Side calls", rows: others.filter((thread) => thread.length === 1).flat() },
  ].filter((thread) => thread.rows.length > 0);
}

/** Where each call starts and ends, from 0 to WIDTH. A long wait is shortened, or it would hide the calls.
 * @param {Row[]} rows */
function placesOf(rows) {
  const calls = rows.map((row) => ({ seq: row.seq, ...span(row) })).sort((a, b) => a.start - b.start);
  const typical = calls.map((call) => call.end - call.start).sort((a, b) => a - b)[calls.length >> 1];
  let busyUntil = calls[0].start;
  let skipped = busyUntil;
  for (const call of calls) {
    skipped += Math.max(0, call.start - busyUntil - Math.max(3 * typical, 0.001));
    busyUntil = Math.max(busyUntil, call.end);
    call.start -= skipped;
    call.end -= skipped;
  }
  const scale = (WIDTH - 4) / (busyUntil - skipped || 1);
  return new Map(calls.map((call) => [call.seq, { x: call.start * scale, width: (call.end - call.start) * scale }]));
}

/** @param {Row} row @param {(seq: number) => void} choose @param {Child[]} shapes */
function mark(row, choose, ...shapes) {
  const { start, end } = span(row);
  const title = svg("title", {}, `Step ${row.seq}: ${duration(end - start)}, ${tokenSums(row.tokens)}`);
  return svg("g", { "data-step": row.seq, click: () => choose(row.seq) }, title, shapes);
}

/** @param {Row[]} rows @param {(seq: number) => void} choose */
function timeline(rows, choose) {
  const places = placesOf(rows);
  const threads = threadsOf(rows);
  const crowded = threads.splice(MAX_LANES - 1);
  if (crowded.length > 0)
    threads.push({ name: crowded.length > 1 ? "Others" : crowded[0].name, rows: crowded.flatMap((each) => each.rows) });
  const lanes = threads.map((thread) => {
    /** Calls that overlap are stacked. @type {number[]} */
    const ends = [];
    const bars = thread.rows
      .map((row) => ({ row, x: 0, width: 0, ...places.get(row.seq) }))
      .sort((a, b) => a.x - b.x)
      .map(({ row, x, width }) => {
        const free = ends.findIndex((end) => end <= x + 0.01);
        const level = free >= 0 ? free : Math.min(ends.length, 3);
        ends[level] = x + width;
        const bar = {
          x,
          y: level * LANE + 1,
          width: Math.max(width, 3),
          height: LANE - 2,
          class: row.failed ? "failed" : "call",
        };
        return mark(row, choose, svg("rect", bar));
      });
    const height = ends.length * LANE;
    const box = { viewBox: `0 0 ${WIDTH} ${height}`, height, preserveAspectRatio: "none", role: "img" };
    return [
      el("span", "dim", thread.name),
      svg("svg", { ...box, "aria-label": `${thread.name}: ${plural(bars.length, "call")}` }, bars),
    ];
  });
  return el(
    "figure",
    "timeline",
    el("figcaption", {}, "Timeline", el("span", "dim", "long waits are shortened")),
    el("div", "lanes", lanes),
  );
}

/** @param {Row[]} rows @param {(seq: number) => void} choose */
function tokenChart(rows, choose) {
  const most = rows.reduce((best, row) => Math.max(best, row.tokens.input + row.tokens.output), 1);
  const width = WIDTH / Math.max(rows.length, 20);
  const bars = rows.map((row, at) => {
    const { input, output, cache_read: hit, cache_write: written } = row.tokens;
    let y = CHART_HEIGHT;
    const stack = Object.entries({ hit, written, fresh: input - hit - written, output })
      .filter(([, tokens]) => tokens > 0)
      .map(([kind, tokens]) => {
        const height = (tokens / most) * CHART_HEIGHT;
        y -= height;
        return svg("rect", { x: at * width, y, width: width * 0.85, height, class: kind });
      });
    return mark(
      row,
      choose,
      svg("rect", { x: at * width, width: width * 0.85, height: CHART_HEIGHT, class: "column" }),
      stack,
    );
  });
  const legend = Object.entries({ hit: "cache hit", written: "cache write", fresh: "uncached", output: "output" });
  const box = {
    viewBox: `0 0 ${WIDTH} ${CHART_HEIGHT}`,
    height: CHART_HEIGHT,
    preserveAspectRatio: "none",
    role: "img",
  };
  return el(
    "figure",
    "chart",
    el(
      "figcaption",
      {},
      "Tokens by step",
      el("span", "dim", `up to ${count(most)}`),
      legend.map(([kind, name]) => el("span", `key ${kind}`, name)),
    ),
    svg("svg", { ...box, "aria-label": "Tokens by step" }, bars),
  );
}

/** @param {Row[]} rows @param {(seq: number) => void} choose */
export const overview = (rows, choose) => rows.length > 0 && [timeline(rows, choose), tokenChart(rows, choose)];
