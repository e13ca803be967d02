/** The console's one client: it signs requests, asks for a key when refused, and reports the connection's state. */

import { identify, Treadle } from "../client.js";
import { showConnection } from "./notices.js";
import { credentials, signIn } from "./sign-in.js";

export const api = new Treadle({ fetch: authorizedFetch, patienceMs: 15_000 });

export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

async function authorizedFetch(url, init) {
  for (;;) {
    const used = credentials();
    const headers = identify(new Headers(init.headers), used ?? {});
    const response = await fetch(url, { ...init, headers }).catch((error) => {
      if (!init.signal?.aborted) showConnection(false);
      throw error;
    });
    showConnection(response.status < 502);
    if (response.status !== 401) return response;
    const { detail } = await response.json().catch(() => ({}));
    if (credentials() === used) await signIn(used && (detail ?? "The key was refused."));
  }
}
