/** The messages of a thread or of a member's run, kept in order whatever order they arrive in. */

import { bySequence } from "../client.js";
import { h } from "./dom.js";
import { AssistantMessage, UserMessage } from "./message.js";

export class MessageList {
  element = h("div.messages");
  #entries = []; // { message, view }, in order; searched from the end, where nearly every change is
  #context;

  /** `context` has `toolCall(id)`, and on a thread `onEdit(message, text)` and `onRegenerate(message)`. */
  constructor(context) {
    this.#context = context;
  }

  put(message, rendered) {
    const entry = this.#find(message.id) ?? { view: this.#makeView(message) };
    const moves = !entry.message || entry.message.sequence !== message.sequence;
    entry.message = message;
    entry.view.update(message, rendered);
    if (moves) this.#place(entry);
  }

  remove(id) {
    const entry = this.#find(id);
    entry?.view.element.remove();
    this.#entries = this.#entries.filter((other) => other !== entry);
  }

  /** The foot of a run's last message. */
  footOf(runId) {
    return this.#entries.findLast(({ message }) => message.run_id === runId)?.view.foot;
  }

  #find(id) {
    return this.#entries.findLast(({ message }) => message.id === id);
  }

  #makeView({ role }) {
    return role === "user" ? new UserMessage(this.#context) : new AssistantMessage(this.#context);
  }

  #place(entry) {
    const others = this.#entries.filter((other) => other !== entry);
    const index = others.findLastIndex(({ message }) => bySequence(message, entry.message) <= 0) + 1;
    // Moving an element, even to where it is, would lose the reader's selection and focus.
    if (this.#entries[index] !== entry)
      this.element.insertBefore(entry.view.element, others[index]?.view.element ?? null);
    this.#entries = others.toSpliced(index, 0, entry);
  }
}
