/** The dialog that asks for a key or token. It covers the page, which may be another user's. */

import { timedFetch } from "../core/api.js";
import { admit, isRemembered, session, sign } from "../core/session.js";
import { deviceStore } from "../core/storage.js";
import { h } from "../core/view.js";
import { field } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";

let asking;

/** Resolves once the user is signed in again. Requests that are refused together share one dialog. */
export function askToSignIn(refusal) {
  asking ??= ask(refusal).finally(() => (asking = undefined));
  return asking;
}

async function ask(refusal) {
  const { userId, tenant, roles } = session.credentials ?? {};
  const text = (name, value, placeholder) => h("input", { name, value, placeholder, autocapitalize: "off" });
  const asUser = h(
    "details.quiet",
    { open: Boolean(userId || tenant || roles) },
    h("summary", "With an API key, act as a user", icon("chevron")),
    h(
      "div.fold-body.form-fields",
      field("User", text("userId", userId)),
      h("div.pair", field("Tenant", text("tenant", tenant)), field("Roles", text("roles", roles, "manager, …"))),
    ),
  );
  document.title = "Sign in · Treadle";
  document.body.classList.add("signed-out");
  await showForm({
    title: "Sign in to Treadle",
    action: "Sign in",
    kind: "sign-in",
    required: true,
    submit,
    body: [
      h("p.muted", refusal ? `Sign in again. ${refusal}` : "This server needs an API key or a user's token."),
      field("Key or token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
      asUser,
      h(
        "label.check",
        h("input", { name: "remember", type: "checkbox", checked: isRemembered() }),
        "Remember on this device",
      ),
    ],
  });
  document.body.classList.remove("signed-out");
}

async function submit({ token, userId, tenant, roles, remember }) {
  const key = token.trim().replace(/^(authorization:\s*)?bearer\s+/i, ""); // as copied from a request
  if (!/^[ -~]+$/.test(key)) throw new Error("A key or token has only the letters, digits and punctuation of ASCII.");
  const credentials = { token: key, userId: userId.trim(), tenant: tenant.trim(), roles: roles.trim() };
  const response = await timedFetch("console/me", { headers: sign({}, credentials) }).catch(() => undefined);
  const answer = await response?.json().catch(() => undefined);
  if (!response?.ok || !answer) throw new Error(answer?.detail ?? "The server cannot be reached.");
  deviceStore.set("credentials", remember && credentials);
  await admit(answer, credentials);
}
