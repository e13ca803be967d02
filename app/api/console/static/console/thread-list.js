/** The user's threads, most recently active first, with search. */

import { api } from "./api.js";
import { button, fill, h } from "./dom.js";
import { period } from "./format.js";
import { icon } from "./icons.js";
import { errorNotice } from "./notices.js";
import { currentThreadId, threadLink } from "./routes.js";
import { titleOf } from "./thread-menu.js";

const TYPING_MS = 150;

export class ThreadList {
  #threads = new Map();
  #cursor;
  #loading;
  #search = h("input", { type: "search", placeholder: "Search threads", ariaLabel: "Search threads" });
  #list = h("nav.threads", { ariaLabel: "Threads" });
  element = h("div.thread-list", h("label.search", icon("search"), this.#search), this.#list);

  constructor() {
    let timer;
    this.#search.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.load(), TYPING_MS);
    };
    this.element.onkeydown = (event) => this.#move(event);
    addEventListener("threadchanged", ({ detail: thread }) => {
      if (!this.#search.value || this.#threads.has(thread.id)) this.#threads.set(thread.id, thread);
      this.draw();
    });
    addEventListener("hashchange", () => this.#refresh());
    addEventListener("focus", () => this.#refresh());
    addEventListener("threaddeleted", ({ detail: thread }) => this.#threads.delete(thread.id));
  }

  focusSearch() {
    this.#search.select();
    this.#search.focus();
  }

  async load(cursor) {
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    try {
      const page = await api.request("GET", "threads", { query: { q: this.#search.value.trim(), cursor }, signal });
      if (!cursor) this.#threads.clear();
      for (const thread of page.data) this.#threads.set(thread.id, thread);
      this.#cursor = page.next_cursor;
      this.draw();
    } catch (error) {
      if (!signal.aborted)
        fill(
          this.#list,
          errorNotice(
            error.message,
            button("Load again", () => this.load()),
          ),
        );
    }
  }

  /** Take in what happened elsewhere, such as a run's end, and keep the pages that are loaded. */
  async #refresh() {
    if (this.#search.value) return;
    const page = await api.request("GET", "threads").catch(() => undefined); // the list on show is still of use
    if (!page || this.#search.value) return;
    for (const thread of page.data) this.#threads.set(thread.id, thread);
    this.draw();
  }

  draw() {
    const focused = this.#list.querySelector("a:focus")?.href;
    const threads = [...this.#threads.values()].sort((a, b) => Date.parse(b.updated_at) - Date.parse(a.updated_at));
    const periods = Map.groupBy(threads, (thread) => period(thread.updated_at));
    fill(
      this.#list,
      [...periods].flatMap(([name, group]) => [h("h2", name), ...group.map(link)]),
      threads.length === 0 && h("p.muted", this.#search.value ? "No thread has that title." : "No threads yet."),
      this.#cursor && button("Show more", () => this.load(this.#cursor)),
    );
    [...this.#list.querySelectorAll("a")].find(({ href }) => href === focused)?.focus();
  }

  #move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [this.#search, ...this.#list.querySelectorAll("a, button")];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  }
}

function link(thread) {
  const ariaCurrent = thread.id === currentThreadId() ? "page" : null;
  const activity = thread.active_run_id && h("i.dot", { title: "Has an unfinished run" });
  return h(
    "a",
    { href: threadLink(thread.id), title: titleOf(thread), ariaCurrent },
    h("span", titleOf(thread)),
    activity,
  );
}
