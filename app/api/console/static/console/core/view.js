/**
 * Drawing. A component says in `render()` what its part of the page should be, and only the differences are applied, so
 * focus, selection and scrolling stay. A string always becomes a text node, so no text can turn into markup.
 */

import { holdFocus } from "./focus.js";

const SVG_TAGS = ["svg", "path"];
const PROPERTIES = ["value", "checked"]; // their attributes only set a default

class Description {
  constructor(type, { key, ...props }, children) {
    Object.assign(this, { type, key, props, children });
  }
}

/** `h("a.link", { href, onclick }, "text", child)` or `h(SomeComponent, props)`. Give each item of a list a `key`. */
export function h(type, ...children) {
  return new Description(type, children[0]?.constructor === Object ? children.shift() : {}, children);
}

/**
 * It is drawn again after `update()`, and when one of its props is another object than before.
 * `mounted()` is called once it is on the page, and `rendered()` after every drawing.
 */
export class Component {
  #life = new AbortController();
  #drawn;
  #isDue = false;
  isBusy = false;
  failure;

  constructor(props) {
    this.props = props;
  }

  /** Aborted once the component has left the page. */
  get signal() {
    return this.#life.signal;
  }

  get element() {
    return this.#drawn.element;
  }

  update(fields) {
    Object.assign(this, fields);
    if (this.#isDue) return;
    this.#isDue = true;
    queueMicrotask(() => this.#isDue && !this.signal.aborted && commit(() => this.draw()));
  }

  listen(target, type, listener = () => this.update()) {
    target.addEventListener(type, listener, { signal: this.signal });
  }

  every(ms, action = () => this.update()) {
    const timer = setInterval(() => document.hidden || action(), ms);
    this.listen(this.signal, "abort", () => clearInterval(timer));
  }

  /** Do what the user asked for, unless something is under way. `isBusy` and `failure` say how it stands. */
  async attempt(action) {
    if (this.isBusy) return;
    this.update({ isBusy: true, failure: undefined });
    try {
      await action();
    } catch (error) {
      this.failure = error;
    }
    this.update({ isBusy: false });
  }

  draw() {
    const isFirst = !this.#drawn;
    this.#isDue = false;
    this.#drawn = reconcile(this.#drawn, this.render());
    afterCommit.push(() => {
      if (isFirst) this.mounted?.();
      this.rendered?.();
    });
  }

  dispose() {
    this.#life.abort();
    this.#drawn.dispose();
  }
}

/** Add a description to the page. Returns a function that takes it away. */
export function mount(parent, description) {
  let drawn;
  commit(() => parent.append((drawn = reconcile(undefined, description)).element));
  return () => {
    drawn.dispose();
    drawn.element.remove();
  };
}

const afterCommit = [];

function commit(change) {
  const restoreFocus = holdFocus();
  change();
  for (const action of afterCommit.splice(0)) action();
  restoreFocus();
}

/** What stands on the page for `description`: `old` brought up to date, or a new thing in its place. */
function reconcile(old, description) {
  const isText = !(description instanceof Description);
  const kind = isText ? "" : typeof description.type === "string" ? description.type.split(".")[0] : description.type;
  const fits = old && old.kind === kind && old.key === description?.key;
  const Drawn = isText ? DrawnText : typeof kind === "string" ? DrawnElement : DrawnComponent;
  const drawn = fits ? old : Object.assign(new Drawn(kind), { kind, key: description?.key });
  drawn.show(description);
  if (old && !fits) {
    old.dispose();
    old.element.replaceWith(drawn.element);
  }
  return drawn;
}

class DrawnText {
  element = document.createTextNode("");

  show(text) {
    if (this.element.data !== (text || "")) this.element.data = text || "";
  }

  dispose() {}
}

class DrawnComponent {
  #instance;

  get element() {
    return this.#instance.element;
  }

  show({ type, props }) {
    const old = this.#instance?.props;
    if (old && Object.keys({ ...old, ...props }).every((name) => old[name] === props[name])) return;
    this.#instance ??= new type(props);
    this.#instance.props = props;
    this.#instance.draw();
  }

  dispose() {
    this.#instance.dispose();
  }
}

class DrawnElement {
  #props = {};
  #children = new Map();

  constructor(tag) {
    const isSvg = SVG_TAGS.includes(tag);
    this.element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  }

  show({ type, props: given, children }) {
    this.#showChildren(children); // first, since a list's value must be one of its options
    const props = { ...given, class: [...type.split(".").slice(1), given.class].filter(Boolean).join(" ") || null };
    for (const name of Object.keys({ ...this.#props, ...props })) {
      if (props[name] !== this.#props[name]) setProp(this.element, name, props[name]);
    }
    this.#props = props;
  }

  dispose() {
    for (const child of this.#children.values()) child.dispose();
  }

  #showChildren(children) {
    const [old, wanted] = [this.#children, new Map(withKeys(children, ""))];
    for (const [key, child] of old) {
      if (wanted.has(key)) continue;
      child.dispose();
      child.element.remove();
    }
    this.#children = new Map([...wanted].map(([key, child]) => [key, reconcile(old.get(key), child)]));
    let next = this.element.firstChild;
    for (const { element } of this.#children.values()) {
      if (element === next) next = next.nextSibling;
      else this.element.insertBefore(element, next);
    }
  }
}

/** A child without a key is known by its position, in which the absent ones count. */
function* withKeys(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* withKeys(child, `${path}${index}.`);
    else if (child) yield [child.key === undefined ? path + index : `key ${child.key}`, child];
  }
}

function setProp(element, name, value) {
  if (name.startsWith("on")) element[name] = value || null;
  else if (name === "style") for (const entry of Object.entries(value ?? {})) element.style.setProperty(...entry);
  else if (PROPERTIES.includes(name)) {
    if (element[name] !== value) element[name] = value ?? ""; // or the caret would jump
  } else {
    const attribute = name.replace(/^(aria|data)(\w+)/, (_, prefix, rest) => `${prefix}-${rest.toLowerCase()}`);
    const isWord = attribute !== name || name === "spellcheck"; // these say "false" rather than being left out
    if (value === undefined || value === null || (value === false && !isWord)) element.removeAttribute(attribute);
    else element.setAttribute(attribute, value === true && !isWord ? "" : value);
  }
}
