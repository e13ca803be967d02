/** The console's addresses. They live in the fragment, so it works under any prefix. */

export const NEW_THREAD = "#/";
export const USAGE = "#/usage";

const THREADS = "#/threads/";

export const threadLink = (id) => THREADS + encodeURIComponent(id);

export function currentThreadId() {
  return location.hash.startsWith(THREADS) ? decodeURIComponent(location.hash.slice(THREADS.length)) : undefined;
}
