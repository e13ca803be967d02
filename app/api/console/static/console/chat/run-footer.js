/** What follows a run's last message: that it is working, what it waits for, or how it ended; and the answer's actions. */

import { cost, count, joined, plural, runTime } from "../core/format.js";
import { pretty } from "../core/json.js";
import { runLink } from "../core/router.js";
import { session } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { button, CopyButton, Fold, iconButton, payload } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice, notice } from "../ui/notices.js";
import { loaded } from "../ui/page.js";
import { Decisions } from "./approval.js";
import { isUnfinished } from "./conversation.js";
import { feedbackNote, Thumbs } from "./feedback.js";
import { Status, waitText } from "./status.js";
import { isWorkflow } from "./steps.js";
import { Timeline } from "./timeline.js";
import { VersionSwitch } from "./versions.js";

const MAX_EMITTED = 20;
const EARLY_ENDS = {
  iteration_limit: "The run reached its limit of steps.",
  tool_call_limit: "The run reached its limit of tool calls.",
  token_limit: "The run reached its limit of tokens.",
  cost_limit: "The run reached its limit of cost.",
  time_limit: "The run reached its time limit.",
  length: "The answer was cut off at the model's limit of length.",
  refusal: "The model declined to answer.",
};

/** `run`, its `question` and its `answer` may each be missing. */
export class RunFooter extends Component {
  showsTimeline = false;

  render() {
    const { run, answer, branch, chat, conversation } = this.props;
    const isOver = !run || !isUnfinished(run);
    const timeline = (events) => h(Timeline, { run, events, href: session.me.is_operator && runLink(run.id) });
    return h(
      "div.run-footer",
      run && asides(conversation.activityOf(run.id)),
      isOver ? this.#ending() : this.#state(),
      isOver &&
        !chat.isReadOnly &&
        h("div.foot", branch && h(VersionSwitch, { branch, chat }), answer && this.#actions(), run && this.#summary()),
      answer && feedbackNote(answer.feedback),
      this.showsTimeline && loaded(run.id, () => chat.loadEvents(run), timeline),
      errorNotice(this.failure),
    );
  }

  #state() {
    const { run, conversation, chat, revision } = this.props;
    if (run.wait) return notice("clock", waitText(run.wait));
    if (!run.pause) return h(Status, { run, conversation, revision });
    return chat.isReadOnly
      ? notice("pause", `Paused: ${run.pause.reason}`)
      : h(Decisions, { run, conversation, chat, revision });
  }

  #ending() {
    const { run, question, answer, isLast, chat } = this.props;
    const again = () => this.attempt(() => chat.retry(run, question));
    const retry =
      isLast && !answer && !chat.isReadOnly && button("Try again", again, "plain", { ariaBusy: this.isBusy });
    if (run?.status === "failed") return errorNotice(run.error, retry);
    if (run?.status === "cancelled" || (!run && answer?.status === "incomplete")) return note("Stopped.", retry);
    const reason = EARLY_ENDS[run?.stop_reason] ?? run?.termination_reason;
    if (reason) return note(reason);
    return answer && !answer.content.trim() && answer.attachments.length === 0 && note("The answer is empty.");
  }

  #actions() {
    const { run, answer, chat } = this.props;
    const regenerate = () => this.attempt(() => chat.regenerate(answer));
    return h(
      "div.actions",
      h(CopyButton, { label: "Copy answer", text: answer.content }),
      // A workflow would take all its steps again.
      !isWorkflow(run, chat) &&
        answer.author?.type !== "staff" &&
        iconButton("retry", "Regenerate", regenerate, { ariaBusy: this.isBusy }),
      h(Thumbs, { message: answer, chat }),
    );
  }

  #summary() {
    const { run } = this.props;
    const { usage } = run;
    const tokens = usage.total_tokens > 0 && `${usage.estimated ? "about " : ""}${plural(usage.total_tokens, "token")}`;
    const onclick = () => this.update({ showsTimeline: !this.showsTimeline });
    const props = { type: "button", title: "Show the timeline", ariaExpanded: this.showsTimeline, onclick };
    return h("button.run-summary", props, icon("timeline"), joined(run.agent, runTime(run), tokens, cost(usage)));
  }
}

/** What the model was not sent, and what the agent's own code has reported with `ctx.emit`. */
function asides({ trimmed, omitted, emitted }) {
  const range = trimmed && `${count(trimmed.first_sequence)} to ${count(trimmed.last_sequence)}`;
  const body = () => [...emitted.values()].slice(-MAX_EMITTED).map(({ name, data }) => payload(name, pretty(data)));
  return [
    trimmed && note(`Messages ${range} were too many to send to the model.`),
    omitted &&
      note(`The model takes no more pictures or sounds, so it was only told of ${plural(omitted.length, "file")}.`),
    emitted.size > 0 && h(Fold, { kind: "quiet", summary: plural(emitted.size, "custom event"), body }),
  ];
}

function note(text, action) {
  return h("div.run-note", h("p", text), action);
}
