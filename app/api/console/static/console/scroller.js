/** A pane that follows its growing content, until the reader scrolls up. */

import { h, iconButton } from "./dom.js";

const SLACK_PX = 24;

export class Scroller {
  #pane;
  #isPinned = true;
  #lastTop = 0;
  #jump = iconButton("down", "Jump to the latest", () => this.pin());

  constructor(content) {
    this.#pane = h("div.scroller", { onscroll: () => this.#noteScroll() }, content);
    this.#jump.hidden = true;
    this.element = h("div.scroll-frame", this.#pane, this.#jump);
    const sizes = new ResizeObserver(() => (this.#isPinned ? this.pin() : this.#noteScroll()));
    sizes.observe(content);
    sizes.observe(this.#pane);
    // Someone who opens a fold wants to read it, not to be carried past it.
    content.addEventListener("click", ({ target }) => {
      if (target.closest("summary, [aria-expanded]")) this.#isPinned = false;
    });
  }

  pin() {
    this.#isPinned = true;
    this.#pane.scrollTop = this.#pane.scrollHeight;
    this.#lastTop = this.#pane.scrollTop;
  }

  /** Add content above without moving what is being read. */
  keepPlace(addAbove) {
    const fromBottom = this.#pane.scrollHeight - this.#pane.scrollTop;
    addAbove();
    this.#pane.scrollTop = this.#pane.scrollHeight - fromBottom;
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    if (scrollHeight - scrollTop - clientHeight < SLACK_PX) this.#isPinned = true;
    else if (scrollTop < this.#lastTop) this.#isPinned = false;
    this.#lastTop = scrollTop;
    this.#jump.hidden = this.#isPinned;
  }
}
