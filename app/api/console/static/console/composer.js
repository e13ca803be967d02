/** Where a message is written. What was typed stays until the server has it, also across a reload. */

import { h, iconButton, submitOnEnter } from "./dom.js";
import { icon } from "./icons.js";
import { attempt } from "./notices.js";
import { tabStore } from "./storage.js";
import { Uploads } from "./uploads.js";

export class Composer {
  uploads = new Uploads();
  #agents;
  #draftName;
  #run;
  #failure = h("div");
  #text = h("textarea", { rows: 1, ariaLabel: "Message" });
  #picker = h("select", { ariaLabel: "Agent" });
  #send = h("button.round", { ariaLabel: "Send", title: "Send (Enter)" }, icon("up"));
  #stop = h("button.round", { type: "button", ariaLabel: "Stop", title: "Stop (Esc)" }, icon("stop"));

  constructor({ agents, draftName, onSend, onStop, onAgent }) {
    this.#agents = agents;
    this.#draftName = `draft:${draftName}`;
    this.#picker.append(...agents.map(({ name }) => new Option(name, name)));
    this.#picker.disabled = agents.length < 2;
    this.#picker.onchange = () => {
      this.#draw();
      onAgent(this.agent);
    };
    this.#stop.onclick = onStop;
    Object.assign(this.#text, {
      value: tabStore.get(this.#draftName) ?? "",
      oninput: () => this.#saveDraft(),
      onkeydown: (event) => (event.key === "Escape" && this.#isWorking ? onStop() : submitOnEnter(event)),
      onpaste: (event) => this.#paste(event),
    });
    const chooser = h("input", { type: "file", multiple: true, hidden: true });
    chooser.onchange = () => {
      this.uploads.add(chooser.files);
      chooser.value = "";
    };
    const attach = iconButton("attach", "Attach files", () => chooser.click());
    const controls = h("div.composer-controls", attach, chooser, this.#picker, this.#stop, this.#send);
    const form = h("form.composer", this.uploads.element, this.#text, controls);
    form.onsubmit = (event) => {
      event.preventDefault();
      const isBlank = !this.#text.value.trim() && this.uploads.isEmpty;
      if (!isBlank && !this.#isWorking) attempt(form, this.#failure, () => this.#submit(onSend));
    };
    this.element = h("div.composer-dock", this.#failure, form);
    this.#draw();
  }

  get agent() {
    return this.#agents[this.#picker.selectedIndex];
  }

  choose(name) {
    if (this.#agents.some((agent) => agent.name === name)) this.#picker.value = name;
    this.#draw();
  }

  /** `run` is the thread's unfinished run, if it has one. */
  showRun(run) {
    this.#run = run;
    this.#draw();
  }

  /** Keep the draft under another name, once a new thread has its id. */
  renameDraft(draftName) {
    tabStore.set(this.#draftName, "");
    this.#draftName = `draft:${draftName}`;
  }

  /** On a touch screen, focus would cover the page with a keyboard. */
  focus() {
    if (matchMedia("(pointer: fine)").matches) this.#text.focus();
  }

  get #isWorking() {
    return Boolean(this.#run) && this.#run.status !== "paused";
  }

  #draw() {
    this.#send.hidden = this.#isWorking;
    this.#stop.hidden = !this.#isWorking;
    const { name, input_schema } = this.agent;
    const fields = Object.keys(input_schema?.properties ?? {}).map((field) => `"${field}": …`);
    if (this.#run?.status === "paused") this.#text.placeholder = "Decide above, or write to move on";
    else this.#text.placeholder = input_schema ? `JSON for ${name}: {${fields.join(", ")}}` : `Message ${name}`;
  }

  async #submit(onSend) {
    const sent = this.#text.value;
    await this.uploads.sendWith((attachments) => onSend(sent, attachments));
    // The user may have typed on while the request was out.
    if (this.#text.value.startsWith(sent)) this.#text.value = this.#text.value.slice(sent.length);
    this.#saveDraft();
    this.focus();
  }

  /** A spreadsheet puts both its text and a picture of it on the clipboard; the text is what was meant. */
  #paste(event) {
    const { files, types } = event.clipboardData;
    if (files.length === 0 || types.includes("text/plain")) return;
    event.preventDefault();
    this.uploads.add(files);
  }

  #saveDraft() {
    tabStore.set(this.#draftName, this.#text.value);
  }
}
