/** What an answer draws on. Each source opens at its page. */

import { get, path } from "../core/api.js";
import { joined } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { pager } from "../ui/controls.js";
import { showViewer, viewerFrame } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { loaded } from "../ui/page.js";
import { showFile } from "./file-viewer.js";

export function sourceList(sources) {
  return (
    sources?.length > 0 &&
    h(
      "ul.sources",
      { ariaLabel: "Sources" },
      sources.map((source) => h("li", chip(source))),
    )
  );
}

function chip(source) {
  const { number, title, url, attachment_id, page, quote } = source;
  const address = /^https?:\/\//i.test(url) && URL.canParse(url) && new URL(url);
  const name = h("span", { dir: "auto" }, joined(title ?? (address ? address.host : "Source"), page && `p. ${page}`));
  const content = [number ? h("b", String(number)) : icon(address ? "globe" : "file"), name];
  if (address) {
    if (page && !address.hash) address.hash = `page=${page}`;
    return h(
      "a.source",
      { href: address.href, target: "_blank", rel: "noopener noreferrer", title: quote ?? url },
      content,
    );
  }
  const onclick = () => (attachment_id ? showFile(attachment_id, page ?? 1) : showPassage(source));
  return h("button.source", { type: "button", title: quote, onclick }, content);
}

/** A passage of a knowledge base, marked in its document. */
export function showPassage(source) {
  showViewer("Source", h(Passage, source));
}

class Passage extends Component {
  page = this.props.page ?? undefined;

  render() {
    const { base, title, quote } = this.props;
    const show = ({ text, pages }) => [
      h(
        "div.viewer-tools",
        pager(this.page ?? 1, pages, (page) => this.update({ page })),
      ),
      h("div.viewer-body", { tabIndex: 0 }, h(MarkedText, { key: text, text, quote })),
    ];
    return viewerFrame(
      title ?? "Source",
      base && `In ${base}`,
      loaded(this.page, (signal) => this.#read(signal), show),
    );
  }

  /** Only the quote is left of a document that has been removed or changed since. */
  async #read(signal) {
    const { base, document_id, page, quote } = this.props;
    const query = { document_id, page: this.page };
    const ifGone = (error) => ([403, 404].includes(error.status) ? undefined : Promise.reject(error));
    const found = base && (await get(path`knowledge/${base}/text`, query, signal).catch(ifGone));
    const isCited = this.page === (page ?? undefined) && quote;
    return found && (!isCited || found.text.includes(quote)) ? found : { text: quote ?? "", pages: 0 };
  }
}

class MarkedText extends Component {
  mounted() {
    this.element.querySelector("mark")?.scrollIntoView({ block: "center" });
  }

  render() {
    const { text, quote } = this.props;
    const at = quote ? text.indexOf(quote) : -1;
    const parts = at < 0 ? text : [text.slice(0, at), h("mark", quote), text.slice(at + quote.length)];
    return h("div.verbatim", { dir: "auto" }, parts);
  }
}
