/** Draws a thread from its messages, runs and events. Any of them may come twice, or out of order. */

import { Transcript } from "../client.js";
import { h } from "./dom.js";
import { MessageList } from "./message-list.js";
import { RunFooter } from "./run-footer.js";
import { ToolCall } from "./tool-call.js";

export class Conversation {
  #transcript = new Transcript();
  #actions;
  #thread;
  #members = new Map(); // a MessageList by the member's run
  #calls = new Map();
  #footers = new Map();
  #latestRunId;
  #tail = h("div.foot"); // for the footer of a run that has no message yet

  /** `actions` has what a MessageList and a RunFooter take, and `loadMember(run)`. */
  constructor(actions) {
    this.#actions = actions;
    this.#thread = new MessageList({ ...actions, toolCall: (id) => this.#toolCall(id) });
    this.element = h("div.conversation", { role: "log", ariaLabel: "Conversation" }, this.#thread.element, this.#tail);
  }

  has(message) {
    return this.#transcript.get(message.id)?.status === message.status;
  }

  addMessage(message, rendered) {
    this.#transcript.add(message);
    this.#draw(message, rendered);
  }

  showRun(run, isLatest) {
    if (run.parent_run_id) return this.#nest(run, () => this.#actions.loadMember(run));
    if (isLatest) this.#latestRunId = run.id;
    if (!this.#footers.has(run.id)) this.#footers.set(run.id, new RunFooter(this.#actions));
    this.#footers.get(run.id).update(run, isLatest);
    this.#placeFooter(run.id);
    for (const { tool_call_id } of run.pause?.pending ?? []) this.#toolCall(tool_call_id).showWaiting();
  }

  apply(event) {
    const { type, data } = event;
    if (type === "execution_start" && data.run.parent_run_id) this.#nest(data.run);
    if (type === "tool_executing" || type === "tool_progress") this.#toolCall(data.tool_call_id).showRunning(data);
    for (const id of this.#transcript.apply(event)) {
      const message = this.#transcript.get(id);
      if (message) this.#draw(message);
      else this.#erase(id);
    }
  }

  #draw(message, rendered) {
    if (message.role === "tool") return this.#toolCall(message.tool_call_id).finish(message);
    (this.#members.get(message.run_id) ?? this.#thread).put(message, rendered);
    this.#placeFooter(message.run_id);
  }

  #erase(id) {
    for (const list of [this.#thread, ...this.#members.values()]) list.remove(id);
    for (const runId of this.#footers.keys()) this.#placeFooter(runId);
  }

  #placeFooter(runId) {
    const footer = this.#footers.get(runId)?.element;
    if (!footer) return;
    const foot = this.#thread.footOf(runId) ?? (runId === this.#latestRunId ? this.#tail : undefined);
    if (!foot) footer.remove();
    else if (footer.parentNode !== foot) foot.append(footer);
  }

  #nest(run, load) {
    if (load && this.#members.has(run.id)) return;
    if (!this.#members.has(run.id))
      this.#members.set(run.id, new MessageList({ toolCall: (id) => this.#toolCall(id) }));
    this.#toolCall(run.parent_tool_call_id).nest(this.#members.get(run.id).element, load);
  }

  /** A result may be loaded before its call is, so whichever comes first makes the card. */
  #toolCall(id) {
    if (!this.#calls.has(id)) this.#calls.set(id, new ToolCall());
    return this.#calls.get(id);
  }
}
