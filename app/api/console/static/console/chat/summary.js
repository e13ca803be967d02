/** The summary that the model is sent in place of a long thread's first messages. */

import { count } from "../core/format.js";
import { h } from "../core/view.js";
import { button, Fold, iconButton, paragraphs } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";

const STATES = {
  pending: "A new summary is being written.",
  failed: "The last try to write a summary failed. Until one succeeds, the model is told what it is not sent.",
};

/** Stands in the thread where the summary ends. */
export function summaryMark(summary) {
  const title = [icon("book"), `The model reads a summary of the ${count(summary.through_sequence)} messages above`];
  return h(Fold, { key: "summary", kind: "summary-mark", summary: title, body: () => textOf(summary) });
}

/** For the page's header. `goTo` is given the sequence at which the summary ends. */
export function summaryButton(summary, goTo) {
  if (!summary || summary.status === "none") return null;
  const { status, through_sequence } = summary;
  const content = (close) => {
    const go = () => close(goTo(through_sequence));
    return h(
      "div.form-fields",
      h("h2", "Summary"),
      STATES[status] && h("p.muted", STATES[status]),
      through_sequence > 0 && [
        h("p.muted", `The model reads this in place of the first ${count(through_sequence)} messages.`),
        h("div.viewer-body", { tabIndex: 0 }, textOf(summary)),
      ],
      h(
        "div.buttons",
        through_sequence > 0 && button("Go to where it ends", go),
        button("Close", close, "primary", { autofocus: true }),
      ),
    );
  };
  return iconButton("book", "Show the summary", () => showDialog({ title: "Summary", kind: "wide" }, content));
}

function textOf({ text }) {
  return text ? paragraphs(text) : "Its text draws on tool activity that is hidden, so it is not shown.";
}
