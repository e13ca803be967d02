/** Modal dialogs. */

import { holdFocus } from "../core/focus.js";
import { Component, h, mount } from "../core/view.js";
import { button, iconButton, onSubmit } from "./controls.js";
import { errorNotice } from "./notices.js";

/** Show what `content(close)` describes, and resolve once it is closed. A `required` one cannot be dismissed. */
export function showDialog({ title, kind, required = false }, content) {
  return new Promise((resolve) => {
    const restoreFocus = holdFocus(); // the dialog may delete the row whose button opened it
    let isDone = !required;
    const close = () => {
      isDone = true;
      dialog.close();
    };
    const onclose = () => {
      if (!isDone) return dialog.showModal();
      removeEventListener("hashchange", leave);
      remove();
      restoreFocus();
      resolve();
    };
    const remove = mount(document.body, h("dialog", { class: kind, ariaLabel: title, onclose }, content(close)));
    const dialog = document.body.lastElementChild;
    const leave = () => required || close();
    addEventListener("hashchange", leave);
    dialog.showModal();
  });
}

/** A large one, to read in. */
export function showViewer(title, content) {
  return showDialog({ title, kind: "viewer" }, (close) => [iconButton("close", "Close", close), content]);
}

/** What a viewer shows: a title, a note under it, and the rest. */
export function viewerFrame(title, note, ...body) {
  const head = h("div.viewer-title", h("h2", { dir: "auto" }, title), note && h("small.muted", note));
  return h("div.viewer-frame", head, body);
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
    const { title, body, action, dismissal = "Cancel", tone = "primary", required, submit, close } = this.props;
    const onsubmit = onSubmit((values) => this.attempt(async () => close(await submit(values))));
    return h(
      "form",
      { onsubmit, ariaBusy: this.isBusy },
      h("h2", title),
      body,
      errorNotice(this.failure),
      h("div.buttons", !required && button(dismissal, close), h(`button.button.${tone}`, action)),
    );
  }
}
