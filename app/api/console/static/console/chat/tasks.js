/** The thread's background tasks that have not ended, above the message box. */

import { toolLabel } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { iconButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { Decisions } from "./approval.js";
import { isUnfinished } from "./conversation.js";
import { waitText } from "./status.js";
import { progressBar, progressNote } from "./tool-call.js";

export function taskTray(conversation, chat) {
  const tasks = conversation.tasks.filter(isUnfinished);
  const rows = tasks.map((run) => h(Task, { key: run.id, run, conversation, chat, revision: conversation.revision }));
  return tasks.length > 0 && h("ul.tasks", { ariaLabel: "Background tasks" }, rows);
}

class Task extends Component {
  render() {
    const { run, conversation, chat } = this.props;
    const name = toolLabel(run.task.tool_name);
    const progress = conversation.progress.get(run.task.tool_call_id);
    const works = [run, conversation.childOf(run.id, run.task.tool_call_id)].filter(Boolean);
    const step = works.flatMap(({ id }) => [...conversation.activityOf(id).steps.keys()]).at(-1);
    const note = run.wait ? { message: waitText(run.wait) } : step ? { message: `Step: ${step}` } : progress;
    const isWorking = run.status === "running" || run.status === "queued";
    return h(
      "li.call",
      h(
        "div.step-row",
        h(
          "span.call-title",
          isWorking ? h("span.spinner") : icon("clock"),
          h("span.call-name", name),
          h("span.call-gist", progressNote(note)),
        ),
        iconButton("close", `Cancel the task ${name}`, () => this.attempt(() => chat.cancel(run))),
      ),
      progressBar(progress),
      run.pause && h(Decisions, { run, conversation, chat }),
      errorNotice(this.failure),
    );
  }
}
