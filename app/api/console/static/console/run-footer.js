/** What follows a run's last message: that it is working, what it waits for, or how it ended. */

import { approvalForm } from "./approval.js";
import { button, fill, h } from "./dom.js";
import { duration, joined, plural } from "./format.js";
import { icon } from "./icons.js";
import { attempt, errorNotice } from "./notices.js";
import { loadTimeline } from "./timeline.js";

const EARLY_ENDS = {
  iteration_limit: "The run reached its limit of steps.",
  tool_call_limit: "The run reached its limit of tool calls.",
  token_limit: "The run reached its limit of tokens.",
  cost_limit: "The run reached its limit of cost.",
  time_limit: "The run reached its time limit.",
  length: "The answer was cut off at the model's limit of length.",
  refusal: "The model declined to answer.",
};

export class RunFooter {
  #actions;
  #shown;
  #forms = new Map(); // by call, so that deciding one call keeps what was typed for another
  #summary = h("button.run-summary", { type: "button", title: "Show the timeline", ariaExpanded: "false" });
  #timeline = h("div.wide");
  #state = h("div.wide.run-state");
  #failure = h("div.wide");
  element = h("div.run-footer", this.#summary, this.#timeline, this.#state, this.#failure);

  /** `actions` has `onContinue(run, body)` and `onRetry(run)`. */
  constructor(actions) {
    this.#actions = actions;
  }

  update(run, isLatest) {
    const state = JSON.stringify([run.status, run.pause, run.status === "failed" && isLatest]);
    if (state === this.#shown) return;
    this.#shown = state;
    this.#summary.hidden = !run.finished_at;
    this.#summary.onclick = () => this.#toggleTimeline(run);
    fill(this.#summary, icon("timeline"), summarize(run));
    fill(this.#state, this.#describe(run, isLatest));
  }

  #describe(run, isLatest) {
    switch (run.status) {
      case "queued":
      case "running":
        return h("div.working", { role: "status", ariaLabel: "Working" }, h("i"), h("i"), h("i"));
      case "paused":
        return this.#describePause(run);
      case "failed":
        return errorNotice(run.error.message, isLatest && this.#button("Try again", () => this.#actions.onRetry(run)));
      case "cancelled":
        return note("Stopped.");
      default:
        return note(EARLY_ENDS[run.stop_reason] ?? run.termination_reason);
    }
  }

  #describePause(run) {
    const proceed = (body) => this.#actions.onContinue(run, body);
    if (run.pause.pending.length === 0) {
      const text = h("span.notice-text", `Paused: ${run.pause.reason}`);
      return h(
        "div.notice",
        icon("shield"),
        text,
        this.#button("Continue", () => proceed({})),
      );
    }
    return run.pause.pending.map((call) => {
      const decide = (decision) => proceed({ decisions: [decision] });
      if (!this.#forms.has(call.tool_call_id)) this.#forms.set(call.tool_call_id, approvalForm(call, decide));
      return this.#forms.get(call.tool_call_id);
    });
  }

  #button(label, action) {
    return button(label, () => attempt(this.#state, this.#failure, action));
  }

  #toggleTimeline(run) {
    attempt(this.#summary, this.#failure, async () => {
      const opens = !this.#timeline.hasChildNodes();
      fill(this.#timeline, opens && (await loadTimeline(run)));
      this.#summary.ariaExpanded = String(opens);
      this.#timeline.scrollIntoView({ block: "nearest" });
    });
  }
}

function note(text) {
  return text && h("p.run-note", text);
}

function summarize({ agent, usage, started_at, finished_at }) {
  const took = started_at && finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));
  return joined(agent, took, `${usage.estimated ? "about " : ""}${plural(usage.total_tokens, "token")}`);
}
