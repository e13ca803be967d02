/** The pane of a thread. It follows the end, or else holds the message being read still, whatever is added around it. */

import { Component, h } from "../core/view.js";
import { iconButton } from "../ui/controls.js";

const SLACK_PX = 24;
const EDGE_PX = 300;

/**
 * `place` is `{ id, offset }`: a message, and how far below the pane's top it stands; or nothing, for the end.
 * The pane goes to each new `goal`, which is `{ place }`, and tells `onMove` where the reader has scrolled to.
 * `onEdge("earlier")` and `onEdge("later")` ask for more, and `onJump("start")` and `onJump("end")` for a far place.
 */
export class Scroller extends Component {
  #place;
  #goal;
  #isAtEnd = true;
  #top = 0; // where this code left the pane, so that any other position is the reader's doing

  get #pane() {
    return this.element.firstChild;
  }

  mounted() {
    const sizes = new ResizeObserver(() => this.#hold());
    for (const box of [this.#pane, this.#pane.firstChild]) sizes.observe(box);
    this.listen(this.signal, "abort", () => sizes.disconnect());
  }

  rendered() {
    this.#hold();
  }

  render() {
    const { content, goal, hasEarlier, hasLater, onJump } = this.props;
    if (this.#goal) this.#noteScroll();
    if (goal !== this.#goal) [this.#goal, this.#place] = [goal, goal.place];
    // Someone who opens a fold wants to read it, not to be carried past it.
    const onclick = ({ target }) => target.closest("summary, [aria-expanded]") && this.#moveTo(this.#firstVisible());
    const isAway = (this.#place && !this.#isAtEnd) || hasLater;
    const jump = (end) => () => {
      this.#pane.focus(); // since the button goes away
      onJump(end);
    };
    return h(
      "div.scroll-frame",
      h("div.scroller", { tabIndex: 0, onscroll: () => this.#noteScroll() }, h("div.column", { onclick }, content)),
      h(
        "div.jumps",
        isAway && (hasEarlier || this.#top > 4 * EDGE_PX) && iconButton("top", "Jump to the start", jump("start")),
        isAway && iconButton("down", "Jump to the latest", jump("end")),
      ),
    );
  }

  #hold() {
    const pane = this.#pane;
    const anchor = this.#place && pane.querySelector(`[data-message="${CSS.escape(this.#place.id)}"]`);
    if (anchor) pane.scrollTop += this.#offsetOf(anchor) - this.#place.offset;
    else if (!this.#place) pane.scrollTop = pane.scrollHeight;
    this.#top = pane.scrollTop;
    this.#noteEdges();
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    if (Math.abs(scrollTop - this.#top) < 1) return;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < SLACK_PX && !this.props.hasLater;
    const keepsFollowing = !this.#place && scrollTop > this.#top;
    this.#top = scrollTop;
    this.#moveTo(isAtEnd || keepsFollowing ? undefined : this.#firstVisible());
    this.#noteEdges();
  }

  #moveTo(place) {
    if (place?.id !== this.#place?.id) this.update();
    this.props.onMove((this.#place = place));
  }

  #noteEdges() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    const { hasEarlier, hasLater, onEdge } = this.props;
    const below = scrollHeight - scrollTop - clientHeight;
    const isAtEnd = below < SLACK_PX;
    if (isAtEnd !== this.#isAtEnd) this.update();
    this.#isAtEnd = isAtEnd;
    if (hasEarlier && scrollTop < EDGE_PX) onEdge("earlier");
    else if (hasLater && below < EDGE_PX) onEdge("later");
  }

  #firstVisible() {
    const messages = [...this.#pane.querySelectorAll(".conversation > .messages > [data-message]")];
    const first = messages.find((each) => this.#offsetOf(each) + each.offsetHeight > 0) ?? messages.at(-1);
    return first && { id: first.dataset.message, offset: this.#offsetOf(first) };
  }

  #offsetOf(element) {
    return element.getBoundingClientRect().top - this.#pane.getBoundingClientRect().top;
  }
}
