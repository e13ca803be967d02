/** A workflow's steps, in the order that they began. */

import { onReconnect } from "../core/api.js";
import { duration } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { Fold } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { isUnfinished } from "./conversation.js";
import { MemberWork } from "./turns.js";

const KINDS = {
  step: ["flow", ""],
  sleep: ["clock", "sleep"],
  signal: ["send", "signal"],
  run: ["member", ""],
  ask: ["question", "question"],
};
const MAX_SHOWN = 100;

export const isWorkflow = (run, { agents }) =>
  agents.some(({ name, kind }) => name === run?.agent && kind === "workflow");

export class Steps extends Component {
  mounted() {
    onReconnect(this.signal, () => this.failure && this.#load());
    this.#load();
  }

  /** Those of a run that had ended were not streamed to this page. */
  #load() {
    const { run, conversation, chat } = this.props;
    const root = conversation.rootOf(run.id) ?? run;
    if (conversation.activityOf(run.id).steps.size > 0 && isUnfinished(root)) return;
    this.attempt(async () => {
      const events = await chat.loadEvents(root);
      const isNews = ({ type, data }) =>
        type === "step_completed" || !conversation.activityOf(run.id).steps.has(data.name);
      for (const event of events) {
        if (event.run_id === run.id && event.type.startsWith("step_") && isNews(event)) conversation.apply(event);
      }
    });
  }

  render() {
    const steps = [...this.props.conversation.activityOf(this.props.run.id).steps.values()];
    const earlier =
      steps.length > MAX_SHOWN &&
      h("li.step-row.muted", `${steps.length - MAX_SHOWN} earlier steps are in the timeline.`);
    const rows = steps.slice(-MAX_SHOWN).map((step) => h("li", { key: step.name }, this.#step(step)));
    return h(
      "div.steps",
      steps.length > 0 && h("ol.call", { ariaLabel: "Steps" }, earlier, rows),
      errorNotice(this.failure),
    );
  }

  #step(step) {
    const { run, conversation, chat, revision } = this.props;
    const child = conversation.childOf(run.id, step.name);
    const [picture, gist] = KINDS[step.kind] ?? KINDS.step;
    const title = h(
      "span.call-title",
      icon(picture),
      h("span.call-name", step.name),
      h("span.call-gist", child?.agent ?? gist),
    );
    const summary = [title, state(step, conversation.rootOf(run.id) ?? run)];
    if (!child) return h("div.step-row", summary);
    return h(Fold, { summary, body: () => h(MemberWork, { run: child, conversation, chat, revision }) });
  }
}

function state({ kind, error, started_at, finished_at }, run) {
  if (error) return h("span.call-state.error-text", error, icon("alert"));
  if (finished_at)
    return h(
      "span.call-state",
      started_at && duration(Date.parse(finished_at) - Date.parse(started_at)),
      icon("check"),
    );
  if (!isUnfinished(run)) return h("span.call-state", "Not finished", icon("stop"));
  const isWorking = ["step", "run"].includes(kind) && run.status === "running";
  return h("span.call-state", { class: !isWorking && "warning-text" }, isWorking ? h("span.spinner") : "Waiting");
}
