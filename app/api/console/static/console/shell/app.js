/** The frame: the sidebar, and the page that the address names. */

import { get, getAll, onReconnect } from "../core/api.js";
import { currentRoute, link } from "../core/router.js";
import { admit, session, signOut } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { button } from "../ui/controls.js";
import { errorNotice, Notices } from "../ui/notices.js";
import { empty, page } from "../ui/page.js";
import { findPage, isAllowed } from "./pages.js";
import { Sidebar } from "./sidebar.js";

export class App extends Component {
  agents;
  visit = 0; // a page starts anew at each
  route = currentRoute();
  #hasMoved = false;

  mounted() {
    this.listen(window, "hashchange", () => this.#open());
    this.listen(window, "addresschanged", () => this.update({ route: currentRoute() }));
    this.listen(window, "signedin");
    this.listen(window, "keydown", (event) => this.#shortcut(event));
    // Where a cookie signs the user in, another may have taken their place with no request being refused.
    this.listen(window, "focus", () => this.agents && get("console/me").then(admit, () => {}));
    onReconnect(this.signal, () => this.failure && this.#start());
    this.#start();
  }

  /** A new page takes the focus, unless it has placed it itself, or the user is still finding their way in the drawer. */
  rendered() {
    if (this.#hasMoved && !document.activeElement.closest("main, .drawer.open, dialog")) focusPage();
    this.#hasMoved = false;
  }

  render() {
    const sidebar = this.agents && h(Sidebar, { route: this.route, visit: this.visit, me: session.me });
    const skip = h("div.skip", button("Skip to the page", focusPage));
    return h("div.app", sidebar && [skip, sidebar], this.#page(), h(Notices));
  }

  #start() {
    this.attempt(async () => {
      [this.agents] = await Promise.all([getAll("agents"), get("console/me").then(admit)]);
    });
  }

  #open() {
    this.#hasMoved = true;
    this.update({ route: currentRoute(), visit: this.visit + 1 });
  }

  #page() {
    if (!this.agents) {
      const actions = [button("Load again", () => this.#start()), session.credentials && button("Sign out", signOut)];
      return h("main", h("div.column", errorNotice(this.failure, actions)));
    }
    const found = findPage(this.route.parts);
    if (!found) return page("Not found", null, empty("question", "There is no such page"));
    if (!isAllowed(found, session.me)) {
      return page(
        "Not allowed",
        null,
        empty("shield", "This page is not for your account", "It needs a role that you do not have."),
      );
    }
    return h(found.Page, { key: this.visit, id: found.id, query: this.route.query, agents: this.agents });
  }

  #shortcut(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    const key = event.key.toLowerCase();
    if (key === "k") dispatchEvent(new Event("showsearch"));
    else if (key === "o" && event.shiftKey) location.hash = link();
    else return;
    event.preventDefault();
  }
}

function focusPage() {
  document.querySelector("main .scroller")?.focus();
}
