/** Starts the console, and shows the page that the address names. */

import { api } from "./api.js";
import { ChatPage } from "./chat.js";
import { button, h } from "./dom.js";
import { clearError, errorNotice, notices, showError } from "./notices.js";
import { currentThreadId, NEW_THREAD, USAGE } from "./routes.js";
import { Sidebar } from "./sidebar.js";
import { restoreTheme } from "./theme.js";
import { UsagePage } from "./usage.js";

const sidebar = new Sidebar();
let page = { element: h("main") };
let visit = new AbortController();

function show(next) {
  page.element.replaceWith(next.element);
  page = next;
  page.focus?.();
}

function route(agents) {
  visit.abort();
  visit = new AbortController();
  clearError();
  if (location.hash === USAGE) show(new UsagePage());
  else show(new ChatPage({ threadId: currentThreadId(), agents, signal: visit.signal }));
  sidebar.markCurrent();
}

function shortcut(event) {
  if (!event.ctrlKey && !event.metaKey) return;
  const key = event.key.toLowerCase();
  if (key === "k") sidebar.search();
  else if (key === "o" && event.shiftKey) location.hash = NEW_THREAD;
  else return;
  event.preventDefault();
}

restoreTheme();
document.body.append(sidebar.element, page.element, notices);
addEventListener("unhandledrejection", ({ reason }) => showError(reason));
addEventListener("keydown", shortcut);
sidebar.threads.load();

try {
  const { data: agents } = await api.request("GET", "agents");
  addEventListener("hashchange", () => route(agents));
  route(agents);
} catch (error) {
  show({
    element: h(
      "main",
      h(
        "div.column",
        errorNotice(
          error.message,
          button("Load again", () => location.reload()),
        ),
      ),
    ),
  });
}
