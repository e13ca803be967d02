/** The switch between the versions of a message that was edited, or of an answer that was regenerated. */

import { Component, h } from "../core/view.js";
import { iconButton } from "../ui/controls.js";
import { showError } from "../ui/notices.js";

export class VersionSwitch extends Component {
  render() {
    const { branch, chat } = this.props;
    const shown = branch.versions.findIndex(({ id }) => id === null);
    const stepper = (picture, label, version) => {
      const onclick = () => version && this.attempt(() => this.#switch(version, label, chat).catch(showError));
      return iconButton(picture, label, onclick, { class: "stepper", ariaDisabled: !version || this.isBusy });
    };
    return h(
      "div.versions",
      { role: "group", ariaLabel: "Versions", dataBranch: branch.sequence },
      stepper("back", "Previous version", branch.versions[shown - 1]),
      `${shown + 1} / ${branch.versions.length}`,
      stepper("chevron", "Next version", branch.versions[shown + 1]),
    );
  }

  /** The other version has a switch of its own, which takes over the focus. */
  async #switch(version, label, chat) {
    const selector = `[data-branch="${this.props.branch.sequence}"] [aria-label="${label}"]`;
    await chat.switchTo(version);
    requestAnimationFrame(() => document.querySelector(selector)?.focus());
  }
}
