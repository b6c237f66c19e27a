// Talking to the admin API. The token is kept for this tab alone, and never in a cookie.
import { parseJson } from "./json.js";

const TOKEN = "tapegate-token";

export class ServerError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string | null} token */
export function keepToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** The path is relative, so that a proxy may serve the console under a prefix.
 * @template T @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<T>} */
export async function ask(method, path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const answer = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new ServerError("The gateway does not answer. Check that it is still running.", 0);
  });
  const value = await answer
    .text()
    .then(parseJson)
    .catch(() => null);
  if (answer.ok && value) return value;
  if (answer.status === 401) dispatchEvent(new Event("tapegate-refused"));
  throw new ServerError(value?.error?.message ?? `The server answered ${answer.status}.`, answer.status);
}

/** @template T @param {string} path @param {Record<string, unknown>} query @returns {Promise<T>} */
export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return ask("GET", `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`);
}

/** Does `work` again and again, while the tab is seen, until it gives false or `signal` ends.
 * @param {number} ms @param {AbortSignal} signal @param {() => Promise<unknown>} work */
export async function poll(ms, signal, work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    if (signal.aborted) return;
    // The page's banner tells when the gateway is away, and the next round tries again.
    if (!document.hidden && (await work().catch(() => true)) === false) return;
  }
}

/** @param {Me | null} me @param {"operator" | "admin"} role */
export const may = (me, role) => me?.role === "admin" || me?.role === role;
