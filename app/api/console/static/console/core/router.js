/** The console's addresses. They live in the fragment, so it works under any prefix. */

/** `link(["threads", id], { message })` is `#/threads/ID?message=…`. Empty parameters are left out. */
export function link(parts = [], query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export const threadLink = (id, message) => link(["threads", id], { message });
export const runLink = (id) => link(["operate", "runs", id]);

export function currentRoute() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)/s.exec(location.hash);
  return { parts: path.split("/").filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(search)) };
}

/** Change the address, and keep the page that is shown. With `replace`, Back skips the old address. */
export function moveWithinPage(address, { replace = false } = {}) {
  if (replace) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("addresschanged"));
}

export function setQuery(changes) {
  const { parts, query } = currentRoute();
  moveWithinPage(link(parts, { ...query, ...changes }));
}

/** An address that someone typed may hold a bare %. */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
