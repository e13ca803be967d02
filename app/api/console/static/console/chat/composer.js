/** Where a message is written. What was typed stays until the server has it. */

import { fieldDirection } from "../core/direction.js";
import { wording } from "../core/errors.js";
import { parseTyped, pretty } from "../core/json.js";
import { Component, h } from "../core/view.js";
import { chooseFiles, iconButton, onSubmit, select, submitOnEnter } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice, showError } from "../ui/notices.js";
import { readFields, schemaFields, template } from "../ui/schema-form.js";
import { AttachmentChip, fileChip } from "./files.js";

/** Not on a touch screen, where a keyboard would cover the page. */
export function focusComposer() {
  if (!matchMedia("(pointer: fine)").matches) return;
  document.querySelector(".composer :is(textarea, input:not([hidden]), select)")?.focus();
}

/** `run` is the thread's active one, and `onSent` is given the run that a message began. */
export class Composer extends Component {
  isJson = false; // an agent's input is typed as JSON, and not into its form
  #draft;

  mounted() {
    if (this.props.draft.sending?.isOut) this.#send(() => this.props.draft.deliver());
  }

  rendered() {
    if (this.#draft !== this.props.draft) this.listen((this.#draft = this.props.draft), "change");
  }

  render() {
    const { draft, agent, run, chat } = this.props;
    const hasForm = agent.input_schema && !this.isJson;
    const fields = hasForm && schemaFields(agent.input_schema, draft.fields, (fields) => draft.change({ fields }));
    const names = chat.agents.map(({ name }) => [name, name]);
    const attach = () => this.element.querySelector("[type=file]").click();
    // Stop has a place of its own, so that a click on Send which comes twice cannot stop the answer.
    const controls = h(
      "div.composer-controls",
      !agent.input_schema && iconButton("attach", "Attach files", attach),
      chooseFiles((files) => draft.attach(files)),
      select("Agent", names, agent.name, (name) => chat.choose(name), { disabled: names.length < 2 }),
      agent.input_schema &&
        h(
          "button.run-summary",
          { type: "button", onclick: () => this.#toggleJson() },
          hasForm ? "Write JSON" : "Use the form",
        ),
      h("span.spacer"),
      run &&
        run.status !== "paused" &&
        h(
          "button.round.stop",
          { type: "button", ariaLabel: "Stop", title: "Stop (Esc)", onclick: () => this.#stop() },
          icon("stop"),
        ),
      h("button.round", { ariaLabel: "Send", title: "Send (Enter)" }, icon("up")),
    );
    const onsubmit = onSubmit(() => (hasForm || draft.text.trim() || draft.files.length > 0) && this.#submit());
    const files = h(
      "div.files",
      draft.files.map((entry) => h("div", { key: entry.id }, this.#file(entry))),
    );
    return h(
      "div",
      errorNotice(this.failure),
      h("form.composer", { onsubmit, ariaBusy: this.isBusy }, files, fields || this.#box(), controls),
    );
  }

  #box() {
    const { draft, run } = this.props;
    return h("textarea", {
      rows: 1,
      ariaLabel: "Message",
      value: draft.text,
      dir: fieldDirection(draft.text),
      placeholder: this.#placeholder(),
      oninput: ({ target }) => draft.change({ text: target.value }),
      onkeydown: (event) => (event.key === "Escape" && run?.status === "running" ? this.#stop() : submitOnEnter(event)),
      onpaste: (event) => this.#paste(event),
    });
  }

  #placeholder() {
    const { agent, run } = this.props;
    if (run?.status === "paused") return "Decide above, or write to move on";
    return run ? "Write what comes next" : `${agent.input_schema ? "JSON for" : "Message"} ${agent.name}`;
  }

  #file(entry) {
    const { draft } = this.props;
    const { name, file, attachment, failure } = entry;
    const control = iconButton("close", `Remove ${name}`, () => draft.detach(entry));
    if (attachment) return h(AttachmentChip, { attachment, control });
    if (!failure) return fileChip(h("span.spinner"), name, h("small", "Uploading…"), control);
    const retry = file && iconButton("retry", `Upload ${name} again`, () => draft.upload(entry));
    return fileChip(icon("alert"), name, h("small.error-text", { role: "alert" }, wording(failure)), retry, control);
  }

  #toggleJson() {
    const { draft, agent } = this.props;
    if (!this.isJson && !draft.text.trim()) draft.change({ text: pretty(template(agent.input_schema)) });
    this.update({ isJson: !this.isJson });
  }

  #submit() {
    const { draft, agent, chat } = this.props;
    const makeRequest = (text, attachments) => {
      const readInput = () =>
        this.isJson ? parseTyped(text, `The input of ${agent.name}`) : readFields(agent.input_schema, draft.fields);
      return chat.requestFor(agent, text, attachments, readInput);
    };
    this.#send(() => draft.send(chat.threadId, makeRequest));
  }

  #send(deliver) {
    this.attempt(async () => this.props.onSent(await deliver().catch((error) => this.props.chat.refused(error))));
  }

  #stop() {
    if (this.element.querySelector(".stop:focus-visible")) focusComposer();
    this.props.chat.cancel(this.props.run).catch(showError);
  }

  /** A spreadsheet puts both its text and a picture of it on the clipboard; the text is what was meant. */
  #paste(event) {
    const { files, types } = event.clipboardData;
    if (files.length === 0 || types.includes("text/plain")) return;
    event.preventDefault();
    this.props.draft.attach([...files]);
  }
}
