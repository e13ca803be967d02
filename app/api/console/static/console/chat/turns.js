/**
 * A conversation laid out: each run's messages, and under them its footer.
 *
 * Every view here is given the `conversation` and the `chat`, which is what the page lets one do with it. That has
 * `agents`, `loadMember(run)` and `loadEvents(run)`, and unless it `isReadOnly`, the methods of `ChatActions`.
 */

import { onReconnect } from "../core/api.js";
import { Component, h } from "../core/view.js";
import { errorNotice } from "../ui/notices.js";
import { isQuestion, isUnfinished } from "./conversation.js";
import { AssistantMessage, QueuedMessage, TaskMessage, UserMessage } from "./message.js";
import { RunFooter } from "./run-footer.js";
import { isWorkflow, Steps } from "./steps.js";
import { summaryMark } from "./summary.js";

const VIEWS = { user: UserMessage, assistant: AssistantMessage, task: TaskMessage };

export function turns(conversation, chat) {
  const context = { conversation, chat, revision: conversation.revision };
  const groups = groupByRun(conversation);
  const branches = new Map(conversation.branches.map((branch) => [branch.sequence, branch]));
  const summarized = conversation.summary?.through_sequence ?? 0;
  let reached = conversation.first - 1;

  /** A branch may begin at a message that is not shown, and then goes with the next one. */
  const branchUpTo = (sequence) => {
    let found;
    while (reached < sequence) found = branches.get(++reached) ?? found;
    return found;
  };

  const items = groups.flatMap(({ run, messages }, index) => {
    if (run?.status === "queued" && messages.length === 0 && run !== conversation.activeRun) {
      return h(QueuedMessage, { key: run.id, run, chat });
    }
    let answerBranch;
    const shown = messages.flatMap((message) => {
      const isFirstUnsummarized = summarized > 0 && reached <= summarized && message.sequence > summarized;
      const branch = branchUpTo(message.sequence);
      if (!isQuestion(message)) answerBranch = branch ?? answerBranch;
      const View = VIEWS[message.role];
      const view = View && h(View, { key: message.id, message, branch: isQuestion(message) && branch, ...context });
      return [isFirstUnsummarized && summaryMark(conversation.summary), view];
    });
    const next = groups.slice(index + 1).find((group) => group.messages.length > 0 || group.run.status !== "queued");
    const isLast = !next && conversation.isAtEnd;
    if (isLast) answerBranch = branchUpTo(conversation.last + 1) ?? answerBranch;
    if (run) shown.splice(messages[0] && isQuestion(messages[0]) ? 2 : 0, 0, steps(run, context));

    const last = messages.findLast(({ role }) => role !== "tool");
    const answer = last?.role === "assistant" && last.tool_calls.length === 0 ? last : undefined;
    const isAnsweredLater = !answer && !(run && isUnfinished(run)) && (next ? !opensWithQuestion(next) : !isLast);
    const key = `after ${run?.id ?? messages[0].id}`;
    const props = { key, run, answer: answer?.sequence && answer, question: messages.find(isQuestion), isLast };
    const hasFooter = (run || answer || answerBranch) && !isAnsweredLater;
    return [...shown, hasFooter && h(RunFooter, { ...props, branch: answerBranch, ...context })];
  });
  if (summarized > 0 && summarized === conversation.last) items.push(summaryMark(conversation.summary));
  return h("div.conversation", { role: "log", ariaLabel: "Conversation" }, h("div.messages", items));
}

function groupByRun(conversation) {
  const groups = [];
  for (const message of conversation.messages) {
    const previous = groups.at(-1)?.messages[0];
    if (previous && (message.role === "tool" || (message.run_id && message.run_id === previous.run_id))) {
      groups.at(-1).messages.push(message);
    } else groups.push({ run: conversation.runs.get(message.run_id), messages: [message] });
  }
  // A run that someone wrote into has its footer only under its last part.
  const lastGroups = new Map(groups.map((group) => [group.run, group]));
  for (const group of groups) if (lastGroups.get(group.run) !== group) group.run = undefined;
  const withoutMessages = conversation.isAtEnd ? conversation.openTurns.filter((run) => !lastGroups.has(run)) : [];
  return [...groups, ...withoutMessages.map((run) => ({ run, messages: [] }))];
}

function opensWithQuestion({ run, messages: [first] }) {
  return first ? isQuestion(first) || !first.run_id : run.input !== null;
}

function steps(run, context) {
  const hasSteps = context.conversation.activityOf(run.id).steps.size > 0;
  return (isWorkflow(run, context.chat) || hasSteps) && h(Steps, { key: `steps of ${run.id}`, run, ...context });
}

/** The work of a member, or of a workflow that was called. That of a finished one is fetched when first shown. */
export class MemberWork extends Component {
  mounted() {
    const load = () => this.attempt(() => this.props.chat.loadMember(this.props.run));
    load();
    onReconnect(this.signal, () => this.failure && load());
    this.listen(this.props.conversation, "change", () => isUnfinished(this.props.run) && this.update());
  }

  render() {
    const { run, ...context } = this.props;
    const views = context.conversation
      .messagesOf(run)
      .map(
        (message) =>
          VIEWS[message.role] && h(VIEWS[message.role], { key: message.id, message, isNested: true, ...context }),
      );
    return h("div.messages", views.toSpliced(1, 0, steps(run, context)), errorNotice(this.failure));
  }
}
