/** The bar at the top of every page. */

import { h, iconButton } from "./dom.js";

export class PageHeader {
  #heading = h("h1");

  constructor(title, ...controls) {
    const menu = iconButton("menu", "Show threads", () => dispatchEvent(new Event("showthreads")));
    this.element = h("header.page-header", menu, this.#heading, controls);
    this.title = title;
  }

  set title(text) {
    this.#heading.textContent = text;
    document.title = `${text} · Treadle`;
  }
}
