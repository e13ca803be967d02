/** A stored file, with its preview. */

import { api } from "./api.js";
import { h } from "./dom.js";
import { joined, plural, size } from "./format.js";
import { icon } from "./icons.js";

export function fileChip(picture, name, note, ...controls) {
  return h("div.file", picture, h("div.file-text", h("span.file-name", name), note), controls);
}

export function attachmentChip(attachment, ...controls) {
  const { filename, preview_url, attributes, reason } = attachment;
  const picture = preview_url ? h("img", { src: preview_url, alt: `Preview of ${filename}` }) : icon("file");
  picture.onerror = () => picture.replaceWith(icon("file"));
  const link = h("a", { href: attachment.url, title: filename, onclick: (event) => open(event, attachment) }, filename);
  const facts = joined(size(attachment.size), attributes.pages && plural(attributes.pages, "page"));
  const note =
    attachment.status === "unreadable" ? h("small.warning-text", `Unreadable: ${reason}`) : h("small", facts);
  return fileChip(picture, link, note, ...controls);
}

export function attachmentList(attachments) {
  return (
    attachments.length > 0 &&
    h(
      "div.files",
      attachments.map((attachment) => attachmentChip(attachment)),
    )
  );
}

/** Links expire while a page stays open, so get a fresh one. */
async function open(event, { id }) {
  event.preventDefault();
  const { url } = await api.request("GET", `attachments/${id}`);
  window.open(url, "_blank", "noopener");
}
