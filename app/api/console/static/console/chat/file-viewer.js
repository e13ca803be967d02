/** A file in a dialog: its pages, picture or tables, and the text that the model got. */

import { getResponse, path } from "../core/api.js";
import { count, joined, plural, size } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { modes, pager } from "../ui/controls.js";
import { showViewer, viewerFrame } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { Prose } from "../ui/markdown.js";
import { notice } from "../ui/notices.js";
import { fetched, loaded } from "../ui/page.js";

const MAX_CHARACTERS = 200_000;
const MAX_TABLE_LINES = 200;
const PICTURES = /^image\/(png|jpeg|gif|webp)$/;

/** The file is asked for again, since its links expire while a page stays open. */
export function showFile(id, page = 1) {
  showViewer(
    "File",
    fetched(path`attachments/${id}`, undefined, (file) => h(FileViewer, { file, page })),
  );
}

class FileViewer extends Component {
  page = this.props.page;
  tab;

  render() {
    const { filename, url, status, reason, attributes, parts } = this.props.file;
    const preview = this.#preview();
    const tabs = [preview && "Preview", parts.includes("text") && "Text for the model"].filter(Boolean);
    const tab = this.tab ?? tabs[0];
    const guess = attributes.encoding_guessed && !attributes.notes?.some((note) => note.includes(attributes.encoding));
    const notes = [
      status === "unreadable" && `The model cannot read it. ${reason}`,
      guess && `Its encoding was guessed: ${attributes.encoding}.`,
      ...(attributes.notes ?? []),
    ];
    const facts = joined(
      size(this.props.file.size),
      attributes.pages && plural(attributes.pages, "page"),
      attributes.encoding,
    );
    const isPaged = tab === "Preview" && this.props.file.mime_type === "application/pdf";
    return viewerFrame(
      filename,
      facts,
      h(
        "div.viewer-tools",
        tabs.length > 0 &&
          modes(
            "View",
            tabs.map((name) => [name, name]),
            tab,
            (tab) => this.update({ tab }),
          ),
        isPaged && pager(this.page, attributes.pages, (page) => this.update({ page })),
        h("a.button.plain", { href: url, download: filename }, icon("download"), "Download"),
      ),
      notes.filter(Boolean).map((note) => notice("alert", note)),
      tab &&
        h("div.viewer-body", { key: tab, tabIndex: 0 }, tab === "Preview" ? preview : this.#text(plainText, this.page)),
    );
  }

  #preview() {
    const { filename, mime_type, url, preview_url, attributes } = this.props.file;
    if (mime_type === "application/pdf" && preview_url) {
      const src = `${preview_url}${preview_url.includes("?") ? "&" : "?"}page=${this.page}`;
      return h("img.sheet", { key: src, src, alt: `Page ${this.page} of ${filename}` });
    }
    if (preview_url) return h("img", { src: PICTURES.test(mime_type) ? url : preview_url, alt: filename });
    return attributes.tables && this.#text(tables);
  }

  #text(show, page) {
    const { id } = this.props.file;
    return loaded(
      id,
      (signal) => readStart(path`attachments/${id}/text`, signal),
      (text) => show(text, page),
    );
  }
}

/** The text of a large workbook is many megabytes. */
async function readStart(address, signal) {
  const reader = (await getResponse(address, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; text.length <= MAX_CHARACTERS && !(part = await reader.read()).done;) text += part.value;
  reader.cancel();
  return text;
}

function plainText(text, page) {
  const from = page > 1 ? Math.max(0, text.search(new RegExp(`^\\[(Page|Slide) ${page}\\]$`, "m"))) : 0;
  return h(PlainText, {
    before: text.slice(0, from),
    after: text.slice(from, MAX_CHARACTERS),
    isCut: text.length > MAX_CHARACTERS,
  });
}

/** Opens where `after` begins. */
class PlainText extends Component {
  mounted() {
    if (this.props.before) this.element.querySelector("span").scrollIntoView();
  }

  render() {
    const { before, after, isCut } = this.props;
    const cut = isCut && h("p.muted", `These are the first ${count(MAX_CHARACTERS)} characters.`);
    return h("div", h("pre.verbatim", { dir: "auto" }, before, h("span", after)), cut);
  }
}

/** A workbook's text is Markdown tables. A CSV file's is itself. */
function tables(text) {
  const lines = text.split("\n");
  const cut = lines.length > MAX_TABLE_LINES && h("p.muted", "These are its first rows.");
  const start = lines.slice(0, MAX_TABLE_LINES).join("\n");
  return [/^\| ?-{3}/m.test(start) ? h(Prose, { text: start }) : separatedValues(start), cut];
}

function separatedValues(text) {
  const [separator] = ["\t", ";", ",", "|"].sort((a, b) => text.split(b).length - text.split(a).length);
  const rows = [[]];
  for (const [, quoted, plain, end] of text
    .trimEnd()
    .matchAll(new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\n]*))([${separator}]|\\n|$)`, "g"))) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (!end) break;
    if (end === "\n") rows.push([]);
  }
  const row = (cells, index) =>
    h(
      "tr",
      cells.map((cell) => h(index ? "td" : "th", { dir: "auto" }, cell)),
    );
  return h("div.prose", h("table", { tabIndex: 0 }, h("tbody", rows.map(row))));
}
