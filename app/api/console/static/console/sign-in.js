/** The key or token, and the dialog that asks for it. */

import { showDialog } from "./dialog.js";
import { h } from "./dom.js";
import { deviceStore, tabStore } from "./storage.js";

const ASCII_ONLY = { pattern: "[ -~]*", title: "Letters, digits and punctuation of ASCII" };

let current = tabStore.get("credentials") ?? deviceStore.get("credentials");
let asking;

export const credentials = () => current;

/** Resolves once a key is entered. Requests that are refused together share one dialog. */
export function signIn(refusal) {
  asking ??= ask(refusal).finally(() => (asking = undefined));
  return asking;
}

export function signOut() {
  tabStore.clear();
  deviceStore.set("credentials", undefined);
  location.replace(location.pathname);
}

async function ask(refusal) {
  const token = h("input", { type: "password", required: true, autocomplete: "off", ...ASCII_ONLY });
  const userId = h("input", { value: current?.userId ?? "", autocapitalize: "off" });
  const remember = h("input", { type: "checkbox", checked: Boolean(deviceStore.get("credentials")) });
  await showDialog({
    title: "Sign in to Treadle",
    action: "Sign in",
    required: true,
    body: [
      h("p.muted", "This server needs an API key or a user's token."),
      refusal && h("p.error-text", { role: "alert" }, refusal),
      h("label.field", "Key or token", token),
      h("label.field", h("span", "Act as user ", h("span.muted", "(optional, with an API key)")), userId),
      h("label.check", remember, "Remember on this device"),
    ],
  });
  current = { token: token.value.trim(), userId: userId.value.trim() };
  tabStore.set("credentials", current);
  deviceStore.set("credentials", remember.checked ? current : undefined);
  dispatchEvent(new Event("signedin"));
}
