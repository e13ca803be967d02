/**
 * All that is known of a thread: a slice of its messages, their runs, and what the events say is going on.
 * Views are drawn from this alone. It does no requests, and any fact may reach it twice.
 */

import { bySequence, Transcript } from "../../client.js";

const UNFINISHED = ["queued", "running", "paused", "waiting"];

export const isUnfinished = (run) => UNFINISHED.includes(run.status);
const isTurn = (run) => run.kind === "turn" && !run.parent_run_id;
export const isQuestion = ({ role }) => role === "user" || role === "task";

/** Dispatches `change`. `revision` counts all changes but the growth of a text, so that views can skip those. */
export class Conversation extends EventTarget {
  revision = 0;
  thread;
  first = 1; // the slice's sequences
  last = 0;
  isAtEnd = true; // the slice holds the newest message, so new ones join it
  runs = new Map();
  branches = [];
  summary;
  results = new Map(); // tools' messages, by call
  progress = new Map(); // the data of each running call's last event
  decided = new Map(); // the actions that this page has sent, by call
  #stored = new Map(); // the slice's messages
  #apart = new Map(); // members' messages, and all that are still being written
  #activities = new Map();
  #unansweredRunId;
  #transcript = new Transcript();

  /** The slice's messages, and after them any that a turn is writing. */
  get messages() {
    const drafts = [...this.#apart.values()].filter((message) => this.isAtEnd && this.#isOfTurn(message.run_id));
    return [...[...this.#stored.values()].sort(bySequence), ...drafts];
  }

  /** Turns that are to be shown though they may have no message: those under way or in line, oldest first. */
  get openTurns() {
    const isOpen = (run) => isTurn(run) && (isUnfinished(run) || run.id === this.#unansweredRunId);
    return [...this.runs.values()].filter(isOpen).sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  /** The turn that holds the thread, or is next to. */
  get activeRun() {
    const unfinished = this.openTurns.filter(isUnfinished);
    return unfinished.find((run) => run.status !== "queued") ?? unfinished[0];
  }

  get tasks() {
    return [...this.runs.values()].filter((run) => run.task);
  }

  messagesOf(member) {
    return [...this.#apart.values()].filter((message) => message.run_id === member.id).sort(bySequence);
  }

  /** The run that a call, or a workflow's step, has handed its work to. */
  childOf(runId, callId) {
    return [...this.runs.values()].findLast((run) => run.parent_run_id === runId && run.parent_tool_call_id === callId);
  }

  rootOf(runId) {
    const run = this.runs.get(runId);
    return run?.parent_run_id ? this.rootOf(run.parent_run_id) : run;
  }

  /** What a run's events have told: its `last` one, a workflow's `steps`, what it `emitted`, and the model's troubles. */
  activityOf(runId) {
    if (!this.#activities.has(runId)) this.#activities.set(runId, { steps: new Map(), emitted: new Map() });
    return this.#activities.get(runId);
  }

  change(fields) {
    Object.assign(this, fields);
    this.revision++;
    this.dispatchEvent(new Event("change"));
  }

  /** Show these messages in place of those held. */
  replaceSlice(slice) {
    this.#stored.clear();
    [this.first, this.last] = [slice.first, slice.last];
    this.extendSlice(slice);
  }

  extendSlice({ thread, first, last, messages, runs, unanswered_run_id }) {
    if (last >= this.last) this.isAtEnd = last >= thread.message_count;
    if (last) [this.first, this.last] = [Math.min(this.first, first), Math.max(this.last, last)];
    for (const message of messages) this.#store(message);
    this.#unansweredRunId = unanswered_run_id;
    this.addRuns(runs);
    this.change({ thread });
  }

  /** Take in the thread's newest messages. Earlier ones stay if these go on from them, as they do unless edited. */
  updateSlice(slice) {
    if (!this.isAtEnd) return this.extendSlice({ ...slice, last: 0, messages: [] });
    if (!this.#stored.has(slice.messages[0]?.id)) return this.replaceSlice(slice);
    const ids = new Set(slice.messages.map(({ id }) => id));
    for (const { id, sequence } of this.#stored.values())
      if (sequence >= slice.first && !ids.has(id)) this.#stored.delete(id);
    this.last = slice.last;
    this.extendSlice(slice);
  }

  /** A slow answer may describe a run as it was before it ended. */
  addRuns(runs) {
    for (const run of runs) {
      if (!isUnfinished(run)) this.#dropDrafts((draft) => draft.run_id === run.id);
      if (!isUnfinished(run) || !this.runs.get(run.id)?.finished_at) this.runs.set(run.id, run);
    }
    this.change();
  }

  /** Runs that have ended unseen, and have no message here. */
  removeRuns(runs) {
    for (const { id } of runs) this.runs.delete(id);
    this.change();
  }

  addMessages(messages) {
    for (const message of messages) this.#add(message);
    this.change();
  }

  /** Before a stream that will tell them again from their start. */
  forgetDrafts() {
    this.#dropDrafts(() => true);
    this.#transcript = new Transcript([...this.#stored.values(), ...this.#apart.values()]);
    this.change();
  }

  apply(event) {
    const { type, run_id, data } = event;
    if (type === "execution_complete" || (type === "execution_start" && !this.runs.has(run_id)))
      this.addRuns([data.run]);
    this.#noteActivity(event);
    const isRepeat = type === "message_created" && this.#stored.has(data.message.id);
    for (const id of isRepeat ? [] : this.#transcript.apply(event)) {
      const message = this.#transcript.get(id);
      if (message) this.#add(message);
      else this.#apart.delete(id);
    }
    if (type.endsWith("_chunk")) this.dispatchEvent(new Event("change"));
    else this.change();
  }

  #noteActivity(event) {
    const { type, run_id, timestamp, data } = event;
    const activity = Object.assign(this.activityOf(run_id), { last: event });
    if (type === "llm_request") activity.model = data.model;
    else if (type === "llm_retry") activity.retry = data;
    else if (type === "llm_response") activity.retry = undefined;
    else if (type === "media_omitted") activity.omitted = data.attachment_ids;
    else if (type === "custom") activity.emitted.set(JSON.stringify([timestamp, data]), data);
    else if (type === "history_trimmed") activity.trimmed = data;
    else if (type === "tool_executing" || type === "tool_progress")
      this.progress.set(data.tool_call_id, { run_id, ...data });
    else if (type === "step_started") activity.steps.set(data.name, { ...data, started_at: timestamp });
    else if (type === "step_completed") {
      activity.steps.set(data.name, { ...activity.steps.get(data.name), ...data, finished_at: timestamp });
    }
  }

  #isOfTurn(runId) {
    const run = this.runs.get(runId);
    return !run || isTurn(run);
  }

  #add(message) {
    const run = this.runs.get(message.run_id);
    if (message.status === "streaming")
      return this.rootOf(run?.id)?.finished_at || this.#apart.set(message.id, message);
    if (run?.task) return; // its call is the turn's too, and its result comes as a message of the thread
    if (run?.parent_run_id) {
      this.#apart.set(message.id, this.#index(message));
    } else if (this.isAtEnd && message.sequence >= this.first) {
      this.last = Math.max(this.last, message.sequence);
      this.#store(message);
    } else this.#apart.delete(message.id);
  }

  #store(message) {
    this.#apart.delete(message.id);
    this.#stored.set(message.id, this.#index(message));
  }

  #index(message) {
    this.#transcript.add(message);
    if (message.role === "tool") this.results.set(message.tool_call_id, message);
    return message;
  }

  #dropDrafts(matches) {
    for (const draft of this.#apart.values())
      if (draft.status === "streaming" && matches(draft)) this.#apart.delete(draft.id);
  }
}
