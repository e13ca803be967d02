/** One message on the page. Each view has an `element`, a `foot` for its run's footer, and `update(message)`. */

import { attachmentList } from "./attachment.js";
import { copyButton } from "./copy.js";
import { button, fill, fold, h, iconButton, submitOnEnter } from "./dom.js";
import { Prose } from "./markdown.js";
import { attempt } from "./notices.js";

export class UserMessage {
  foot = h("div.foot");
  #body = h("div.said");
  #message;
  #onEdit;

  constructor({ onEdit }) {
    this.#onEdit = onEdit;
    this.element = h("article.message.user", { ariaLabel: "User" }, this.#body, this.foot);
  }

  update(message) {
    const isNew = !this.#message;
    this.#message = message;
    if (isNew) this.#show();
  }

  #show() {
    const { content, attachments } = this.#message;
    const edit = this.#onEdit && iconButton("edit", "Edit message", () => this.#edit());
    const actions =
      edit &&
      h(
        "div.actions",
        copyButton("Copy message", () => content),
        edit,
      );
    fill(this.#body, attachmentList(attachments), h("div.said-row", actions, content && h("div.bubble", content)));
    return edit;
  }

  #edit() {
    const close = () => this.#show().focus();
    const onkeydown = (event) => (event.key === "Escape" ? close() : submitOnEnter(event));
    const text = h("textarea", { value: this.#message.content, ariaLabel: "Edited message", onkeydown });
    const failure = h("div");
    const hint = h("small.muted", "Goes on in a new thread. This one stays as it is.");
    const buttons = h("div.buttons", hint, button("Cancel", close), h("button.button.primary", "Send edit"));
    const form = h("form.editor", text, failure, buttons);
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt(form, failure, () => this.#onEdit(this.#message, text.value));
    };
    fill(this.#body, attachmentList(this.#message.attachments), form);
    text.focus();
  }
}

export class AssistantMessage {
  foot = h("div.foot");
  #message;
  #context;
  #prose = new Prose();
  #reasoning = fold("details.reasoning", "Reasoning", () => this.#message.reasoning);
  #extras = h("div.calls");
  #isStored = false;

  constructor(context) {
    this.#context = context;
    const parts = [this.#reasoning.element, this.#prose.element, this.#extras, this.foot];
    this.element = h("article.message.assistant", { ariaLabel: "Assistant" }, parts);
  }

  update(message, rendered) {
    const previous = this.#message;
    this.#message = message;
    if (message.reasoning !== previous?.reasoning) {
      this.#reasoning.element.hidden = !message.reasoning;
      this.#reasoning.redraw();
    }
    if (message.status !== previous?.status) this.element.ariaBusy = String(message.status === "streaming");
    this.#prose.set(message.content, rendered);
    if (message.status !== "streaming" && !this.#isStored) this.#finish(message);
  }

  #finish(message) {
    this.#isStored = true;
    const { toolCall, onRegenerate } = this.#context;
    const calls = message.tool_calls.map((call) => toolCall(call.id).describe(call));
    fill(this.#extras, attachmentList(message.attachments), calls);
    if (calls.length > 0 || !onRegenerate) return;
    const failure = h("div.wide");
    const again = iconButton("retry", "Regenerate", () => attempt(again, failure, () => onRegenerate(message)));
    this.foot.prepend(
      h(
        "div.actions",
        copyButton("Copy answer", () => message.content),
        again,
      ),
    );
    this.foot.before(failure);
  }
}
