/** Keeps a Conversation level with the server: pages of history, and the events of the unfinished run. */

import { api, threadPath } from "./api.js";
import { renderAll } from "./markdown.js";

const PAGE = 60;

export class ThreadFeed {
  #path;
  #conversation;
  #signal;
  #onChange;
  #runs = new Map();
  #reading; // { runId, after }: the run whose events were begun and have not ended
  #earlier; // cursors of the next older pages, once the first are loaded: { messages, runs }
  #isSyncing = false;
  #isStale = false;

  /** `onChange` is called with the thread, if it was just read, whenever it or its runs may have changed. */
  constructor(threadId, conversation, { signal, onChange }) {
    this.#path = threadPath(threadId);
    this.#conversation = conversation;
    this.#signal = signal;
    this.#onChange = onChange;
  }

  get hasEarlier() {
    return Boolean(this.#earlier?.messages);
  }

  get latestRun() {
    return this.#rootRuns.at(-1);
  }

  /** The run that holds the thread, or is next to. */
  get activeRun() {
    return this.#rootRuns.find((run) => ["queued", "running", "paused"].includes(run.status));
  }

  runOf(message) {
    return this.#runs.get(message.run_id);
  }

  /** Show a run that a request has just returned. */
  noteRun(run) {
    this.#showRuns([run]);
    this.#onChange();
  }

  /** Catch up, then follow runs until the thread is idle or paused. A call during another makes that one look again. */
  async sync() {
    this.#isStale = true;
    if (this.#isSyncing) return;
    this.#isSyncing = true;
    try {
      while (this.#isStale) {
        this.#isStale = false;
        await this.#refresh();
        // A run that ended since its pause is still read to its end: only its events tell what its members did.
        const run = this.#runs.get(this.#reading?.runId) ?? this.activeRun;
        if (run && ((await this.#follow(run)) || run.status !== "paused")) this.#isStale = true;
      }
    } finally {
      this.#isSyncing = false;
    }
  }

  /** Fetch the next older page. Returns a function that draws it, so that the caller can hold its scroll position. */
  async fetchEarlier() {
    const page = await this.#messagePage(this.#earlier.messages);
    await this.#findRunsOf(page.data);
    const draw = await this.#prepare(page.data);
    this.#earlier.messages = page.next_cursor;
    return draw;
  }

  async loadMember(run) {
    for (let cursor; cursor !== null;) {
      const page = await this.#get(`runs/${run.id}/messages`, { limit: 200, cursor });
      (await this.#prepare(page.data))();
      cursor = page.next_cursor;
    }
  }

  get #rootRuns() {
    const roots = [...this.#runs.values()].filter((run) => !run.parent_run_id);
    return roots.sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  }

  async #refresh() {
    // Runs before messages: a run that ends in between is then still followed, and its end is not missed.
    const [thread, runs] = await Promise.all([this.#get(this.#path), this.#runPage()]);
    let page = await this.#messagePage();
    const messages = page.data;
    const leavesGap = () => page.next_cursor && !page.data.some((message) => this.#conversation.has(message));
    while (this.#earlier && leavesGap()) {
      page = await this.#messagePage(page.next_cursor);
      messages.push(...page.data);
    }
    this.#earlier ??= { messages: page.next_cursor, runs: runs.next_cursor };
    const draw = await this.#prepare(messages);
    this.#showRuns(runs.data);
    draw();
    this.#onChange(thread);
    await this.#findRunsOf(messages);
  }

  /** Returns whether there was anything new. */
  async #follow(run) {
    const reading = (this.#reading ??= { runId: run.id });
    const { after } = reading;
    for await (const event of api.events(run.id, { after, signal: this.#signal })) {
      reading.after = event.id;
      this.#conversation.apply(event);
      if (event.type === "execution_complete" && event.run_id === run.id) this.noteRun(event.data.run);
    }
    if (this.#runs.get(run.id).finished_at) this.#reading = undefined;
    return reading.after !== after;
  }

  async #findRunsOf(messages) {
    while (this.#earlier.runs && messages.some((message) => message.run_id && !this.runOf(message))) {
      const page = await this.#runPage(this.#earlier.runs);
      this.#earlier.runs = page.next_cursor;
      this.#showRuns(page.data);
    }
  }

  #showRuns(runs) {
    const wasLatest = this.latestRun;
    // A slow answer may describe a run as it was before it ended.
    for (const run of runs) if (!this.#runs.get(run.id)?.finished_at) this.#runs.set(run.id, run);
    const { latestRun } = this;
    for (const { id } of wasLatest ? [...runs, wasLatest] : runs) {
      this.#conversation.showRun(this.#runs.get(id), id === latestRun?.id);
    }
  }

  /** Render the new messages' Markdown first, so that they appear whole and at once. */
  async #prepare(messages) {
    const fresh = messages.filter((message) => !this.#conversation.has(message));
    const answers = fresh.filter((message) => message.role === "assistant");
    const rendered = await renderAll(answers.map((message) => message.content));
    this.#signal.throwIfAborted();
    return () => fresh.forEach((message) => this.#conversation.addMessage(message, rendered[answers.indexOf(message)]));
  }

  #messagePage(cursor) {
    return this.#get(`${this.#path}/messages`, { order: "desc", limit: PAGE, cursor });
  }

  #runPage(cursor) {
    return this.#get(`${this.#path}/runs`, { members: true, limit: PAGE, cursor });
  }

  #get(path, query) {
    return api.request("GET", path, { query, signal: this.#signal });
  }
}
