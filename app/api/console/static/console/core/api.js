/** The console's one client. It signs each request, gives it a time limit, and asks for a key when it is refused. */

import { Treadle } from "../../client.js";
import { session, sign } from "./session.js";

const ANSWER_MS = 10_000;
const UPLOAD_MS = 120_000; // the server reads a file before it answers
const SLOWEST_BYTES_A_MS = 20;
const PROBE_MS = 2000;

export const api = new Treadle({ url: new URL(".", location.href), fetch: authorizedFetch, patienceMs: 25_000 });

/** Dispatches `change`. `askToSignIn(refusal)` is set by whoever can show a dialog. */
export const connection = Object.assign(new EventTarget(), { isUp: true, askToSignIn: undefined });

/** Do `action` each time that a lost connection returns, until `signal` is aborted. */
export function onReconnect(signal, action) {
  connection.addEventListener("change", () => connection.isUp && action(), { signal });
}

export const get = (address, query, signal) => api.request("GET", address, { query, signal });
export const post = (address, body) => api.request("POST", address, { body });

/** A tag for addresses: path`threads/${id}` escapes the id. */
export function path(texts, ...values) {
  return String.raw(texts, ...values.map(encodeURIComponent));
}

/** The items of every page of a list. */
export async function getAll(address, query, signal) {
  const items = [];
  for (let cursor; cursor !== null;) {
    const page = await get(address, { limit: 200, ...query, cursor }, signal);
    items.push(...page.data);
    cursor = page.next_cursor;
  }
  return items;
}

/** The response of a route that gives no JSON. */
export async function getResponse(address, signal) {
  const response = await authorizedFetch(address, { signal }).catch(() => undefined);
  if (!response?.ok)
    throw new Error((await response?.json().catch(() => {}))?.detail ?? "The server cannot be reached.");
  return response;
}

let clockError = 0;

/** The time by the server's clock, which is the one that events and deadlines go by. */
export const serverNow = () => Date.now() + clockError;

async function authorizedFetch(url, init) {
  for (;;) {
    const used = session.credentials;
    const response = await timedFetch(url, { ...init, headers: sign(init.headers, used) });
    if (response.status !== 401) return response;
    const { detail } = await response.json().catch(() => ({}));
    if (session.credentials === used) await connection.askToSignIn(used && (detail ?? "The key was refused."));
  }
}

/** A stream has only to begin in time. After that the client notices its silence. */
export async function timedFetch(url, init) {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), timeLimit(init.body));
  try {
    const signal = AbortSignal.any([limit.signal, init.signal].filter(Boolean));
    const response = await fetch(url, { ...init, signal });
    if (response.headers.get("Content-Type")?.startsWith("text/event-stream")) clearTimeout(timer);
    const error = Date.parse(response.headers.get("Date")) - Date.now();
    clockError = Math.abs(error) > 5000 ? error : 0; // the header counts only seconds
    noteConnection(response.status < 502);
    return response;
  } catch (error) {
    if (!init.signal?.aborted) noteConnection(false);
    throw error;
  }
}

function timeLimit(body) {
  if (body instanceof FormData) return UPLOAD_MS + body.get("file").size / SLOWEST_BYTES_A_MS;
  return ANSWER_MS + (body?.length ?? 0) / SLOWEST_BYTES_A_MS;
}

let probe;

/** While the server is away, keep asking: no other request may come to find out that it is back. */
function noteConnection(isUp) {
  clearTimeout(probe);
  if (!isUp) probe = setTimeout(() => timedFetch("health", {}).catch(() => {}), PROBE_MS);
  if (connection.isUp === isUp) return;
  connection.isUp = isUp;
  connection.dispatchEvent(new Event("change"));
}
