/** The user's threads, most recently active first; or those whose title or messages match a search. */

import { get, onReconnect, path } from "../core/api.js";
import { period, titleOf } from "../core/format.js";
import { threadLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { button } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { loaded } from "../ui/page.js";

const TYPING_MS = 150;
const REFRESH_MS = 15_000;
const MAX_QUERY = 500;
const WORDS_BEFORE = 5;
const MARKDOWN = /\*\*(\S.*?)\*\*|`+|#{2,} |[|:-]{4,}/g; // the marks that would clutter a snippet

export class ThreadList extends Component {
  search = "";
  #threads; // by id, once the first page is loaded
  #cursor;
  #loading;
  #typing;

  mounted() {
    this.listen(window, "threadchanged", ({ detail: thread }) => {
      if (!this.search || this.#threads?.has(thread.id)) this.#threads?.set(thread.id, thread);
      this.update();
    });
    this.listen(window, "threaddeleted", ({ detail: id }) => this.#threads?.delete(id) && this.update());
    this.listen(window, "focus", () => this.#load());
    onReconnect(this.signal, () => this.#load());
    this.every(REFRESH_MS, () => this.#load());
    this.#load();
  }

  render() {
    const oninput = ({ target }) => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#find(target.value.trim()), TYPING_MS);
    };
    const props = { type: "search", placeholder: "Search", ariaLabel: "Search threads", maxLength: MAX_QUERY, oninput };
    return h(
      "div.thread-list",
      { onkeydown: (event) => this.#move(event) },
      h("label.search", icon("search"), h("input", { ...props, dir: "auto" })),
      h("div.threads", h("nav", { ariaLabel: "Threads" }, this.#titles()), this.search && this.#matches()),
    );
  }

  #titles() {
    if (!this.#threads)
      return errorNotice(
        this.failure,
        button("Load again", () => this.#load()),
      );
    const threads = [...this.#threads.values()].sort((a, b) => Date.parse(b.updated_at) - Date.parse(a.updated_at));
    const groups = Map.groupBy(threads, (thread) => (this.search ? "Titles" : period(thread.updated_at)));
    return [
      [...groups].map(([name, group]) => [
        h("h2", { key: `${name}/` }, name),
        group.map((thread) => this.#link(thread)),
      ]),
      threads.length === 0 && h("p.muted", this.search ? "No title has those words." : "No threads yet."),
      this.#cursor && button("Show more", () => this.#load(this.#cursor)),
    ];
  }

  #link(thread) {
    const [title, ariaCurrent] = [titleOf(thread), thread.id === this.props.threadId ? "page" : null];
    const activity = thread.active_run_id && h("i.dot", { title: "Has an unfinished run" });
    const props = { key: thread.id, href: threadLink(thread.id), title, ariaCurrent };
    return h("a", props, h("span", { dir: "auto" }, title), activity);
  }

  #matches() {
    const match = ({ thread_id, message_id, snippet, title }) =>
      h(
        "a.match",
        { href: threadLink(thread_id, message_id) },
        h("span", { dir: "auto" }, title),
        h("small", { dir: "auto" }, marked(snippet, this.search)),
      );
    const show = (matches) => (matches.length > 0 ? matches.map(match) : h("p.muted", "No message has those words."));
    const found = loaded(this.search, (signal) => searchMessages(this.search, signal), show);
    return h("nav", { ariaLabel: "Matching messages" }, h("h2", "Messages"), found);
  }

  #find(search) {
    this.search = search;
    this.#load(undefined, { isNew: true });
  }

  /** The first page takes the place of what it covers. Pages that were loaded after it stay. */
  async #load(cursor, { isNew = false } = {}) {
    if (this.#loading?.isNew && !isNew) return;
    this.#loading?.abort();
    const { signal } = (this.#loading = Object.assign(new AbortController(), { isNew }));
    try {
      const { data, next_cursor } = await get("threads", { q: this.search, cursor }, signal);
      const edge = next_cursor && !isNew ? Date.parse(data.at(-1)?.updated_at) : -Infinity;
      const kept = [...(this.#threads ?? [])].filter(([, thread]) => cursor || Date.parse(thread.updated_at) < edge);
      if (cursor || kept.length === 0) this.#cursor = next_cursor;
      this.#threads = new Map([...kept, ...data.map((thread) => [thread.id, thread])]);
    } catch (failure) {
      if (signal.aborted) return;
      this.failure = failure;
      if (isNew) this.#threads = undefined;
    }
    this.#loading = undefined;
    this.update();
  }

  #move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [...this.element.querySelectorAll("input, a, button")];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  }
}

async function searchMessages(q, signal) {
  const { data } = await get("search", { q }, signal);
  const ids = [...new Set(data.map((match) => match.thread_id))];
  const threads = await Promise.all(ids.map((id) => get(path`threads/${id}`, undefined, signal).catch(() => ({}))));
  return data.map((match) => ({ ...match, title: titleOf(threads[ids.indexOf(match.thread_id)]) }));
}

/** From a few words before the first that begins like one of the search's, with all such words marked. */
function marked(snippet, search) {
  const plain = (word) => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const wanted = plain(search).match(/[\p{L}\p{N}]{2,}/gu) ?? [];
  const isWanted = (word) => wanted.some((each) => plain(word).startsWith(each));
  const parts = snippet.replace(MARKDOWN, "$1").split(/([\p{L}\p{M}\p{N}]+)/u); // words, and what is between them
  const start = parts.findIndex(isWanted) - 2 * WORDS_BEFORE;
  const shown = start > 1 ? ["…", ...parts.slice(start)] : parts;
  return shown.map((part) => (isWanted(part) ? h("mark", part) : part));
}
