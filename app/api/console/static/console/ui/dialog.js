/** Modal dialogs. */

import { Component, h, mount } from "../core/view.js";
import { button, onSubmit } from "./controls.js";
import { errorNotice } from "./notices.js";

/** Show what `content(close)` describes, and resolve once it is closed. A `required` one cannot be dismissed. */
export function showDialog({ title, kind, required = false }, content) {
  return new Promise((resolve) => {
    let isDone = !required;
    const close = () => {
      isDone = true;
      dialog.close();
    };
    const onclose = () => {
      if (!isDone) return dialog.showModal();
      removeEventListener("hashchange", leave);
      remove();
      resolve();
    };
    const remove = mount(document.body, h("dialog", { class: kind, ariaLabel: title, onclose }, content(close)));
    const dialog = document.body.lastElementChild;
    const leave = () => required || close();
    addEventListener("hashchange", leave);
    dialog.showModal();
  });
}

/** `submit` is given the named fields of `body`. If it throws, the dialog says why and stays, with what was typed. */
export function showForm(options) {
  return showDialog(options, (close) => h(DialogForm, { ...options, close }));
}

export function confirmDeletion(title, consequence, submit) {
  return showForm({ title, body: h("p.muted", consequence), action: "Delete", tone: "danger", submit });
}

class DialogForm extends Component {
  render() {
    const { title, body, action, tone = "primary", required, submit, close } = this.props;
    const onsubmit = onSubmit((values) => this.attempt(async () => close(await submit(values))));
    return h(
      "form",
      { onsubmit, ariaBusy: this.isBusy },
      h("h2", title),
      body,
      errorNotice(this.failure),
      h("div.buttons", !required && button("Cancel", close), h(`button.button.${tone}`, action)),
    );
  }
}
