/**
 * Treadle's browser client: start a run, iterate its events across any disconnect, and keep its text right.
 *
 *   const treadle = new Treadle({ token });
 *   const transcript = new Transcript();
 *   const run = await treadle.start("demo", { message: "Hello", create_thread: true });
 *   for await (const event of treadle.events(run.id)) {
 *     transcript.apply(event);
 *     output.textContent = transcript.text;
 *   }
 */

const PASSING_STATUSES = [0, 502, 503, 504];
const SILENCE_MS = 45_000; // three missed pings: the connection is dead, though nothing closed it

/** A refusal, with the server's `code` and its `detail` as the message. `status` is 0 if there was no answer. */
export class TreadleError extends Error {
  name = "TreadleError";

  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export class Treadle {
  #options;

  /**
   * @param {object} [options]
   * @param {string | URL} [options.url] where the service is; by default, where this module came from
   * @param {string | (() => string | Promise<string>)} [options.token] a function is asked before each request
   * @param {string} [options.userId] the user that a service key acts for
   * @param {number} [options.patienceMs] how long a request is retried while the service is away
   * @param {typeof fetch} [options.fetch]
   */
  constructor({ url = new URL(".", import.meta.url), token, userId, patienceMs = 30_000, fetch: send = fetch } = {}) {
    const base = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    this.#options = { base, token, userId, patienceMs, send };
  }

  /** Start a run and return it at once. */
  start(threadId, body, options) {
    const path = `threads/${encodeURIComponent(threadId)}/runs`;
    return this.request("POST", path, { ...options, body: { ...body, background: true } });
  }

  /** Decide a paused run's calls and return it. Read on with `events(runId, { after })`. */
  continue(runId, body = {}, options) {
    return this.request("POST", `runs/${runId}/continue`, { ...options, body: { ...body, background: true } });
  }

  cancel(runId, options) {
    return this.request("POST", `runs/${runId}/cancel`, options);
  }

  /** Store a file. A message takes it as `attachments: [{ id }]`. */
  upload(file, options) {
    const body = new FormData();
    body.append("file", file);
    return this.request("POST", "attachments", { ...options, body });
  }

  /** The whole address of an `events_url`, `url` or `preview_url`. Those are paths, and your page may be elsewhere. */
  link(path) {
    return path && new URL(path, this.#options.base).href;
  }

  /** Call any route and return its JSON. Every attempt of a POST has the same `key`, so a retry makes nothing twice. */
  async request(method, path, { body, query, signal, key = randomId() } = {}) {
    const isJson = body !== undefined && !(body instanceof FormData);
    const headers = { "Content-Type": isJson && "application/json", "Idempotency-Key": method === "POST" && key };
    const init = { method, headers, signal, body: isJson ? JSON.stringify(body) : body };
    const deadline = Date.now() + this.#options.patienceMs;
    for (let failures = 0; ; failures++) {
      try {
        const response = await this.#attempt(query ? `${path}?${new URLSearchParams(present(query))}` : path, init);
        const text = await response.text().catch(unreachable);
        return text ? parseJson(text) : null;
      } catch (error) {
        if (!PASSING_STATUSES.includes(error.status) || Date.now() >= deadline) throw error;
        await backOff(failures, signal);
      }
    }
  }

  /**
   * Every event of a run, once and in order, until it pauses or ends. Reconnects for as long as it takes.
   * Each event has an `id`, which a later call takes as `after`. Leaving the loop does not stop the run.
   */
  events(runId, { after, signal } = {}) {
    const isLast = (event) => event.type === "execution_complete" && event.run_id === runId;
    return this.#stream(`runs/${runId}/events`, isLast, after, signal);
  }

  /**
   * All that happens on a thread, until it is deleted: the events of its turns and tasks, and messages that no run adds.
   * It begins at the thread's start; or `after` an event's id; or, with `after: "now"`, with the runs that are under way.
   */
  threadEvents(threadId, { after, signal } = {}) {
    const isLast = (event) => event.type === "thread_deleted";
    return this.#stream(`threads/${encodeURIComponent(threadId)}/events`, isLast, after, signal);
  }

  async *#stream(path, isLast, after, signal) {
    for (let failures = 0; ; failures++) {
      const connection = new AbortController();
      try {
        const response = await this.#attempt(path, {
          headers: { "Last-Event-ID": after },
          signal: AbortSignal.any([connection.signal, signal].filter(Boolean)),
        });
        if (response.status === 204) return;
        for await (const event of readEvents(response.body, () => connection.abort())) {
          signal?.throwIfAborted();
          [after, failures] = [event.id, 0];
          yield event;
          if (isLast(event)) return;
        }
      } catch (error) {
        if (!PASSING_STATUSES.includes(error.status)) throw error;
      } finally {
        connection.abort();
      }
      await backOff(failures, signal);
    }
  }

  async #attempt(path, init) {
    const { base, token, userId, send } = this.#options;
    const bearer = typeof token === "function" ? await token() : token;
    const headers = identify(new Headers(present(init.headers)), { token: bearer, userId });
    const response = await send(new URL(path.replace(/^\//, ""), base), { ...init, headers }).catch((cause) => {
      init.signal?.throwIfAborted();
      // To a script, a browser's refusal looks the same as a lost connection.
      const isElsewhere = globalThis.location && location.origin !== base.origin;
      unreachable(cause, isElsewhere ? `, or ${location.origin} is not in its TREADLE_CORS_ORIGINS` : "");
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({})); // a proxy's error page is not JSON
    const { status } = response;
    throw new TreadleError(problem.detail ?? `The server answered ${status}.`, status, problem.code ?? "http_error");
  }
}

/** Messages, kept right from events. One that is still being written has the status `streaming`. */
export class Transcript {
  #messages = new Map();
  #memberRuns = new Set();
  #taskRuns = new Set();

  /** History may overlap the events that are applied later: no text is shown twice. */
  constructor(history = []) {
    for (const message of history) this.add(message);
  }

  /** The thread's messages, oldest first, without those of members and tasks. */
  get messages() {
    const isOwn = ({ run_id }) => !this.#memberRuns.has(run_id) && !this.#taskRuns.has(run_id);
    return [...this.#messages.values()].filter(isOwn).sort(bySequence);
  }

  /** The latest answer, so far. */
  get text() {
    const latest = this.messages.findLast((message) => message.role !== "tool");
    return latest?.role === "assistant" ? latest.content : "";
  }

  get(id) {
    return this.#messages.get(id);
  }

  add(message) {
    this.#messages.set(message.id, message);
  }

  /** Returns the ids of the messages that the event added, changed or removed. */
  apply({ type, run_id, data }) {
    // A task runs beside the thread's turns, so its end says nothing of their drafts.
    if (data.run?.kind === "task") this.#taskRuns.add(run_id);
    const endsAllDrafts = !this.#memberRuns.has(run_id) && !this.#taskRuns.has(run_id);
    switch (type) {
      case "execution_start":
        if (data.run.parent_run_id) this.#memberRuns.add(run_id);
        return [];
      case "llm_stream_chunk":
        return this.#extend(data.message_id, run_id, "content", data.content_chunk);
      case "llm_thinking_chunk":
        return this.#extend(data.message_id, run_id, "reasoning", data.thinking_chunk);
      case "message_created":
        this.add(data.message);
        return [data.message.id];
      case "message_discarded":
        return this.#dropDrafts((draft) => draft.id === data.message_id);
      case "execution_resumed":
      case "execution_complete":
        return this.#dropDrafts((draft) => draft.run_id === run_id || (endsAllDrafts && !this.#taskRuns.has(draft.run_id)));
      case "thread_reset": {
        const ids = this.messages.map(({ id }) => id);
        for (const id of ids) this.#messages.delete(id);
        return ids;
      }
      default:
        return [];
    }
  }

  #extend(id, run_id, field, chunk) {
    const blank = { content: "", reasoning: "", tool_calls: [], attachments: [] };
    const message = this.get(id) ?? { id, run_id, role: "assistant", status: "streaming", ...blank };
    if (message.status !== "streaming") return [];
    this.add({ ...message, [field]: message[field] + chunk });
    return [id];
  }

  #dropDrafts(matches) {
    const drafts = [...this.#messages.values()].filter((message) => message.status === "streaming" && matches(message));
    for (const { id } of drafts) this.#messages.delete(id);
    return drafts.map(({ id }) => id);
  }
}

/** Say in `headers` who is asking. A header holds bytes, so a user's id goes as UTF-8. */
export function identify(headers, { token, userId }) {
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (userId) headers.set("X-User-Id", String.fromCharCode(...new TextEncoder().encode(userId)));
  return headers;
}

/** Orders messages as their thread does. One that is still being written comes last. */
export function bySequence(a, b) {
  return (a.sequence ?? Number.MAX_SAFE_INTEGER) - (b.sequence ?? Number.MAX_SAFE_INTEGER);
}

/** Unlike `crypto.randomUUID`, this also works on a page that is served without TLS. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** An integer too large for a number, such as an id in a tool's arguments, keeps its digits through `JSON.stringify`. */
export function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source }) => (isRounded(value) ? JSON.rawJSON(source) : value));
}

/** Parse server-sent events. A frame that the connection cut short is dropped, and comes again on the next. */
async function* readEvents(body, onSilence) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let id, data;
  for (;;) {
    const timer = setTimeout(onSilence, SILENCE_MS);
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    clearTimeout(timer);
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id:")) id = line.slice(3).trim();
      else if (line.startsWith("data:")) data = line.slice(5);
      else if (data && !line.trim()) {
        yield { ...parseJson(data), id };
        data = undefined;
      }
    }
  }
}

/** Wait longer after each failure, with jitter so that a server's clients do not all return together. */
async function backOff(failures, signal) {
  signal?.throwIfAborted();
  const ms = Math.min(50 * 2 ** failures, 3000) * (0.5 + Math.random() / 2);
  await new Promise((resolve) => setTimeout(resolve, ms));
}

function unreachable(cause, alternative = "") {
  throw Object.assign(new TreadleError(`The server cannot be reached${alternative}.`, 0, "unreachable"), { cause });
}

function present(fields) {
  return Object.entries(fields).filter(([, value]) => value || value === 0);
}
