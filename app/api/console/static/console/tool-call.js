/** A tool call: its arguments, progress and result. A delegation holds its member's messages. */

import { attachmentList } from "./attachment.js";
import { copyButton } from "./copy.js";
import { fill, fold, h } from "./dom.js";
import { count, duration, toolLabel } from "./format.js";
import { icon } from "./icons.js";
import { indented, pretty } from "./json.js";

const MAX_SHOWN = 20_000;

export class ToolCall {
  #call = {};
  #result;
  #member;
  #title = h("span.call-title");
  #state = h("span.call-state");
  #progress = h("progress", { hidden: true, ariaLabel: "Progress" });
  #files = h("div");
  #fold = fold("details", [this.#title, this.#state], () => this.#body());
  element = h("div.call", this.#fold.element, this.#progress, this.#files);

  describe(call) {
    this.#call = call;
    const isMember = toolLabel(call.name) !== call.name;
    const name = h("span.call-name", toolLabel(call.name));
    const gist = (isMember && call.arguments.task) || summarize(call.arguments);
    fill(this.#title, icon(isMember ? "member" : "tool"), name, h("span.call-gist", String(gist).slice(0, 200)));
    return this.element;
  }

  showRunning({ progress, total, message } = {}) {
    if (this.#result) return;
    fill(this.#state, h("span.call-note", message ?? (progress && !total && count(progress))), h("span.spinner"));
    this.#progress.hidden = !total;
    if (total) Object.assign(this.#progress, { max: total, value: progress ?? 0 });
  }

  showWaiting() {
    if (!this.#result) fill(this.#state, h("span.warning-text", "Waiting for you"));
  }

  /** `result` is the tool's message. */
  finish(result) {
    this.#result = result;
    this.#progress.hidden = true;
    this.element.classList.toggle("failed", result.is_error);
    const took = result.metrics?.latency_ms && duration(result.metrics.latency_ms);
    fill(this.#state, result.is_error ? ["Failed", icon("alert")] : [took, icon("check")]);
    fill(this.#files, attachmentList(result.attachments));
    this.#fold.redraw();
  }

  /** Nest a member's messages. Those of a finished run are fetched by `load`, when first looked at. */
  nest(messages, load) {
    this.#member = { messages, load };
    if (!load) this.#fold.element.open = true;
    this.#fold.redraw();
  }

  #body() {
    const result = this.#result;
    const outcome = result && section(result.is_error ? "Error" : "Result", indented(result.content) ?? result.content);
    if (!this.#member) return [section("Arguments", pretty(this.#call.arguments)), outcome];
    this.#member.load?.();
    this.#member.load = undefined;
    return [this.#member.messages, result?.is_error && outcome];
  }
}

function summarize(args) {
  if (typeof args === "string") return args;
  return Object.entries(args)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(", ");
}

function section(title, text) {
  const cut =
    text.length > MAX_SHOWN && h("small.muted", `The first ${count(MAX_SHOWN)} of ${count(text.length)} characters.`);
  const head = h(
    "header",
    title,
    copyButton(`Copy ${title.toLowerCase()}`, () => text),
  );
  return text && h("section.payload", head, h("pre", text.slice(0, MAX_SHOWN)), cut);
}
