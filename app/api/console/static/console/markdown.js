/** Markdown, which the server renders. This is the only module that may turn a string into elements. */

import { api } from "./api.js";
import { copyButton } from "./copy.js";
import { h, patch } from "./dom.js";
import { indented } from "./json.js";

const MAX_TEXTS = 100;
const MAX_CHARACTERS = 250_000;

const policy = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });

/** Each answer's rendering, in as few requests as the limits allow. One that could not be rendered is `null`. */
export async function renderAll(answers) {
  const rendered = await Promise.all(batches(answers.map(toSource)).map(renderBatch));
  return rendered.flat();
}

/** A text that may grow. Blocks that can no longer change are left alone, so a long answer costs what a short one does. */
export class Prose {
  element = h("div.prose");
  #text = "";
  #settledSource = "";
  #settledNodes = 0;
  #isDrawing = false;

  set(text, rendered) {
    if (text === this.#text) return;
    this.#text = text;
    if (rendered !== undefined && !this.element.hasChildNodes()) this.#draw(toSource(text), rendered);
    else if (!this.#isDrawing) this.#catchUp();
  }

  async #catchUp() {
    this.#isDrawing = true;
    for (let drawn; drawn !== this.#text;) {
      drawn = this.#text;
      const source = toSource(drawn);
      if (!source.startsWith(this.#settledSource)) {
        this.#settledSource = "";
        this.#settledNodes = 0;
      }
      const tail = source.slice(this.#settledSource.length);
      const [rendered] = await renderBatch([tail]);
      this.#draw(tail, rendered);
      // One huge block never settles. Drawing it less often keeps the work a second constant.
      await new Promise((resolve) => setTimeout(resolve, 50 + Math.min(tail.length, MAX_CHARACTERS) / 100));
    }
    this.#isDrawing = false;
  }

  #draw(tail, rendered) {
    const settled = rendered ? parse(rendered.settled) : [];
    const rest = rendered ? parse(rendered.rest) : [h("p.verbatim", tail)];
    patch(this.element, [...settled, ...rest], this.#settledNodes);
    this.#settledNodes += settled.length;
    for (const line of tail.split("\n", rendered?.settled_lines ?? 0)) this.#settledSource += `${line}\n`;
  }
}

/** A structured answer is JSON, which Markdown would mangle. */
function toSource(text) {
  const json = indented(text);
  return json ? `\`\`\`json\n${json}\n\`\`\`` : text.replace(/\r\n?/g, "\n").toWellFormed();
}

function batches(texts) {
  const all = [];
  let room = -1;
  for (const text of texts) {
    if (text.length > room || all.at(-1).length === MAX_TEXTS) {
      all.push([]);
      room = MAX_CHARACTERS;
    }
    all.at(-1).push(text);
    room -= text.length;
  }
  return all;
}

async function renderBatch(texts) {
  const asPlainText = () => texts.map(() => null);
  if (texts[0].length > MAX_CHARACTERS) return asPlainText();
  return api.request("POST", "console/markdown", { body: { texts } }).then(({ data }) => data, asPlainText);
}

function parse(html) {
  const { content } = h("template", { innerHTML: policy?.createHTML(html) ?? html });
  for (const code of content.querySelectorAll("pre")) {
    const frame = h(
      "div.code",
      copyButton("Copy code", () => code.textContent),
    );
    code.replaceWith(frame);
    frame.prepend(code);
  }
  return [...content.childNodes];
}
