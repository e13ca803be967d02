/**
 * Whether this tab may hold a stream open. Over HTTP/1.1 a browser opens six connections to a server for all its tabs
 * together, so hidden tabs let go, and of the visible ones only those that were used last hold on.
 */

import { randomId } from "../../client.js";

const MAX_STREAMS = 3;

const tab = randomId();
const tabs = new BroadcastChannel(`treadle:${location.pathname}:streams`);
const usedSince = new Set(); // the tabs that have asked for a permit since this one did
let permit = new AbortController();

/** A signal that is aborted when the tab must let go, or already is. The window gets `streampermit` at a new one. */
export const streamPermit = () => permit.signal;

export function claimStream() {
  if (document.hidden) return release();
  usedSince.clear();
  tabs.postMessage({ tab, isWanted: true });
  settle();
}

function release() {
  permit.abort();
  tabs.postMessage({ tab, isWanted: false });
}

function settle() {
  if (usedSince.size >= MAX_STREAMS || document.hidden) permit.abort();
  else if (permit.signal.aborted) {
    permit = new AbortController();
    dispatchEvent(new Event("streampermit"));
  }
}

tabs.onmessage = ({ data }) => {
  if (data.isWanted) usedSince.add(data.tab);
  else usedSince.delete(data.tab);
  settle();
};
document.addEventListener("visibilitychange", claimStream);
addEventListener("pagehide", release);
for (const type of ["pageshow", "focus", "pointerdown", "keydown"]) addEventListener(type, claimStream);
