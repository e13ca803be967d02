/** The files of a message that is not sent yet. Each is uploaded as soon as it is chosen. */

import { api } from "./api.js";
import { attachmentChip, fileChip } from "./attachment.js";
import { fill, h, iconButton } from "./dom.js";
import { icon } from "./icons.js";

export class Uploads {
  element = h("div.files");
  #entries = new Set();

  get isEmpty() {
    return this.#entries.size === 0;
  }

  add(files) {
    for (const file of files) {
      const entry = { file, slot: this.element.appendChild(h("div")), abort: new AbortController() };
      this.#entries.add(entry);
      this.#upload(entry);
    }
  }

  /** Wait for the uploads, hand their ids to `send`, and let go of them once that has succeeded. */
  async sendWith(send) {
    await Promise.all([...this.#entries].map((entry) => entry.done));
    const entries = [...this.#entries];
    const missing = entries.find((entry) => !entry.attachment);
    if (missing) throw new Error(`${missing.file.name} is not uploaded. Try it again, or remove it.`);
    await send(entries.map(({ attachment }) => ({ id: attachment.id })));
    for (const entry of entries) this.#remove(entry);
  }

  #upload(entry) {
    const { file, slot, abort } = entry;
    const remove = iconButton("close", `Remove ${file.name}`, () => this.#discard(entry));
    const retry = iconButton("retry", `Upload ${file.name} again`, () => this.#upload(entry));
    fill(slot, fileChip(h("span.spinner"), file.name, h("small", "Uploading…"), remove));
    entry.done = api.upload(file, { signal: abort.signal }).then(
      (attachment) => {
        entry.attachment = attachment;
        fill(slot, attachmentChip(attachment, remove));
      },
      (error) => {
        const note = h("small.error-text", { role: "alert" }, error.message);
        fill(slot, fileChip(icon("alert"), file.name, note, retry, remove));
      },
    );
  }

  /** The server clears away uploads that no message uses. */
  #discard(entry) {
    entry.abort.abort();
    this.#remove(entry);
  }

  #remove(entry) {
    this.#entries.delete(entry);
    entry.slot.remove();
  }
}

/** Make `element` take dropped files. */
export function acceptDrops(element, onFiles) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  element.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    element.classList.add("dropping");
  };
  element.ondragleave = (event) => element.contains(event.relatedTarget) || element.classList.remove("dropping");
  element.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    element.classList.remove("dropping");
    onFiles(event.dataTransfer.files);
  };
}
