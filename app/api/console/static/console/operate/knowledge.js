/** The knowledge bases: their documents, uploads, and a search that shows what a model would find. */

import { showPassage } from "../chat/sources.js";
import { api, path, post } from "../core/api.js";
import { wording } from "../core/errors.js";
import { count, joined, plural } from "../core/format.js";
import { setQuery } from "../core/router.js";
import { session } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { badge, button, chooseFiles, iconButton, modes, onSubmit, takesDrops, time } from "../ui/controls.js";
import { confirmDeletion } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { empty, fetched, page, paged, table } from "../ui/page.js";

const BUSY_MS = 1500;
const SCOPES = { shared: "Shared by everyone", tenant: "One for each tenant", user: "One for each user" };

const isBusy = (base) => base.files_to_read > 0 || base.ready + base.failed < base.documents;

export class KnowledgePage extends Component {
  render() {
    const { query } = this.props;
    const show = ({ data: bases }, reload) => {
      if (bases.length === 0)
        return empty("book", "No knowledge bases", "Give an agent one with Agent(knowledge=[Knowledge(…)]).");
      const base = bases.find(({ name }) => name === query.base) ?? bases[0];
      const names = bases.map(({ name }) => [name, name]);
      return [
        bases.length > 1 &&
          h(
            "div.lead",
            modes("Base", names, base.name, (base) => setQuery({ base, q: "" })),
          ),
        h(Base, { key: base.name, base, search: query.q, reloadCounts: reload }),
      ];
    };
    return page(
      "Knowledge",
      null,
      fetched("knowledge", undefined, show, ({ data }) => data.some(isBusy) && BUSY_MS),
    );
  }
}

class Base extends Component {
  uploads = []; // { name, failure? }
  changes = 0;

  render() {
    const { base, search } = this.props;
    const address = path`knowledge/${base.name}`;
    const mayChange = base.scope !== "shared" || !session.me.tenant;
    const upload = (files) => mayChange && this.#upload(address, files);
    const choose = () => this.element.querySelector("[type=file]").click();
    const state = joined(
      SCOPES[base.scope],
      base.documents && `${count(base.ready)} of ${plural(base.documents, "document")} ready`,
      base.failed && `${count(base.failed)} failed`,
      base.files_to_read && `${plural(base.files_to_read, "file")} still to read`,
    );
    const find = h(
      "form.trial",
      { role: "search", onsubmit: onSubmit(({ q }) => setQuery({ q: q.trim() })) },
      h("input", {
        name: "q",
        type: "search",
        value: search ?? "",
        dir: "auto",
        ariaLabel: "Trial search",
        placeholder: "Try a search, as the model would",
      }),
      h("button.button.plain", icon("search"), "Search"),
    );
    const version = `${base.documents} ${base.ready} ${this.changes}`;
    const documents = (found) =>
      found.length > 0
        ? table("Documents", this.#columns(address, mayChange), found)
        : empty("file", "No documents yet", mayChange && "Drop files here, or upload them.");
    return h(
      "div.loaded.drops",
      takesDrops(upload),
      h(
        "section.panel.card",
        h(
          "div.card-head",
          h("h2", base.name),
          h("span.spacer"),
          mayChange && [button([icon("plus"), "Upload"], choose, "primary"), chooseFiles(upload)],
        ),
        base.description && h("p", base.description),
        h("small.muted", { role: "status" }, state),
        this.uploads.map(({ name, failure }) =>
          failure ? errorNotice({ message: `${name}: ${wording(failure)}` }) : h("p.inline", h("span.spinner"), name),
        ),
        find,
      ),
      search && fetched(`${address}/search`, { q: search }, ({ data }) => matches(base, data), undefined, version),
      paged(`${address}/documents`, {}, documents, undefined, version),
    );
  }

  #columns(address, mayChange) {
    const open = ({ id, title }) => showPassage({ base: this.props.base.name, document_id: id, title });
    const remove = ({ id, title }) =>
      confirmDeletion("Delete this document?", `“${title}” can then no longer be found.`, async () => {
        await api.request("DELETE", address + path`/documents/${id}`);
        this.#changed();
      });
    const name = (each) => [
      h("button.link", { type: "button", dir: "auto", onclick: () => open(each) }, each.title),
      [each.reason, ...each.notes].filter(Boolean).map((note) => h("small.cell-note", note)),
    ];
    return [
      ["Document", name, "main"],
      ["Status", ({ status }) => badge(status)],
      ["Characters", ({ characters }) => count(characters), "number extra"],
      ["Updated", ({ updated_at }) => time(updated_at), "extra"],
      [
        h("span.offscreen", "Actions"),
        (each) =>
          each.from_folder
            ? h("small.muted", "In its folder")
            : mayChange && iconButton("trash", `Delete ${each.title}`, () => remove(each)),
        "number",
      ],
    ];
  }

  /** One at a time, so that a hundred files leave the page its other connections. */
  async #upload(address, files) {
    const entries = files.map((file) => ({ name: file.name, file }));
    this.update({ uploads: [...this.uploads.filter(({ failure }) => !failure), ...entries] });
    for (const entry of entries) {
      try {
        const { id } = await api.upload(entry.file);
        await post(`${address}/documents`, { attachment_id: id });
        this.uploads = this.uploads.filter((other) => other !== entry);
      } catch (failure) {
        entry.failure = failure;
      }
      this.#changed();
    }
  }

  #changed() {
    this.update({ changes: this.changes + 1 });
    this.props.reloadCounts();
  }
}

function matches(base, found) {
  const match = ({ document_id, title, page, text, score }) => {
    const onclick = () => showPassage({ base: base.name, document_id, title, page, quote: text });
    const name = h("button.link", { type: "button", onclick }, joined(title, page && `p. ${page}`));
    return h(
      "li",
      h("div", name, h("p.clamped", { dir: "auto" }, text)),
      h("small.muted", { title: "Score" }, score.toFixed(2)),
    );
  };
  return found.length > 0
    ? h("ol.panel.rows", { ariaLabel: "Passages" }, found.map(match))
    : h("p.panel.muted", "No passage matches.");
}
