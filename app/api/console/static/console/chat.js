/** The page of one thread, and what the user can do there. */

import { randomId } from "../client.js";
import { api, threadPath } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { button, fill, h } from "./dom.js";
import { parseTyped } from "./json.js";
import { attempt, errorNotice } from "./notices.js";
import { PageHeader } from "./page.js";
import { threadLink } from "./routes.js";
import { Scroller } from "./scroller.js";
import { deviceStore } from "./storage.js";
import { ThreadFeed } from "./thread-feed.js";
import { threadMenu, titleOf } from "./thread-menu.js";
import { acceptDrops } from "./uploads.js";
import { welcome } from "./welcome.js";

export class ChatPage {
  #id;
  #isStored;
  #thread;
  #agents;
  #unanswered; // the last run request, until the server answers it
  #intro = h("div.intro");
  #failure = h("div");
  #earlier = button("Show earlier messages", () => this.#showEarlier());
  #menu = threadMenu(
    () => this.#thread,
    (thread) => this.#showThread(thread),
  );
  #header;
  #composer;
  #scroller;
  #feed;

  /** Without a `threadId`, the first message makes the thread. `signal` tells that the page was left. */
  constructor({ threadId, agents, signal }) {
    this.#id = threadId ?? `thread_${randomId()}`;
    this.#isStored = threadId !== undefined;
    this.#agents = agents;
    this.#header = new PageHeader(this.#isStored ? "" : "New thread", this.#menu);
    this.#composer = new Composer({
      agents,
      draftName: threadId ?? "",
      onSend: (text, attachments) => this.#send(text, attachments, signal),
      onStop: async () => this.#watch(await api.cancel(this.#feed.activeRun.id)),
      onAgent: ({ name }) => this.#chooseAgent(name),
    });
    const conversation = new Conversation({
      onEdit: (message, text) => this.#branch(message, text),
      onRegenerate: (message) => this.#branch(message),
      onRetry: ({ agent }) => this.#start({ agent }),
      onContinue: (run, body) => this.#continue(run, body),
      loadMember: (run) => this.#feed.loadMember(run),
    });
    this.#feed = new ThreadFeed(this.#id, conversation, { signal, onChange: (thread) => this.#draw(thread) });
    this.#scroller = new Scroller(h("div.column", this.#intro, this.#earlier, conversation.element, this.#failure));
    this.element = h("main.chat", this.#header.element, this.#scroller.element, this.#composer.element);

    acceptDrops(this.element, (files) => this.#composer.uploads.add(files));
    const nearTop = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.#showEarlier());
    nearTop.observe(this.#earlier);
    signal.addEventListener("abort", () => nearTop.disconnect());
    // Another tab, or another client, may have moved the thread on.
    document.addEventListener("visibilitychange", () => document.hidden || this.#sync(), { signal });

    this.#earlier.hidden = true;
    this.#chooseAgent(deviceStore.get("agent"));
    this.#sync();
  }

  focus() {
    this.#composer.focus();
  }

  async #sync() {
    if (!this.#isStored) return;
    fill(this.#failure);
    await this.#feed.sync().catch((error) => {
      fill(
        this.#failure,
        errorNotice(
          error.message,
          button("Load again", () => this.#sync()),
        ),
      );
    });
  }

  #draw(thread) {
    if (thread && !this.#thread) this.#composer.choose(this.#feed.latestRun?.agent);
    if (thread) this.#showThread(thread);
    this.#composer.showRun(this.#feed.activeRun);
    this.#earlier.hidden = !this.#feed.hasEarlier;
    this.#drawIntro();
  }

  #showThread(thread) {
    this.#thread = thread;
    this.#header.title = titleOf(thread);
    this.#menu.hidden = false;
    dispatchEvent(new CustomEvent("threadchanged", { detail: thread }));
  }

  #chooseAgent(name) {
    this.#composer.choose(name);
    deviceStore.set("agent", name);
    this.#drawIntro();
  }

  #drawIntro() {
    const isEmpty = !this.#feed.latestRun && (!this.#isStored || this.#thread?.message_count === 0);
    fill(this.#intro, isEmpty && welcome(this.#composer.agent));
  }

  #showEarlier() {
    attempt(this.#earlier, this.#intro, async () => {
      const draw = await this.#feed.fetchEarlier();
      this.#scroller.keepPlace(() => {
        draw();
        this.#earlier.hidden = !this.#feed.hasEarlier;
      });
    });
  }

  async #send(text, attachments, signal) {
    const request = runRequest(this.#composer.agent, text, attachments);
    const isPaused = this.#feed.activeRun?.status === "paused";
    const isFirst = !this.#isStored;
    await this.#start({ ...request, create_thread: isFirst, on_conflict: isPaused ? "interrupt" : "reject" });
    if (!isFirst) return;
    this.#composer.renameDraft(this.#id);
    if (!signal.aborted) history.replaceState(null, "", threadLink(this.#id));
  }

  async #start(request) {
    // A request that got no answer may have arrived. Sent again under the same key, it joins the run that it began.
    const text = JSON.stringify(request);
    if (this.#unanswered?.text !== text) this.#unanswered = { text, key: randomId() };
    const run = await api
      .start(this.#id, request, { key: this.#unanswered.key })
      .catch((error) => this.#refused(error));
    this.#unanswered = undefined;
    this.#isStored = true;
    this.#watch(run);
  }

  async #continue({ id }, body) {
    this.#watch(await api.continue(id, body).catch((error) => this.#refused(error)));
    this.focus();
  }

  /** A conflict means that this page is behind. */
  #refused(error) {
    if (error.status === 409) this.#sync();
    throw error;
  }

  #watch(run) {
    this.#feed.noteRun(run);
    this.#scroller.pin();
    this.#sync();
  }

  /** Go on from just before `message` in a copy of the thread: with `text` in its place, or with a new answer. */
  async #branch(message, text) {
    const agent = this.#agents.find(({ name }) => name === this.#feed.runOf(message)?.agent) ?? this.#composer.agent;
    const attachments = message.attachments.map(({ id }) => ({ id }));
    const request = text === undefined ? { agent: agent.name } : runRequest(agent, text, attachments);
    const fork = await api.request("POST", `${threadPath(this.#id)}/fork`, { body: { before_message_id: message.id } });
    await api.start(fork.id, request).catch(async (error) => {
      if (error.status) await api.request("DELETE", threadPath(fork.id));
      throw error;
    });
    location.hash = threadLink(fork.id);
  }
}

function runRequest({ name, input_schema }, content, attachments) {
  if (!input_schema) return { agent: name, message: { content, attachments } };
  if (attachments.length > 0) throw new Error(`${name} takes JSON input, which has no place for files.`);
  return { agent: name, input: parseTyped(content, `The input of ${name}`) };
}
