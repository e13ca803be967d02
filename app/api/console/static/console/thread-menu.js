/** Renaming and deleting a thread. */

import { api, threadPath } from "./api.js";
import { showDialog } from "./dialog.js";
import { h, iconButton } from "./dom.js";
import { NEW_THREAD } from "./routes.js";

export const titleOf = (thread) => thread.title || "Untitled thread";

export function threadMenu(getThread, onChange) {
  async function rename() {
    const title = h("input", { value: getThread().title ?? "", required: true, onfocus: () => title.select() });
    if (!(await showDialog({ title: "Rename thread", action: "Rename", body: h("label.field", "Title", title) })))
      return;
    onChange(await api.request("PATCH", threadPath(getThread().id), { body: { title: title.value } }));
  }

  async function remove() {
    const body = h("p.muted", `“${titleOf(getThread())}” goes for good, with its messages and files.`);
    if (!(await showDialog({ title: "Delete this thread?", action: "Delete", kind: "danger", body }))) return;
    await api.request("DELETE", threadPath(getThread().id));
    dispatchEvent(new CustomEvent("threaddeleted", { detail: getThread() }));
    location.replace(NEW_THREAD);
  }

  return h(
    "div.actions",
    { hidden: true },
    iconButton("edit", "Rename thread", rename),
    iconButton("trash", "Delete thread", remove),
  );
}
