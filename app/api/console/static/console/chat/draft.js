/** A message that is not sent yet, with its files. It outlasts a reload, and a visit to another page. */

import { randomId } from "../../client.js";
import { api } from "../core/api.js";
import { tabStore } from "../core/storage.js";

const drafts = new Map();
const INTERRUPTED = { message: "The upload was interrupted. Attach it again." };

/** Dispatches `change`. */
export class Draft extends EventTarget {
  text = "";
  fields = {}; // what is typed in an agent's form
  files = []; // { id, name, attachment?, failure? }, and in this page's life `file`, `done` and `abort`
  sending; // { threadId, request, key, text, fileIds, isOut }: the last request, until the server has answered it
  #name;

  static of(name) {
    if (!drafts.has(name)) drafts.set(name, new Draft(name));
    return drafts.get(name);
  }

  constructor(name) {
    super();
    this.#name = `draft:${name}`;
    Object.assign(this, tabStore.get(this.#name));
    for (const entry of this.files) if (!entry.attachment) entry.failure = INTERRUPTED;
  }

  change(changes) {
    const { text, fields, sending } = Object.assign(this, changes);
    const files = this.files.map(({ id, name, attachment }) => ({ id, name, attachment }));
    tabStore.set(this.#name, { text, fields, files, sending });
    this.dispatchEvent(new Event("change"));
  }

  /** Give what is left to another draft, once a new thread has its id. */
  moveTo(other) {
    other.change({ text: this.text, fields: this.fields, files: this.files });
    for (const entry of this.files) entry.done?.then(() => other.change());
    this.change({ text: "", fields: {}, files: [] });
  }

  /** Each is uploaded as soon as it is chosen. */
  attach(files) {
    const entries = files.map((file) => ({ id: randomId(), name: file.name, file }));
    this.files = [...this.files, ...entries];
    for (const entry of entries) this.upload(entry);
  }

  upload(entry) {
    Object.assign(entry, { abort: new AbortController(), failure: undefined });
    entry.done = api
      .upload(entry.file, { signal: entry.abort.signal })
      .then((attachment) => (entry.attachment = attachment))
      .catch((failure) => (entry.failure = failure))
      .then(() => this.change());
    this.change();
  }

  /** The server clears away uploads that no message uses. */
  detach(entry) {
    entry.abort?.abort();
    this.change({ files: this.files.filter((other) => other !== entry) });
  }

  /** Wait for the uploads, and start the run that `makeRequest(text, attachments)` describes. */
  async send(threadId, makeRequest) {
    const [text, files] = [this.text, this.files];
    await Promise.all(files.map((entry) => entry.done));
    const kept = files.filter((entry) => this.files.includes(entry));
    const missing = kept.find((entry) => !entry.attachment);
    if (missing) throw new Error(`${missing.name} is not uploaded. Try it again, or remove it.`);
    const request = makeRequest(
      text,
      kept.map(({ attachment }) => ({ id: attachment.id })),
    );
    // A request that got no answer may have arrived. Sent again under the same key, it joins the run that it began.
    const content = ({ agent, message, input }) => JSON.stringify([agent, message, input]);
    const isRepeat = this.sending && content(this.sending.request) === content(request);
    if (!isRepeat) this.sending = { threadId, request, key: randomId(), text, fileIds: kept.map(({ id }) => id) };
    return this.deliver();
  }

  /** Send the request that is noted, as after a reload that came while it was out. What it carried is then let go. */
  async deliver() {
    const { threadId, request, key, text, fileIds } = this.sending;
    this.change({ sending: { ...this.sending, isOut: true } });
    const run = await api.start(threadId, request, { key }).catch((error) => {
      const isRefused = error.status >= 400 && error.status < 500;
      this.change({ sending: isRefused ? undefined : this.sending && { ...this.sending, isOut: false } });
      throw error;
    });
    if (this.sending?.key !== key) return run;
    this.change({
      text: this.text.startsWith(text) ? this.text.slice(text.length) : this.text, // the user may have typed on
      fields: {},
      files: this.files.filter(({ id }) => !fileIds.includes(id)),
      sending: undefined,
    });
    return run;
  }
}
