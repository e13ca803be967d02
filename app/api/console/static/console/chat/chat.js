/** The page of one thread. Without an `id`, the first message makes the thread. */

import { randomId } from "../../client.js";
import { api, onReconnect, path } from "../core/api.js";
import { titleOf } from "../core/format.js";
import { link, moveWithinPage, threadLink } from "../core/router.js";
import { tabStore } from "../core/storage.js";
import { Component, h } from "../core/view.js";
import { button, field, iconButton, takesDrops } from "../ui/controls.js";
import { confirmDeletion, showForm } from "../ui/dialog.js";
import { errorNotice } from "../ui/notices.js";
import { empty, page, pageHeader } from "../ui/page.js";
import { ChatActions } from "./actions.js";
import { Composer, focusComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Draft } from "./draft.js";
import { Scroller } from "./scroller.js";
import { summaryButton } from "./summary.js";
import { taskTray } from "./tasks.js";
import { ThreadFeed } from "./thread-feed.js";
import { turns } from "./turns.js";
import { welcome } from "./welcome.js";

const FOUND_OFFSET_PX = 80;
const CONTEXT_MESSAGES = 20;

export class ChatPage extends Component {
  #draft = Draft.of(this.props.id ?? "");
  #id = this.props.id ?? this.#draft.sending?.threadId ?? `thread_${randomId()}`;
  #conversation = new Conversation();
  #feed = new ThreadFeed(this.#id, this.#conversation, {
    signal: this.signal,
    onFailure: (error) => this.#fail(error),
  });
  #chat = new ChatActions({
    threadId: this.#id,
    agents: this.props.agents,
    conversation: this.#conversation,
    feed: this.#feed,
    onAct: () => this.#moveOn(),
  });
  #placeName = `place:${historyEntry()}`; // so that Back and a reload return to it
  #goal = {
    place:
      tabStore.get(this.#placeName) ??
      (this.props.query.message && { id: this.props.query.message, offset: FOUND_OFFSET_PX }),
  };
  #frame;
  #announced; // the thread, as the sidebar was last told of it
  #agent;

  mounted() {
    // A stream changes the conversation far more often than a screen can show.
    this.listen(this.#conversation, "change", () => (this.#frame ??= requestAnimationFrame(() => this.update())));
    onReconnect(this.signal, () => this.failure && !this.#conversation.thread && this.#open());
    if (this.props.id) this.#open();
    if (!document.activeElement.closest(".drawer.open")) focusComposer();
  }

  rendered() {
    const { thread } = this.#conversation;
    if (thread && thread !== this.#announced)
      dispatchEvent(new CustomEvent("threadchanged", { detail: (this.#announced = thread) }));
    // The thread's agent is known only now, and may have a form in place of the box that had the focus.
    if (this.#agent !== this.#chat.agent && document.activeElement === document.body) focusComposer();
    this.#agent = this.#chat.agent;
    const { message } = this.props.query;
    if (message)
      this.element.querySelector(`[data-message="${CSS.escape(message)}"]`)?.toggleAttribute("data-found", true);
  }

  render() {
    this.#frame = undefined;
    const [conversation, chat, draft] = [this.#conversation, this.#chat, this.#draft];
    const { thread } = conversation;
    if (this.failure?.code === "thread_not_found") return gone(draft);
    if (!chat.agent) return page("New thread", null, empty("member", "No agent is open to you"));
    const isEmpty = (thread || !this.props.id) && !thread?.message_count && conversation.openTurns.length === 0;
    const menu =
      thread &&
      h(
        "div.actions",
        summaryButton(conversation.summary, (sequence) => this.#showAround(sequence)),
        iconButton("edit", "Rename thread", () => this.#rename()),
        iconButton("trash", "Delete thread", () => this.#delete()),
      );
    const [hasEarlier, hasLater] = [conversation.first > 1, !conversation.isAtEnd];
    const more = () => h("div.loading", h("span.spinner"));
    const content = [
      isEmpty && welcome(chat.agent),
      (hasEarlier || (!isEmpty && !thread && !this.failure)) && more(),
      turns(conversation, chat),
      hasLater && more(),
    ];
    return h(
      "main.chat",
      takesDrops((files) => draft.attach(files)),
      pageHeader(thread ? titleOf(thread) : !this.props.id && "New thread", menu),
      h(Scroller, {
        content,
        hasEarlier,
        hasLater,
        goal: this.#goal,
        onMove: (place) => tabStore.set(this.#placeName, place),
        onEdge: (side) => this.#extend(side),
        onJump: (end) => this.#jump(end),
      }),
      h(
        "div.composer-dock",
        errorNotice(
          this.failure,
          button("Load again", () => (thread ? this.#feed.refresh() : this.#open())),
        ),
        taskTray(conversation, chat),
        h(Composer, { draft, chat, agent: chat.agent, run: conversation.activeRun, onSent: this.#sent }),
      ),
    );
  }

  async #open() {
    const around = this.#goal.place?.id;
    await this.#feed.open({ around });
    if (around && !this.#conversation.messages.some(({ id }) => id === around)) this.#goTo(undefined);
  }

  #fail(failure) {
    if (failure?.code === "thread_not_found") dispatchEvent(new CustomEvent("threaddeleted", { detail: this.#id }));
    if (failure !== this.failure) this.update({ failure });
  }

  async #extend(side) {
    if (this.isBusy || this.failure) return;
    this.isBusy = true;
    await (side === "earlier" ? this.#feed.loadEarlier() : this.#feed.loadLater());
    this.update({ isBusy: false });
  }

  async #jump(end) {
    const conversation = this.#conversation;
    if (end === "start" && conversation.first > 1) await this.#feed.open({ after: 0 });
    if (end === "end" && !conversation.isAtEnd) await this.#feed.open();
    this.#goTo(end === "start" ? { id: conversation.messages[0].id, offset: FOUND_OFFSET_PX } : undefined);
  }

  async #showAround(sequence) {
    await this.#feed.open({ after: Math.max(0, sequence - CONTEXT_MESSAGES) });
    const { messages } = this.#conversation;
    const message = messages.find((each) => each.sequence > sequence && each.role !== "tool");
    this.#goTo(message && { id: message.id, offset: 3 * FOUND_OFFSET_PX });
  }

  #goTo(place) {
    this.#goal = { place };
    tabStore.set(this.#placeName, place);
    this.update();
  }

  #sent = (run) => {
    if (!this.props.id) {
      const draft = Draft.of(this.#id);
      this.#draft.moveTo(draft);
      this.#draft = draft;
      if (!this.signal.aborted) moveWithinPage(threadLink(this.#id), { replace: true });
    }
    if (!this.signal.aborted) this.#chat.watch(run);
  };

  #moveOn() {
    this.#goTo(undefined);
    if (!document.activeElement.closest("form.approval:not([aria-busy=true])")) focusComposer();
  }

  #rename() {
    const { title } = this.#conversation.thread;
    const submit = async (values) => {
      if (!values.title.trim()) throw new Error("A title needs at least one letter.");
      const thread = await api.request("PATCH", path`threads/${this.#id}`, { body: { title: values.title.trim() } });
      this.#conversation.change({ thread });
    };
    const box = h("input", {
      name: "title",
      value: title,
      dir: "auto",
      required: true,
      onfocus: ({ target }) => target.select(),
    });
    showForm({ title: "Rename thread", action: "Rename", body: field("Title", box), submit });
  }

  #delete() {
    const consequence = `“${titleOf(this.#conversation.thread)}” goes for good, with its messages, versions and files.`;
    confirmDeletion("Delete this thread?", consequence, async () => {
      await api.request("DELETE", path`threads/${this.#id}`);
      dispatchEvent(new CustomEvent("threaddeleted", { detail: this.#id }));
      location.replace(link());
    });
  }
}

/** What was typed for a thread that is gone can be taken to a new one. */
function gone(draft) {
  const onclick = () => (draft.text || draft.files.length > 0) && draft.moveTo(Draft.of(""));
  const start = h("a.button.primary.more", { href: link(), onclick }, "Start a new thread");
  return page(
    "Thread not found",
    null,
    empty("trash", "This thread is gone", "It was deleted, or it is not yours."),
    start,
  );
}

function historyEntry() {
  if (!history.state) history.replaceState(randomId(), "");
  return history.state;
}
