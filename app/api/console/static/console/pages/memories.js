/** The notes that agents keep about the user. */

import { api, path, post } from "../core/api.js";
import { threadLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { button, field, iconButton, time } from "../ui/controls.js";
import { confirmDeletion, showForm } from "../ui/dialog.js";
import { empty, page, paged } from "../ui/page.js";

export class MemoriesPage extends Component {
  render() {
    const show = (memories, reload) => [
      h(
        "div.lead",
        h("p.muted", "Agents that have a memory read these in all your threads."),
        button("Add a memory", () => write(undefined, reload), "primary"),
      ),
      memories.length === 0
        ? empty("note", "No memories yet", "Ask an agent to remember something, or add it here.")
        : h(
            "ul.panel.rows",
            memories.map((memory) => row(memory, reload)),
          ),
    ];
    return page("Memories", null, h("div.narrow", paged("memories", {}, show)));
  }
}

function row(memory, reload) {
  const { id, text, thread_id, message_id, updated_at } = memory;
  const source = thread_id && [" · ", h("a.link", { href: threadLink(thread_id, message_id) }, "Where it was learnt")];
  const forget = () =>
    confirmDeletion("Delete this memory?", text, () => api.request("DELETE", path`memories/${id}`).then(reload));
  return h(
    "li",
    { key: id },
    h("div", h("p.verbatim", { dir: "auto" }, text), h("small.muted", time(updated_at), source)),
    h(
      "div.actions",
      iconButton("edit", "Edit memory", () => write(memory, reload)),
      iconButton("trash", "Delete memory", forget),
    ),
  );
}

function write(memory, reload) {
  const save = (body) =>
    memory ? api.request("PATCH", path`memories/${memory.id}`, { body }) : post("memories", body);
  showForm({
    title: memory ? "Edit memory" : "Add a memory",
    body: field("Text", h("textarea.tall", { name: "text", value: memory?.text, dir: "auto", required: true })),
    action: "Save",
    submit: ({ text }) => save({ text: text.trim() }).then(reload),
  });
}
