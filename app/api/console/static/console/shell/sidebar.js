/** The column at the left, which on a phone is a drawer. */

import { capitalized, joined } from "../core/format.js";
import { link } from "../core/router.js";
import { session, signOut } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { ApprovalCount } from "../pages/approvals.js";
import { iconButton } from "../ui/controls.js";
import { icon, logo } from "../ui/icons.js";
import { isAllowed, PAGES } from "./pages.js";
import { toggleTheme } from "./theme.js";
import { ThreadList } from "./thread-list.js";

export class Sidebar extends Component {
  isOpen = false;
  #shown; // `{ visit, isOperating }` at the last drawing
  #focus; // a selector of what is to get the focus once it is drawn

  mounted() {
    this.listen(window, "showsidebar", () => this.#open("a"));
    this.listen(window, "focusin", ({ target }) => {
      if (this.isOpen && !this.element.contains(target)) this.update({ isOpen: false });
    });
    this.listen(window, "showsearch", () => {
      if (this.#isOperating) location.hash = link();
      this.#open("input[type=search]");
    });
  }

  rendered() {
    const target = this.#focus && this.element.querySelector(this.#focus);
    if (!target) return;
    this.#focus = undefined;
    target.focus();
    target.select?.();
  }

  render() {
    const { route, visit, me } = this.props;
    // Going to a page closes the drawer. Switching the mode does not, since the page is yet to be chosen.
    if (visit !== this.#shown?.visit && this.#isOperating === this.#shown?.isOperating) this.isOpen = false;
    this.#shown = { visit, isOperating: this.#isOperating };
    const close = () => this.update({ isOpen: false });
    const onclick = ({ target }) => (target === this.element || target.closest("a:not(.mode)")) && close();
    const onkeydown = ({ key }) => {
      if (key !== "Escape" || !this.isOpen) return;
      close();
      document.querySelector(".page-header button").focus();
    };
    const create = h(
      "a.button.plain",
      { href: link(), title: "New thread (Ctrl+Shift+O)" },
      icon("plus"),
      "New thread",
    );
    const threadId = route.parts[0] === "threads" ? route.parts[1] : undefined;
    return h(
      "div.drawer",
      { class: this.isOpen && "open", onclick, onkeydown },
      h(
        "aside.sidebar",
        h("div.brand", logo(), "Treadle"),
        me.is_operator && this.#modes(),
        !this.#isOperating && [create, h(ThreadList, { threadId })],
        this.#links(),
        account(me),
      ),
    );
  }

  get #isOperating() {
    return this.props.me.is_operator && this.props.route.parts[0] === "operate";
  }

  #open(focus) {
    this.#focus = focus;
    this.update({ isOpen: true });
  }

  #modes() {
    const mode = (name, parts, isCurrent) => h("a.mode", { href: link(parts), ariaCurrent: isCurrent }, name);
    const modes = [mode("Chat", [], !this.#isOperating), mode("Operate", ["operate"], this.#isOperating)];
    return h("nav.modes", { ariaLabel: "Mode" }, modes);
  }

  #links() {
    const { route, me } = this.props;
    const here = route.parts.slice(0, 2).join("/");
    const pages = PAGES.filter((entry) => entry.name && isAllowed(entry, me));
    const links = pages
      .filter(({ path }) => path.startsWith("operate") === this.#isOperating)
      .map(({ path, name, icon: picture }) => {
        const props = { key: path, href: link(path.split("/")), ariaCurrent: path === here ? "page" : null };
        return h("a.nav-link", props, icon(picture), name, path === "approvals" && h(ApprovalCount));
      });
    const reference =
      this.#isOperating && h("a.nav-link", { href: "docs", target: "_blank" }, icon("tool"), "API reference");
    return h("nav.pages", { ariaLabel: "Pages" }, links, reference);
  }
}

function account({ user_id, tenant, roles, is_local }) {
  const name = user_id ?? (is_local ? "Local user" : "Service key");
  const details = joined(tenant, roles.join(", "));
  return h(
    "footer.account",
    h("span.avatar", { ariaHidden: true }, capitalized([...name][0])),
    h("div", { title: joined(name, details) }, h("span.offscreen", "Signed in as "), h("b", name), h("small", details)),
    iconButton("theme", "Switch theme", toggleTheme),
    session.credentials && iconButton("leave", "Sign out", signOut),
  );
}
