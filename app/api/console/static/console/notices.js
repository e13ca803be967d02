/** Telling the user what went wrong. */

import { fill, h, iconButton } from "./dom.js";
import { icon } from "./icons.js";

const connection = h("div.connection", { role: "status", hidden: true }, h("span.spinner"), "Reconnecting…");
const toast = h("div");

export const notices = h("div.notices", connection, toast);

export function showConnection(isUp) {
  connection.hidden = isUp;
}

export function errorNotice(text, ...actions) {
  return h("div.notice.failure", { role: "alert" }, icon("alert"), h("span.notice-text", text), actions);
}

/** For a failure that has no place of its own on the page. */
export function showError(error) {
  if (error.name === "AbortError") return;
  fill(toast, errorNotice(error.message, iconButton("close", "Dismiss", clearError)));
}

export function clearError() {
  fill(toast);
}

/** Run `action` with `controls` out of use, so that it cannot start twice. A failure is shown in `slot`. */
export async function attempt(controls, slot, action) {
  if (controls.ariaBusy) return;
  controls.ariaBusy = "true";
  fill(slot);
  try {
    await action();
  } catch (error) {
    fill(slot, errorNotice(error.message));
  } finally {
    controls.ariaBusy = null;
  }
}
