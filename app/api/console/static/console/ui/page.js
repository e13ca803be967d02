/** A page's frame, and what pages do to show data: loading it, paging through it, and laying it out in a table. */

import { get, onReconnect } from "../core/api.js";
import { focusOn } from "../core/focus.js";
import { Component, h } from "../core/view.js";
import { button, iconButton } from "./controls.js";
import { icon } from "./icons.js";
import { errorNotice } from "./notices.js";

const ITEMS = "tbody tr, .rows.panel > li, article, form"; // of a list, in whatever shape it is shown

export function pageHeader(title, ...controls) {
  document.title = title ? `${title} · Treadle` : "Treadle";
  const menu = iconButton("menu", "Show the menu", () => dispatchEvent(new Event("showsidebar")));
  return h("header.page-header", menu, h("h1", { dir: "auto" }, title || "Treadle"), controls);
}

export function page(title, controls, ...body) {
  return h("main", pageHeader(title, controls), h("div.scroller", { tabIndex: 0 }, h("div.column.page", body)));
}

export function empty(iconName, title, text) {
  return h("div.empty", icon(iconName), h("h2", title), text && h("p", text));
}

export function panel(title, ...body) {
  return h("section.panel", h("h2", title), body);
}

/** `entries` are `[label, value, note]`. */
export function tiles(entries) {
  const tile = ([label, value, note]) => h("div.panel", h("dt", label), h("dd", value), note && h("dd.muted", note));
  return h("dl.tiles", entries.map(tile));
}

/** `columns` are `[heading, cell(row), classes]`: `number`, `main` to take the spare width, `extra` to go on a phone. */
export function table(label, columns, rows) {
  const head = columns.map(([heading, , kind]) => h("th", { class: kind, scope: "col" }, heading));
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", { key: row.id }, cells(row)));
  const grid = h("table", h("thead", h("tr", head)), h("tbody", body));
  return h("div.panel.table", { role: "group", ariaLabel: label, tabIndex: 0 }, grid);
}

/**
 * Shows `show(data, reload)` once `load(signal)` has given the data. It loads again when `source` changes, when a lost
 * connection returns, and every `refreshMs(data)`.
 */
class Loaded extends Component {
  data;
  #source;
  #loading;
  #timer;

  mounted() {
    onReconnect(this.signal, () => this.failure && this.reload());
  }

  rendered() {
    if (this.#loading && this.props.source === this.#source) return;
    this.#source = this.props.source;
    this.reload();
  }

  reload = async () => {
    this.#loading?.abort();
    clearTimeout(this.#timer);
    const signal = AbortSignal.any([(this.#loading = new AbortController()).signal, this.signal]);
    const outcome = await this.load(signal).then(
      (data) => ({ data, failure: undefined, loadedSource: this.#source }),
      (failure) => ({ failure }),
    );
    if (signal.aborted) return;
    this.update(outcome);
    const ms = !this.failure && this.props.refreshMs?.(this.data);
    const refresh = () => (document.hidden && !signal.aborted ? later() : signal.aborted || this.reload());
    const later = () => (this.#timer = setTimeout(refresh, ms));
    if (ms) later();
  };

  load(signal) {
    return this.props.load(signal);
  }

  show() {
    return this.props.show(this.data, this.reload);
  }

  render() {
    const isCurrent = this.data !== undefined && this.loadedSource === this.props.source;
    const isStale = this.failure && !isCurrent; // what is held answers another question
    return h(
      "div.loaded",
      { ariaBusy: !isCurrent && !this.failure },
      errorNotice(this.failure, button("Load again", this.reload)),
      this.data === undefined ? !this.failure && h("div.loading", h("span.spinner")) : !isStale && this.show(),
    );
  }
}

export function loaded(source, load, show, refreshMs) {
  return h(Loaded, { source, load, show, refreshMs });
}

/** What one route gives. It loads again at each new `version`. */
export function fetched(address, query, show, refreshMs, version) {
  return loaded(JSON.stringify([address, query, version]), (signal) => get(address, query, signal), show, refreshMs);
}

/** The same for a list, with a button for its next page. `show(items, reload)` is given all that are loaded. */
export function paged(address, query, show, refreshMs, version) {
  const source = JSON.stringify([address, query, version]);
  return h(Paged, { source, address, query, show, refreshMs: (data) => data.pages === 1 && refreshMs?.(data.items) });
}

class Paged extends Loaded {
  #firstNew; // the index of the item that is to get the focus, where the keyboard asked for more

  rendered() {
    super.rendered();
    const item = this.#firstNew && this.element.querySelectorAll(ITEMS)[this.#firstNew];
    if (!item) return;
    this.#firstNew = undefined;
    focusOn(item);
  }

  /** As many pages as were shown, so that a change far down the list does not fold it up. */
  async load(signal) {
    const pages = this.loadedSource === this.props.source ? this.data.pages : 1;
    let data = { items: [], pages: 0 };
    while (data.pages < pages && data.cursor !== null) data = await this.#withNextPage(data, signal);
    return data;
  }

  show() {
    const more = ({ target }) =>
      this.attempt(async () => {
        const shown = this.data;
        const longer = await this.#withNextPage(shown, this.signal);
        if (this.data !== shown) return;
        this.data = longer;
        this.#firstNew = target.matches(":focus-visible") && shown.items.length;
      });
    const next = this.data.cursor && button("Show more", more, "plain", { class: "more", ariaBusy: this.isBusy });
    return [this.props.show(this.data.items, this.reload), next];
  }

  async #withNextPage({ items, pages, cursor }, signal) {
    const { data, next_cursor } = await get(this.props.address, { ...this.props.query, cursor }, signal);
    return { items: [...items, ...data], pages: pages + 1, cursor: next_cursor };
  }
}
