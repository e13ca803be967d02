/** The forms for the calls and questions that wait for a person. */

import { inALine, joined, moment } from "../core/format.js";
import { indented, isObject, parseTyped, pretty } from "../core/json.js";
import { session } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { button, onSubmit, paragraphs } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice, notice, showError } from "../ui/notices.js";
import { readFields, schemaFields } from "../ui/schema-form.js";

const SETTLE_MS = 500;

/**
 * Forms that a click may have been aimed at before they appeared or moved. For a moment after each change they take
 * none, so a click that comes twice cannot decide a call that nobody has read.
 */
export class Settling extends Component {
  isSettled = false;
  #shown;
  #timer;

  /** Call it in `render()` with the calls that wait. */
  settle(calls) {
    const shown = calls.map((call) => call.tool_call_id).join();
    if (shown === this.#shown) return this.isSettled;
    this.#shown = shown;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.update({ isSettled: true }), SETTLE_MS);
    return (this.isSettled = false);
  }
}

/** All that a paused run waits on. */
export class Decisions extends Settling {
  render() {
    const { run, conversation, chat } = this.props;
    const calls = run.pause.pending.filter((call) => !conversation.decided.has(call.tool_call_id));
    const isReady = this.settle(calls) && !this.isBusy;
    if (run.pause.pending.length === 0) {
      const proceed = () => isReady && this.attempt(() => chat.continue(run, []));
      const action = button("Continue", proceed, "plain", { ariaDisabled: !isReady });
      return h("div.decisions", notice("pause", `Paused: ${run.pause.reason}`, action), errorNotice(this.failure));
    }
    const decide = async (decision) => {
      this.update({ isBusy: true });
      await chat.continue(run, [decision]).finally(() => this.update({ isBusy: false }));
    };
    const forms = calls.map((call) => {
      const asker = call.run_id !== run.id && conversation.runs.get(call.run_id)?.agent;
      return h(DecisionForm, { key: call.tool_call_id, call, note: asker && `Asked by ${asker}`, isReady, decide });
    });
    return h("div.decisions", forms);
  }
}

/** `decide` is given the decision, as `continue` takes it. `note` says who asks. */
export class DecisionForm extends Component {
  mode = "review"; // or "edit" or "deny"
  texts = {}; // of the fields that answer a question
  #hasMoved = false;

  rendered() {
    if (!this.#hasMoved) return;
    this.#hasMoved = false;
    this.element.querySelector("textarea, input, button")?.focus();
    this.element.scrollIntoView({ block: "nearest" }); // it may have grown past the pane, and its buttons with it
  }

  render() {
    const { call, note, isReady } = this.props;
    const { tool_call_id, tool_name, kind, expires_at } = call;
    const { body, others, label, tone = "primary", read } = this[this.mode]();
    const heading = { approval: " needs your approval", question: " needs your answer" }[kind] ?? " waits for a result";
    const notes = joined(note, expires_at && `Expires ${moment(expires_at)}`);
    return h(
      "form.approval",
      {
        ariaLabel: joined(`Decide ${tool_name}`, inALine(call.arguments).slice(0, 80)),
        ariaBusy: this.isBusy,
        onsubmit: onSubmit((values) => this.#send(() => read(values))),
      },
      h("h2", icon(kind === "question" ? "question" : "shield"), h("span", h("code", tool_name), heading)),
      notes && h("small.muted", notes),
      h("div.approval-body", { key: this.mode + tool_call_id }, body),
      errorNotice(this.failure),
      h("div.buttons", others, h(`button.button.${tone}`, { key: label, ariaDisabled: !isReady }, label)),
    );
  }

  review() {
    const { kind, arguments: args, parameters, editable } = this.props.call;
    const deny = this.#modeButton("Deny…", "deny");
    if (kind === "approval") {
      const edit = (editable || session.me.is_trusted) && this.#modeButton("Edit…", "edit");
      return { body: argumentList(args), others: [deny, edit], label: "Approve", read: () => ({ action: "approve" }) };
    }
    if (kind === "client_tool") {
      const box = h("textarea.mono", {
        name: "text",
        ariaLabel: "Result",
        placeholder: "The tool's result, as text or JSON",
      });
      const read = ({ text }) => ({ action: "result", output: indented(text) ? parseTyped(text, "The result") : text });
      return { body: [argumentList(args), box], others: deny, label: "Send result", read };
    }
    const question = paragraphs(pretty(args.question));
    const answer = (output) => ({ action: "result", output });
    if (parameters.type === "boolean") {
      const no = button("No", () => this.#send(() => answer(false)), "plain", { ariaDisabled: !this.props.isReady });
      return { body: question, others: no, label: "Yes", read: () => answer(true) };
    }
    const schema =
      Object.keys(parameters).length > 0 ? { title: "Answer", ...parameters } : { title: "Answer", type: "string" };
    const fields = schemaFields(schema, this.texts, (texts) => this.update({ texts }));
    return {
      body: [question, fields],
      others: deny,
      label: "Answer",
      read: () => answer(readFields(schema, this.texts)),
    };
  }

  edit() {
    const value = pretty(this.props.call.arguments);
    const read = ({ text }) => {
      const edited = parseTyped(text, "The arguments");
      if (!isObject(edited)) throw new Error('The arguments must be a JSON object, such as {"name": "value"}.');
      return { action: "approve", arguments: edited };
    };
    const body = h("textarea.mono", { name: "text", value, ariaLabel: "Arguments", spellcheck: false });
    return { body, others: this.#modeButton("Back", "review"), label: "Approve with changes", read };
  }

  deny() {
    const box = h("input", {
      name: "reason",
      dir: "auto",
      ariaLabel: "Reason",
      placeholder: "Tell the agent why (optional)",
    });
    const read = ({ reason }) => ({ action: "deny", reason: reason || undefined });
    const body = [argumentList(this.props.call.arguments), box];
    return { body, others: this.#modeButton("Back", "review"), label: "Deny", tone: "danger", read };
  }

  #modeButton(label, mode) {
    const choose = () => {
      this.#hasMoved = true;
      this.update({ mode, failure: undefined });
    };
    return button(label, choose, "plain", { key: label });
  }

  #send(makeDecision) {
    const { call, isReady, decide } = this.props;
    // After a conflict this form goes away, so the word of it must stand elsewhere.
    const report = (error) => (error.status === 409 ? showError(error) : Promise.reject(error));
    if (isReady) this.attempt(() => decide({ tool_call_id: call.tool_call_id, ...makeDecision() }).catch(report));
  }
}

/** Nothing is cut short here: one approves what one has seen. */
export function argumentList(args) {
  const rows = Object.entries(args).map(([name, value]) => [h("dt", name), h("dd", { dir: "auto" }, pretty(value))]);
  return rows.length > 0 && h("dl.arguments", { tabIndex: 0 }, rows);
}
