/** Telling the user what went wrong. */

import { connection } from "../core/api.js";
import { wording } from "../core/errors.js";
import { Component, h } from "../core/view.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";

/** Nothing, if there is no error. */
export function errorNotice(error, ...actions) {
  const text = error && h("span.notice-text", wording(error));
  return error && h("div.notice.failure", { role: "alert" }, icon("alert"), text, actions);
}

export function notice(iconName, text, ...actions) {
  return h("div.notice", icon(iconName), h("span.notice-text", text), actions);
}

/** For a failure whose place on the page may be gone. A promise that is rejected and not caught ends here too. */
export function showError(error) {
  dispatchEvent(new CustomEvent("failure", { detail: error }));
}

/** What floats above every page: the connection's state, and the last failure. */
export class Notices extends Component {
  mounted() {
    const show = (failure) => failure?.name === "AbortError" || this.update({ failure });
    this.listen(connection, "change");
    this.listen(window, "failure", ({ detail }) => show(detail));
    this.listen(window, "unhandledrejection", ({ reason }) => show(reason));
    this.listen(window, "hashchange", () => show(undefined));
  }

  render() {
    return h(
      "div.notices",
      h("div", { role: "status" }, !connection.isUp && h("div.connection", h("span.spinner"), "Reconnecting…")),
      errorNotice(
        this.failure,
        iconButton("close", "Dismiss", () => this.update({ failure: undefined })),
      ),
    );
  }
}
