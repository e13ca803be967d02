/** Markdown, which the server renders. This is the only module that may turn a string into elements. */

import { post } from "../core/api.js";
import { direction } from "../core/direction.js";
import { indented } from "../core/json.js";
import { Component, h, mount } from "../core/view.js";
import { CopyButton } from "./controls.js";

const MAX_TEXTS = 100;
const MAX_CHARACTERS = 250_000;
const SMALL_BLOCK = 2000;
const BETWEEN_MS = 60;
const PATIENCE_MS = 800; // after which text is shown as it is, until its rendering comes
const RETRY_MS = 3000;
const MAX_KEPT = 500;

const policy = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const ready = new Map(); // renderings by their source

/** Render answers before they are drawn, so that they appear whole and at once. It does not wait for long. */
export function prerender(answers) {
  if (ready.size > MAX_KEPT) ready.clear();
  const sources = answers.map((text) => toSource(text)).filter((text) => text && text.length <= MAX_CHARACTERS);
  const missing = sources.filter((source) => !ready.has(source));
  const renderings = missing.map(async (source) => ready.set(source, await render(source)));
  return Promise.race([Promise.allSettled(renderings), pause(PATIENCE_MS)]);
}

/**
 * `text`, which grows while `isStreaming`. Blocks that can no longer change are left alone, and a large open block is
 * rendered again only once it has grown by an eighth. So the work for an answer grows only as its length does.
 */
export class Prose extends Component {
  #source = "";
  #settledTo = 0; // in the source
  #settledNodes = 0;
  #renderedTo = 0;
  #plain; // the element that holds the source from there on, while that is shown
  #isCatchingUp = false;

  render() {
    return h("div.prose");
  }

  rendered() {
    const { text, isStreaming } = this.props;
    const source = toSource(text, isStreaming);
    // A stream only appends, but what began like JSON may prove to be none.
    if (isStreaming ? source[0] !== this.#source[0] : !source.startsWith(this.#source)) {
      this.#settledTo = this.#settledNodes = this.#renderedTo = 0;
      this.#plain?.remove();
      this.#plain = undefined;
    }
    this.#source = source;
    if (!isStreaming && this.#renderedTo === 0 && ready.has(source)) this.#draw(source, ready.get(source));
    if (this.#plain) this.#showPlain();
    if (!this.#isCatchingUp) this.#catchUp();
  }

  get #isBehind() {
    const [fresh, open] = [this.#source.length - this.#renderedTo, this.#renderedTo - this.#settledTo];
    return fresh > (this.props.isStreaming ? Math.max(0, open - SMALL_BLOCK) / 8 : 0);
  }

  async #catchUp() {
    this.#isCatchingUp = true;
    while (this.#isBehind && !this.signal.aborted) {
      const from = this.#settledTo;
      const part = this.#source.slice(from, from + MAX_CHARACTERS);
      const late = setTimeout(() => this.#showPlain(), PATIENCE_MS);
      const rendering = await render(part).catch(() => undefined);
      clearTimeout(late);
      if (rendering === undefined) this.#showPlain();
      else if (from === this.#settledTo && this.#source.startsWith(part, from)) {
        const isEndless = part.length === MAX_CHARACTERS && !rendering?.settled_lines;
        this.#draw(isEndless ? this.#source.slice(from) : part, isEndless ? null : rendering);
      }
      await pause(rendering === undefined ? RETRY_MS : BETWEEN_MS);
    }
    this.#showPlain();
    this.#isCatchingUp = false;
  }

  /** `rendering` is null for a text that the server gave up on. */
  #draw(part, rendering) {
    const settled = rendering ? parse(rendering.settled) : [];
    const rest = rendering ? parse(rendering.rest) : [verbatim("p", part)];
    this.#plain?.remove();
    this.#plain = undefined;
    patch(this.element, [...settled, ...rest], this.#settledNodes);
    this.#renderedTo = this.#settledTo + part.length;
    this.#settledNodes += settled.length;
    const lines = part.split(/(?<=\n|\r(?!\n))/, rendering?.settled_lines ?? 0);
    this.#settledTo += lines.join("").length;
    for (const frame of this.element.querySelectorAll(".code:not(:has(button))")) addCopyButton(frame);
    if (this.#renderedTo - this.#settledTo > SMALL_BLOCK) this.#showPlain();
  }

  #showPlain() {
    const more = this.#source.slice(this.#renderedTo + (this.#plain?.firstChild.length ?? 0));
    if (!more) return;
    if (this.#plain) return this.#plain.firstChild.appendData(more);
    const last = this.element.lastElementChild;
    const open = last?.querySelector(":scope > pre > code, :scope > li:last-child") ?? (last?.matches("p") && last);
    this.#plain = (open || this.element).appendChild(verbatim("span", more));
  }
}

/** A structured answer is JSON, which Markdown would mangle. */
function toSource(text, isStreaming) {
  const json = isStreaming ? /^\s*(\[\s*)?\{\s*("|$)/.test(text) && text : indented(text);
  return json ? `\`\`\`json\n${json}` : text;
}

let batch;

/** Texts that are asked for together go in one request. */
async function render(text) {
  if (!batch || batch.texts.length === MAX_TEXTS || text.length > batch.room) {
    const next = (batch = { texts: [], room: MAX_CHARACTERS });
    next.answer = Promise.resolve().then(() => {
      if (batch === next) batch = undefined;
      return post("console/markdown", { texts: next.texts });
    });
  }
  const [index, { answer }] = [batch.texts.push(text.toWellFormed()) - 1, batch];
  batch.room -= text.length;
  return (await answer).data[index];
}

function verbatim(tag, text) {
  return Object.assign(document.createElement(tag), { className: "verbatim", dir: "auto", textContent: text });
}

function parse(html) {
  const { content } = Object.assign(document.createElement("template"), {
    innerHTML: policy?.createHTML(html) ?? html,
  });
  const each = (selector, change) => content.querySelectorAll(selector).forEach(change);
  each("p, li, ul, ol, blockquote, table, th, td, h1, h2, h3, h4, h5, h6", (block) => {
    if (!block.matches("p:has(> math:only-child)")) block.dir = direction(block.textContent);
  });
  each("pre, table", (scrollable) => (scrollable.tabIndex = 0));
  each("input", (box) => (box.ariaLabel = box.checked ? "Done" : "To do"));
  each("pre", (code) => {
    const frame = Object.assign(document.createElement("div"), { className: "code" });
    code.replaceWith(frame);
    frame.append(code);
  });
  return [...content.childNodes];
}

function addCopyButton(frame) {
  mount(frame, h(CopyButton, { label: "Copy code", text: frame.textContent }));
}

/** Make the children from `start` on equal to `nodes`. What is right already stays, with its layout and selection. */
function patch(parent, nodes, start = 0) {
  let old = parent.childNodes[start];
  for (const node of nodes) {
    const next = old?.nextSibling;
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) {
      if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
      else old.replaceWith(node);
    }
    old = next;
  }
  while (parent.childNodes.length > start + nodes.length) parent.lastChild.remove();
}
