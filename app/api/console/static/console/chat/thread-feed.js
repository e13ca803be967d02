/** Keeps a Conversation level with the server, by slices of messages and one stream of events. */

import { api, get, getAll, onReconnect, path } from "../core/api.js";
import { claimStream, streamPermit } from "../core/stream-permit.js";
import { prerender } from "../ui/markdown.js";
import { isUnfinished } from "./conversation.js";

const POLL_MS = 2000; // for a tab that may hold no stream
const CHANGES_OF_STATE = /^(execution_|thread_opened|history_summarized)/;

export class ThreadFeed {
  #id;
  #conversation;
  #signal;
  #onFailure;
  #line = Promise.resolve(); // slices and events take turns, so that an older never overwrites a newer
  #dueRefresh;
  #stream = new AbortController();
  #isFollowing = false;
  #ownRunId; // started or continued by this page
  #source; // of the events that were applied last: a run's id, or "thread"
  #cursors = new Map(); // by source

  /** `onFailure` is given an error, and then nothing once all is well again. */
  constructor(threadId, conversation, { signal, onFailure }) {
    [this.#id, this.#conversation, this.#signal, this.#onFailure] = [threadId, conversation, signal, onFailure];
    const wake = () => conversation.thread && !document.hidden && this.refresh();
    addEventListener("streampermit", wake, { signal });
    onReconnect(signal, wake);
    const poll = setInterval(() => streamPermit().aborted && wake(), POLL_MS);
    signal.addEventListener("abort", () => clearInterval(poll));
  }

  /** Show the slice that `query` names: `{ around }` a message, `{ after }` a sequence, or else the newest. */
  open(query) {
    claimStream();
    return this.#load(query, (slice) => this.#conversation.replaceSlice(slice), { withExtras: true });
  }

  loadEarlier() {
    return this.#load({ before: this.#conversation.first }, (slice) => this.#conversation.extendSlice(slice));
  }

  loadLater() {
    return this.#load({ after: this.#conversation.last }, (slice) => this.#conversation.extendSlice(slice));
  }

  /** Calls that come before it has begun share it. */
  refresh() {
    const show = (slice) => this.#conversation.updateSlice(slice);
    const onStart = () => (this.#dueRefresh = undefined);
    return (this.#dueRefresh ??= this.#load({}, show, { withExtras: true, onStart }));
  }

  /** Show a run that a request has just returned. Its own stream is quicker than the thread's, where it is all there is. */
  watch(run) {
    const { activeRun, tasks } = this.#conversation;
    this.#conversation.addRuns([run]);
    const shown = this.#conversation.isAtEnd ? this.refresh() : this.open();
    const isNext = !activeRun || activeRun.id === run.id || activeRun.status === "paused";
    if (isUnfinished(run) && isNext && !tasks.some(isUnfinished)) {
      this.#ownRunId = run.id;
      this.#stream.abort();
    }
    return shown;
  }

  async loadMember(run) {
    const messages = await getAll(path`runs/${run.id}/messages`, {}, this.#signal);
    await prerenderAnswers(messages);
    this.#conversation.addMessages(messages);
  }

  /** What does not fit in the result is read from the run's stream. One that has not ended is being streamed anyway. */
  async loadEvents(run) {
    const signal = this.#signal;
    const result = await get(path`runs/${run.id}/result`, undefined, signal);
    const { events, more_events_after: after } = result.execution;
    if (!after || isUnfinished(result.run)) return events;
    for await (const event of api.events(run.id, { after, signal }))
      if (!event.type.endsWith("_chunk")) events.push(event);
    return events;
  }

  #inTurn(action) {
    return (this.#line = this.#line.then(action).catch((error) => this.#fail(error)));
  }

  #fail(error) {
    if (!this.#signal.aborted) this.#onFailure(error);
  }

  #load(query, show, { withExtras = false, onStart } = {}) {
    return this.#inTurn(async () => {
      onStart?.();
      const unfinished = [...this.#conversation.runs.values()].filter((run) => isUnfinished(run) && !run.parent_run_id);
      const slice = get(path`console/threads/${this.#id}`, query, this.#signal).then(async (slice) => {
        await prerenderAnswers(slice.messages);
        return slice;
      });
      const [loaded, extras] = await Promise.all([slice, withExtras && this.#extras()]);
      show(loaded);
      this.#conversation.removeRuns(unfinished.filter(({ id }) => !loaded.runs.some((run) => run.id === id)));
      this.#conversation.change(extras);
      this.#onFailure(undefined);
      this.#follow();
    });
  }

  async #extras() {
    const [branches, summary] = await Promise.all([
      getAll(path`threads/${this.#id}/versions`, { limit: 1000 }, this.#signal),
      get(path`threads/${this.#id}/summary`, undefined, this.#signal).catch(() => this.#conversation.summary),
    ]);
    return { branches, summary };
  }

  async #follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    try {
      while (!this.#signal.aborted && !streamPermit().aborted) {
        const signal = AbortSignal.any([(this.#stream = new AbortController()).signal, this.#signal, streamPermit()]);
        await this.#read(this.#ownRunId, signal).catch((error) => signal.aborted || Promise.reject(error));
      }
    } catch (error) {
      this.#ownRunId = undefined;
      this.#fail(error.code === "run_not_found" ? { code: "thread_not_found" } : error);
    }
    this.#isFollowing = false;
  }

  /** One run's events until it rests, or else the thread's. */
  async #read(runId, signal) {
    const source = runId ?? "thread";
    const after = this.#cursors.get(source) ?? (runId ? undefined : "now");
    if (source !== this.#source || after === "now") await this.#inTurn(() => this.#conversation.forgetDrafts());
    this.#source = source;
    for await (const event of runId
      ? api.events(runId, { after, signal })
      : api.threadEvents(this.#id, { after, signal })) {
      if (event.type === "thread_deleted") throw Object.assign(new Error("Deleted."), { code: "thread_not_found" });
      // After an edit the stream would send every message again, where one slice is enough.
      if (event.type === "thread_reset") return this.#cursors.delete(source);
      this.#cursors.set(source, event.id);
      if (event.run_id) await this.#inTurn(() => this.#conversation.apply(event));
      if (!event.run_id || CHANGES_OF_STATE.test(event.type)) this.refresh();
      if (runId && event.type === "execution_waiting") break;
    }
    if (!signal.aborted && this.#ownRunId === runId) this.#ownRunId = undefined;
  }
}

export function prerenderAnswers(messages) {
  return prerender(messages.filter(({ role }) => role === "assistant").map(({ content }) => content));
}
