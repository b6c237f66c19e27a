// The parts of a conversation: text, thinking, tool calls and their results, media and errors.
import { el } from "./dom.js";
import { asText, plural } from "./format.js";
import { badge, folded, textBlock } from "./widgets.js";

// Not SVG, which is a document.
const PICTURES = /^image\/(png|jpeg|gif|webp)$/;
// Agents add these to the user's turn themselves.
const BOILERPLATE = /^\s*<(system-reminder|environment_context|session_context|permissions instructions)>/;
const ROLE_NAMES = new Map([
  ["assistant", "Model"],
  ["user", "User"],
  ["system", "System"],
  ["tool", "Tool"],
]);

/** @param {string} kind @param {Child} label @param {Child[]} content */
export const turn = (kind, label, ...content) =>
  el("div", `turn ${kind}`, el("div", "who", label), el("div", "what", content));

/** @param {unknown} text */
export const preview = (text) => el("span", "preview", asText(text).trim().slice(0, 200));

/** @param {Part} call */
const callSubject = (call) => call.command ?? call.file;

/** @param {Part} part */
function toolCall(part) {
  const input = part.input !== null && typeof part.input === "object" ? Object.entries(part.input) : null;
  const others = input?.filter(([, value]) => value !== callSubject(part)) ?? [];
  const argumentList = () =>
    el(
      "dl",
      {},
      others.map(([name, value]) => [el("dt", {}, name), el("dd", {}, textBlock(value, "mono"))]),
    );
  const main = part.command !== undefined && textBlock(part.command, "mono box");
  const rest = input ? argumentList : () => textBlock(part.input, "mono box");
  return turn(
    "call",
    "Calls",
    el(
      "div",
      {},
      el("strong", {}, part.name),
      " ",
      el("span", "mono", part.file),
      part.hosted && badge("run by the provider"),
    ),
    main,
    (!input || others.length > 0) && (main ? folded("Arguments", rest) : rest()),
  );
}

/** @param {Part} part @param {Part | undefined} call */
function toolResult(part, call) {
  return turn(
    part.is_error ? "failed" : "result",
    part.is_error ? "Failed" : "Result",
    el("div", "dim clipped", part.name ?? call?.name, " ", el("span", "mono", call && callSubject(call))),
    part.text ? textBlock(part.text, "mono box") : el("span", "dim", "No output"),
  );
}

/** @param {Part} part */
function media(part) {
  const about = [part.name, part.media_type, part.data && plural(Math.round(part.data.length * 0.75), "byte")];
  const shown = part.data && PICTURES.test(part.media_type ?? "");
  return turn(
    "media",
    part.type === "image" ? "Image" : "File",
    shown && el("img", { src: `data:${part.media_type};base64,${part.data}`, alt: "An image from the conversation" }),
    el("div", "dim", about.filter(Boolean).join(" · ")),
    part.url && [textBlock(part.url, "mono"), el("span", "dim", "It is elsewhere, and is not fetched.")],
  );
}

/** @param {string} role @param {Part} part @param {Map<string | undefined, Part>} calls The tool calls so far, by id. */
export function partView(role, part, calls) {
  const label = ROLE_NAMES.get(role) ?? role;
  switch (part.type) {
    case "text":
      return role === "system" || (role === "user" && BOILERPLATE.test(part.text ?? ""))
        ? turn(
            "aside",
            label,
            folded(preview(part.text), () => textBlock(part.text)),
          )
        : turn(role === "assistant" ? "model" : "user", label, textBlock(part.text));
    case "thinking":
      return turn("aside", "Thinks", part.text ? textBlock(part.text, "thought") : "Not shown by the provider");
    case "tool_call":
      return toolCall(part);
    case "tool_result":
      return toolResult(part, part.id ? calls.get(part.id) : undefined);
    case "image":
    case "file":
      return media(part);
    case "error":
      return turn("failed", "Error", textBlock(part.text ?? part, "mono box"));
    default:
      return turn(
        "aside",
        label,
        folded(preview(part.name ?? part.text), () => textBlock(part.text ?? part, "mono")),
      );
  }
}
