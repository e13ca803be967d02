/** The small things that every page is made of. */

import { direction } from "../core/direction.js";
import { count, inWords, moment } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { icon } from "./icons.js";

const MAX_SHOWN = 20_000;
const TONES = {
  good: ["active", "approved", "completed", "delivered", "ready"],
  bad: ["failed", "denied", "unserved"],
  busy: ["running", "queued", "indexing"],
  held: ["paused", "pending", "waiting"],
};

export function button(label, onclick, kind = "plain", props = {}) {
  return h(`button.button.${kind}`, { type: "button", onclick, ...props }, label);
}

export function iconButton(name, label, onclick, props = {}) {
  return h("button.icon-button", { type: "button", title: label, ariaLabel: label, onclick, ...props }, icon(name));
}

/** `options` are `[value, label]`. */
export function select(label, options, value, onChoose, props = {}) {
  const choices = options.map(([each, text]) => h("option", { key: each, value: each }, text));
  return h("select", { ariaLabel: label, value, onchange: ({ target }) => onChoose(target.value), ...props }, choices);
}

/** A row of buttons, of which one is pressed. `options` are `[value, label]`. */
export function modes(label, options, value, onChoose) {
  const mode = ([each, text]) =>
    h("button.mode", { type: "button", ariaPressed: each === value, onclick: () => onChoose(each) }, text);
  return h("div.modes", { role: "group", ariaLabel: label }, options.map(mode));
}

export function pager(page, pages, turn) {
  const stepper = (picture, label, to) => {
    const exists = to >= 1 && to <= pages;
    return iconButton(picture, label, () => exists && turn(to), { class: "stepper", ariaDisabled: !exists });
  };
  const place = h("span", { role: "status" }, `Page ${page} of ${count(pages)}`);
  return (
    pages > 1 &&
    h("div.versions", stepper("back", "Previous page", page - 1), place, stepper("chevron", "Next page", page + 1))
  );
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small.muted", hint));
}

export function badge(status, label = inWords(status)) {
  return h("span.badge", { class: Object.keys(TONES).find((tone) => TONES[tone].includes(status)) }, label);
}

export function time(timestamp) {
  return timestamp && h("time", { datetime: timestamp, title: new Date(timestamp).toString() }, moment(timestamp));
}

/** `entries` are `[name, value]`. Those without a value are left out. */
export function facts(entries) {
  const shown = entries.filter(([, value]) => value);
  return h(
    "dl.facts",
    shown.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** Plain text, with each paragraph in its own direction. */
export function paragraphs(text) {
  const lines = /[\u0590-\u08ff]/.test(text) ? text.split(/(?<=\n)/) : [text];
  return lines.map((line) => h("div.verbatim", { dir: direction(line) }, line));
}

/** Text as it is, such as a tool's result. All of it can be copied, however much is shown. */
export function payload(title, text) {
  const isCut = text.length > MAX_SHOWN;
  return h(
    "div.payload",
    h("div.payload-head", title, h(CopyButton, { label: `Copy ${title.toLowerCase()}`, text })),
    h("pre", { tabIndex: 0, dir: "auto" }, text.slice(0, MAX_SHOWN)),
    isCut && h("small.muted", `The first ${count(MAX_SHOWN)} of ${count(text.length)} characters.`),
  );
}

/** A `<details>` whose `body()` is made only while it is open. It opens by itself once `opens` is true. */
export class Fold extends Component {
  isOpen = undefined;

  render() {
    const { kind = "fold", summary, body, opens } = this.props;
    if (opens) this.isOpen ??= true;
    const ontoggle = ({ target }) => target.open !== Boolean(this.isOpen) && this.update({ isOpen: target.open });
    const props = { class: kind, open: this.isOpen, ontoggle };
    return h("details", props, h("summary", summary, icon("chevron")), this.isOpen && h("div.fold-body", body()));
  }
}

export class CopyButton extends Component {
  isDone = false;

  render() {
    return iconButton(this.isDone ? "check" : "copy", this.props.label, async () => {
      await copy(this.props.text, this.element);
      this.update({ isDone: true });
      setTimeout(() => this.update({ isDone: false }), 1500);
    });
  }
}

async function copy(text, near) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page served without TLS has only the older way.
  const holder = Object.assign(document.createElement("textarea"), { className: "offscreen", value: text });
  near.after(holder);
  holder.select();
  document.execCommand("copy");
  holder.remove();
  near.focus();
}

export function chooseFiles(onFiles, props = {}) {
  const onchange = ({ target }) => {
    onFiles([...target.files]);
    target.value = "";
  };
  return h("input", { type: "file", multiple: true, hidden: true, onchange, ...props });
}

/** The props of an element that takes dropped files. */
export function takesDrops(onFiles) {
  const ifFiles = (handle) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    const isOver = event.type === "dragover" || event.currentTarget.contains(event.relatedTarget);
    event.currentTarget.toggleAttribute("data-dropping", isOver);
    handle?.([...event.dataTransfer.files]);
  };
  return { ondragover: ifFiles(), ondragleave: ifFiles(), ondrop: ifFiles(onFiles) };
}

/** A form's `onsubmit`. The action is given the named fields' values. */
export function onSubmit(action) {
  return (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target)));
  };
}

/** Enter submits and Shift+Enter breaks the line, except on a touch keyboard or while an input method composes. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

/** The second click of a double click would land on whatever the first has put there. It is for steppers only. */
export function ignoreSecondClicks() {
  const ignore = (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.stepper)")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, { capture: true });
}

export function download(filename, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
