/** Rating an answer. */

import { Component, h } from "../core/view.js";
import { field, iconButton } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { showError } from "../ui/notices.js";

const MAX_COMMENT = 10_000;

/** A thumb counts at once, and a second click takes it back. A comment can then be added. */
export class Thumbs extends Component {
  render() {
    const { message, chat } = this.props;
    const given = message.feedback?.rating;
    const thumb = (picture, label, rating) => {
      const rate = () => this.attempt(() => chat.rate(message, given === rating ? null : { rating }).catch(showError));
      return iconButton(picture, label, rate, { ariaPressed: given === rating });
    };
    const label = message.feedback?.comment ? "Edit comment" : "Add a comment";
    const comment = given && h("button.run-summary", { type: "button", onclick: () => this.#comment() }, label);
    return h("div.actions", thumb("thumbUp", "Good answer", 1), thumb("thumbDown", "Bad answer", -1), comment);
  }

  #comment() {
    const { message, chat } = this.props;
    const { rating, comment } = message.feedback;
    const box = h("textarea.tall", { name: "text", value: comment, dir: "auto", maxLength: MAX_COMMENT });
    showForm({
      title: rating > 0 ? "What was good?" : "What went wrong?",
      body: field("Comment", box, "Operators see it beside the run."),
      action: "Save",
      submit: ({ text }) => chat.rate(message, { rating, comment: text.trim() || null }),
    });
  }
}

export function feedbackNote(feedback) {
  const picture = icon(feedback?.rating > 0 ? "thumbUp" : "thumbDown");
  return feedback?.comment && h("p.feedback", picture, h("span.verbatim", { dir: "auto" }, feedback.comment));
}
