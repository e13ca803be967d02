/** Who is signed in. Whatever the page holds is that user's, so a change of user starts the page afresh. */

import { identify } from "../../client.js";
import { deviceStore, tabStore } from "./storage.js";

/** `me` is what `console/me` last said. `credentials` is `{ token, userId, tenant, roles }`, if any were entered. */
export const session = { me: undefined, credentials: storedCredentials() };

export const isRemembered = () => Boolean(deviceStore.get("credentials"));

export function sign(headers, { token, userId, tenant, roles } = {}) {
  const signed = identify(new Headers(headers), { token, userId });
  const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
  if (tenant) signed.set("X-Tenant-Id", asBytes(tenant));
  if (roles) signed.set("X-Roles", asBytes(roles));
  return signed;
}

/** Take `me` as the user. If it is another than before this never resolves, so nothing that waited goes on as them. */
export async function admit(me, credentials = session.credentials) {
  const [before, user] = [tabStore.get("user"), JSON.stringify([me.tenant, me.user_id])];
  const isAnother = before && before !== user;
  if (isAnother) tabStore.clear();
  tabStore.set("credentials", credentials);
  tabStore.set("user", user);
  tabStore.set("signOuts", deviceStore.get("signOuts"));
  if (isAnother) return startAfresh();
  Object.assign(session, { me, credentials });
  dispatchEvent(new Event("signedin"));
}

export function signOut() {
  deviceStore.set("credentials", undefined);
  deviceStore.set("signOuts", Date.now());
  tabStore.clear();
  startAfresh();
}

/** A tab that is open hears of a sign-out in another at once, and one that was asleep when it wakes. */
export function followSignOuts() {
  const check = () => {
    if (!session.credentials || !hasMissedSignOut()) return;
    tabStore.clear();
    startAfresh();
  };
  for (const type of ["storage", "pageshow", "focus"]) addEventListener(type, check);
}

function hasMissedSignOut() {
  return tabStore.get("user") && tabStore.get("signOuts") !== deviceStore.get("signOuts");
}

function storedCredentials() {
  if (hasMissedSignOut()) {
    tabStore.clear();
    history.replaceState(null, "", location.pathname);
  }
  return tabStore.get("credentials") ?? deviceStore.get("credentials") ?? undefined;
}

function startAfresh() {
  tabStore.close(); // or an upload that ends just now would leave its trace for the next user
  document.body.replaceChildren();
  history.replaceState(null, "", location.pathname);
  location.reload();
  return new Promise(() => {});
}
