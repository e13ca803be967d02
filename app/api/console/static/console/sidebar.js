/** The column at the left, which on a phone is a drawer. */

import { h, iconButton } from "./dom.js";
import { icon } from "./icons.js";
import { NEW_THREAD, USAGE } from "./routes.js";
import { credentials, signOut } from "./sign-in.js";
import { toggleTheme } from "./theme.js";
import { ThreadList } from "./thread-list.js";

export class Sidebar {
  threads = new ThreadList();
  #usage = h("a.nav-link", { href: USAGE }, icon("chart"), "Usage");

  constructor() {
    const brand = h("div.brand", h("img", { src: "console/logo.svg", alt: "" }), "Treadle");
    const create = h(
      "a.button.plain",
      { href: NEW_THREAD, title: "New thread (Ctrl+Shift+O)" },
      icon("plus"),
      "New thread",
    );
    const reference = h("a.nav-link", { href: "docs", target: "_blank" }, icon("book"), "API");
    const leave = iconButton("leave", "Sign out", signOut);
    const foot = h("footer", this.#usage, reference, iconButton("theme", "Switch theme", toggleTheme), leave);
    const panel = h("aside.sidebar", brand, create, this.threads.element, foot);
    this.element = h("div.drawer", panel);

    leave.hidden = !credentials();
    addEventListener("signedin", () => (leave.hidden = false));
    addEventListener("showthreads", () => {
      this.#toggle(true);
      create.focus();
    });
    this.element.onclick = ({ target }) => {
      if (target === this.element || target.closest("a")) this.#toggle(false);
    };
    this.element.onkeydown = ({ key }) => {
      if (key === "Escape") this.#toggle(false);
    };
  }

  search() {
    this.#toggle(true);
    this.threads.focusSearch();
  }

  markCurrent() {
    this.#usage.ariaCurrent = location.hash === USAGE ? "page" : null;
    this.threads.draw();
  }

  #toggle(isOpen) {
    this.element.classList.toggle("open", isOpen);
  }
}
