/** A tool call: what it ran with, how it stands, and its result. A delegation holds its member's work. */

import { count, duration, inALine, isDelegation, joined, moment, toolLabel, userName } from "../core/format.js";
import { indented, pretty } from "../core/json.js";
import { Component, h } from "../core/view.js";
import { Fold, payload } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { isUnfinished } from "./conversation.js";
import { attachmentList } from "./files.js";
import { MemberWork } from "./turns.js";

const OUTCOMES = {
  failed: ["Failed", "alert", "error-text"],
  denied: ["Denied", "ban"],
  cancelled: ["Cancelled", "stop"],
  unknown: ["Outcome unknown", "question", "warning-text"],
};
const DECIDED = { approve: "Approved", deny: "Denied", result: "Answered" };

export class ToolCall extends Component {
  render() {
    const { call, runId, conversation, chat, revision } = this.props;
    const result = conversation.results.get(call.id);
    const member = conversation.childOf(runId, call.id);
    const task = conversation.tasks.find((run) => run.task.tool_call_id === call.id);
    const edited = result?.decision?.arguments;
    const args = edited ?? call.arguments;
    const isMember = isDelegation(call.name);
    const gist = isMember && typeof args.task === "string" ? args.task : inALine(args);
    const title = h(
      "span.call-title",
      icon(isMember ? "member" : "tool"),
      h("span.call-name", toolLabel(call.name)),
      h("span.call-gist", { dir: "auto" }, gist.slice(0, 200)),
    );
    const outcome = () =>
      result?.content &&
      payload(result.is_error ? "What the model was told" : "Result", indented(result.content) ?? result.content);
    const body = () =>
      member
        ? [h(MemberWork, { run: member, conversation, chat, revision }), result?.is_error && outcome()]
        : [
            payload("Arguments", pretty(args)),
            edited && payload("As the model asked", pretty(call.arguments)),
            outcome(),
          ];
    const state = task ? taskState(task) : result ? outcomeOf(result) : this.#openState(member);
    return h(
      "div.call",
      h(Fold, { summary: [title, state], body, opens: member && isUnfinished(member) }),
      !result && progressBar(conversation.progress.get(call.id)),
      decisionNote(result?.decision),
      result?.outcome === "unknown" &&
        h("p.call-footnote", "The server stopped during this call. Check whether it took effect before you repeat it."),
      result && attachmentList(result.attachments, { isMade: true }),
    );
  }

  /** Of a call with no result, by what its run says. */
  #openState(member) {
    const { call, runId, conversation, chat } = this.props;
    const run = conversation.rootOf(runId);
    if (!run || !isUnfinished(run)) return null;
    const decided = DECIDED[conversation.decided.get(call.id)];
    if (!decided && run.pause?.pending.some(({ tool_call_id }) => tool_call_id === call.id)) {
      return h("span.call-state.warning-text", chat.isReadOnly ? "Waiting for the user" : "Waiting for you");
    }
    if (run.status === "paused")
      return h("span.call-state", joined(decided, member ? "Paused" : "Waits for the other calls"));
    return h("span.call-state", progressNote(conversation.progress.get(call.id)), h("span.spinner"));
  }
}

export function outcomeOf({ outcome, is_error, metrics }) {
  const [label, picture, tone] = OUTCOMES[outcome ?? (is_error && "failed")] ?? [];
  const took = metrics?.latency_ms && duration(metrics.latency_ms);
  return h("span.call-state", { class: tone }, label ?? took, icon(picture ?? "check"));
}

export function decisionNote(decision) {
  if (!decision) return null;
  const { action, by, role, at, reason } = decision;
  const did = decision.arguments ? "Edited and approved" : DECIDED[action];
  const who = `${did} by ${userName(by)}${role ? `, as ${role}` : ""}`;
  return h("p.call-footnote", icon("shield"), h("span", joined(who, at && moment(at), reason && `“${reason}”`)));
}

export function progressNote({ progress, total, message } = {}) {
  return h("span.call-note", message ?? (progress && !total && count(progress)));
}

export function progressBar({ progress, total } = {}) {
  return total > 0 && h("progress", { max: total, value: progress, ariaLabel: "Progress" });
}

function taskState(task) {
  if (isUnfinished(task)) {
    return h(
      "span.call-state",
      task.wait?.reason === "approval" ? "Waits for approval" : "In the background",
      icon("clock"),
    );
  }
  const failure = task.error?.code.startsWith("call_") ? task.error.code.slice("call_".length) : "failed";
  return outcomeOf({ outcome: task.status === "failed" ? failure : task.status });
}
