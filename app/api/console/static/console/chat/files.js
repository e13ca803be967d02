/** A stored file in a message. */

import { joined, plural, size } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { icon } from "../ui/icons.js";
import { showFile } from "./file-viewer.js";

export function fileChip(picture, name, note, ...controls) {
  return h("div.file", picture, h("div.file-text", h("span.file-name", name), note), controls);
}

/** `omitted` has the ids of those that the model could not be sent. One that `isMade` by an agent is for the user. */
export function attachmentList(attachments, { omitted = [], isMade = false } = {}) {
  const chip = (attachment) =>
    h(AttachmentChip, { key: attachment.id, attachment, isMade, isOmitted: omitted.includes(attachment.id) });
  return attachments.length > 0 && h("div.files", attachments.map(chip));
}

export class AttachmentChip extends Component {
  hasPicture = true;

  render() {
    const { attachment, isMade, isOmitted, control } = this.props;
    const { id, filename, url, preview_url, attributes } = attachment;
    const onerror = () => this.update({ hasPicture: false });
    const picture = preview_url && this.hasPicture ? h("img", { src: preview_url, alt: "", onerror }) : icon("file");
    const name = url
      ? h("button", { type: "button", title: filename, onclick: () => showFile(id) }, filename)
      : filename;
    const facts = joined(size(attachment.size), attributes.pages && plural(attributes.pages, "page"));
    const warning = isOmitted ? "Not sent: the model takes no more pictures" : !isMade && doubt(attachment);
    return fileChip(picture, name, [h("small", facts), warning && h("small.warning-text", warning)], control);
  }
}

/** In a few words. The viewer has all of it. */
function doubt({ status, reason, attributes: { encoding, encoding_guessed, notes = [] } }) {
  if (status === "unreadable") return `The model cannot read it. ${reason}`;
  if (encoding_guessed) return `Encoding guessed: ${encoding}`;
  return notes.length > 0 && `${plural(notes.length, "note")} on how it was read`;
}
