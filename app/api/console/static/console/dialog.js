/** A modal form. */

import { button, h } from "./dom.js";

/** Resolves to whether it was submitted. A `required` one cannot be dismissed. */
export function showDialog({ title, body, action, kind = "primary", required = false }) {
  const cancel = !required && button("Cancel", () => dialog.close());
  const submit = h(`button.button.${kind}`, action);
  const dialog = h("dialog", { ariaLabel: title });
  const form = h("form", h("h2", title), body, h("div.buttons", cancel, submit));
  document.body.appendChild(dialog).append(form);
  dialog.showModal();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      dialog.close("submitted");
    };
    dialog.onclose = () => {
      if (required && !dialog.returnValue) return dialog.showModal();
      dialog.remove();
      resolve(Boolean(dialog.returnValue));
    };
  });
}
