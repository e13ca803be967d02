/** Building elements. A string always becomes a text node, so no text can turn into markup. */

import { icon } from "./icons.js";

/** `h("a.link", { href, onclick }, "text", child)`. Absent children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const { style = {}, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return fill(Object.assign(element, properties), ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

/** Make the children from `start` on equal to `nodes`. What is right already stays, with its layout and selection. */
export function patch(parent, nodes, start = 0) {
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

export function button(label, onclick, kind = "plain") {
  return h(`button.button.${kind}`, { type: "button", onclick }, label);
}

export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", title: label, ariaLabel: label, onclick }, icon(name));
}

/** A `<details>` whose body is made when it is opened. `redraw()` makes it again. */
export function fold(selector, summary, makeBody) {
  const body = h("div.fold-body");
  const redraw = () => element.open && fill(body, makeBody());
  const element = h(selector, { ontoggle: redraw }, h("summary", summary, icon("chevron")), body);
  return { element, redraw };
}

/** Enter submits and Shift+Enter breaks the line, except on a touch keyboard or while an input method composes. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
