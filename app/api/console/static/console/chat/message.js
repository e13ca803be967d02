/** One message. One that `isNested` is a member's, and nothing can be done with it. */

import { direction, fieldDirection } from "../core/direction.js";
import { toolLabel, userName } from "../core/format.js";
import { indented, pretty } from "../core/json.js";
import { tabStore } from "../core/storage.js";
import { Component, h } from "../core/view.js";
import {
  button,
  CopyButton,
  Fold,
  iconButton,
  onSubmit,
  paragraphs,
  payload,
  submitOnEnter,
  time,
} from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { Prose } from "../ui/markdown.js";
import { errorNotice } from "../ui/notices.js";
import { attachmentList } from "./files.js";
import { sourceList } from "./sources.js";
import { decisionNote, outcomeOf, ToolCall } from "./tool-call.js";
import { VersionSwitch } from "./versions.js";

export class UserMessage extends Component {
  #storageName = `edit:${this.props.message.id}`;
  #edit = tabStore.get(this.#storageName); // `{ text }` while it is being edited, also across a reload
  #focus;

  rendered() {
    if (this.#focus) this.element.querySelector(this.#focus)?.focus();
    this.#focus = undefined;
  }

  render() {
    const { message, branch, conversation, chat, isNested } = this.props;
    const { id, content, attachments, author } = message;
    const canAct = !isNested && !chat.isReadOnly;
    const edit = () => this.#setEdit({ text: indented(content) ?? content }, "textarea");
    const actions = h(
      "div.actions",
      h(CopyButton, { label: "Copy message", text: content }),
      canAct && iconButton("edit", "Edit message", edit),
    );
    const said = [
      h("div.said-row", !isNested && actions, content && bubble(content)),
      branch && canAct && h(VersionSwitch, { branch, chat }),
    ];
    return h(
      "article.message.user",
      { ariaLabel: "User", dataMessage: id },
      h(
        "div.said",
        !isNested && byline(message, author?.type === "user" && !chat.isReadOnly),
        attachmentList(attachments, { omitted: conversation.activityOf(message.run_id).omitted }),
        this.#edit && canAct ? this.#editor() : said,
      ),
    );
  }

  #setEdit(edit, focus) {
    [this.#edit, this.#focus] = [edit, focus];
    tabStore.set(this.#storageName, edit);
    this.update({ failure: undefined });
  }

  #editor() {
    const { text } = this.#edit;
    const close = () => this.#setEdit(undefined, "[aria-label='Edit message']");
    const send = async () => {
      await this.props.chat.edit(this.props.message, text);
      this.#setEdit(undefined);
    };
    const box = h("textarea", {
      value: text,
      dir: fieldDirection(text),
      ariaLabel: "Edited message",
      oninput: ({ target }) => this.#setEdit({ text: target.value }),
      onkeydown: (event) => (event.key === "Escape" ? close() : submitOnEnter(event)),
    });
    const hint = h("small.muted", "What follows is kept as an earlier version.");
    return h(
      "form.editor",
      { onsubmit: onSubmit(() => this.attempt(send)), ariaBusy: this.isBusy },
      box,
      errorNotice(this.failure),
      h("div.buttons", hint, button("Cancel", close), h("button.button.primary", "Send edit")),
    );
  }
}

/** A message that waits for the answer before it. */
export class QueuedMessage extends Component {
  render() {
    const { run, chat } = this.props;
    const withdraw = () => this.attempt(() => chat.cancel(run));
    const note = h("div.byline", icon("clock"), "Queued", iconButton("close", "Withdraw this message", withdraw));
    const said = h("div.said-row", run.input && bubble(pretty(run.input)));
    return h(
      "article.message.user.queued",
      { ariaLabel: "Queued" },
      h("div.said", said, note, errorNotice(this.failure)),
    );
  }
}

export class AssistantMessage extends Component {
  render() {
    const { message, conversation, chat, revision, isNested } = this.props;
    const { id, content, reasoning, tool_calls, status, author } = message;
    const isStreaming = status === "streaming";
    const calls = tool_calls.map((call) =>
      h(ToolCall, { key: call.id, call, runId: message.run_id, conversation, chat, revision }),
    );
    const thoughts = () => h("div", { dir: direction(reasoning) }, reasoning);
    return h(
      "article.message.assistant",
      { ariaLabel: "Assistant", ariaBusy: isStreaming, dataMessage: id },
      !isNested && byline(message, !author || author.type === "agent"),
      reasoning &&
        h(Fold, { kind: "reasoning", summary: isStreaming && !content ? "Thinking…" : "Reasoning", body: thoughts }),
      h(Prose, { text: content, isStreaming }),
      sourceList(message.sources),
      h("div.calls", attachmentList(message.attachments, { isMade: true }), calls),
    );
  }
}

/** What a background task has come to. The agent answers it as it would a user. */
export class TaskMessage extends Component {
  render() {
    const { message } = this.props;
    const { id, name, content, attachments } = message;
    const title = h(
      "span.call-title",
      icon("inbox"),
      h("span.call-name", toolLabel(name)),
      h("span.call-gist", "Result of a background task"),
    );
    const body = () => payload("Result", indented(content) ?? content);
    return h(
      "article.message.task",
      { ariaLabel: "Task", dataMessage: id },
      h(
        "div.call",
        h(Fold, { summary: [title, outcomeOf(message)], body }),
        decisionNote(message.decision),
        attachmentList(attachments, { isMade: true }),
      ),
    );
  }
}

function bubble(text) {
  const json = indented(text);
  return h("div.bubble", { tabIndex: text.length > 500 ? 0 : null }, json ? h("pre.verbatim", json) : paragraphs(text));
}

/** Who wrote a message, unless that `isObvious`. */
function byline({ role, author, created_at }, isObvious) {
  if (isObvious || !author) return null;
  const who = userName(author.id);
  const [picture, text] = {
    schedule: ["clock", "Sent by a schedule"],
    staff: ["member", author.id ? `${who}, staff` : "Staff"],
    user: ["member", role === "user" ? `From ${who}` : `Supplied by ${who}`],
  }[author.type] ?? ["member", `From ${who}`];
  return h("div.byline", icon(picture), h("span", text, " · ", time(created_at)));
}
