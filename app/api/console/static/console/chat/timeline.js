/** A run's model calls, waits, tool calls and steps as bars on one clock, each member's under the call that began it. */

import { cost, count, duration, joined, plural, tokensAndCost, toolLabel } from "../core/format.js";
import { Component, h } from "../core/view.js";
import { button } from "../ui/controls.js";

const ROWS_AT_A_TIME = 500;
const MARKS = {
  custom: ({ name }) => `Event: ${name}`,
  history_summarized: () => "History summarized",
  history_trimmed: () => "History trimmed",
  media_omitted: ({ attachment_ids }) => `${plural(attachment_ids.length, "file")} not sent`,
};
const ENDINGS = { denied: "denied", cancelled: "cancelled", unknown: "outcome unknown", failed: "failed" };

/** The run's id links to `href`, if there is one. */
export class Timeline extends Component {
  rows = ROWS_AT_A_TIME;

  render() {
    const { run, events, href } = this.props;
    const spans = inOrder(toSpans(events));
    if (spans.length === 0) return h("p.run-note", "This run made no calls.");
    const origin = spans.reduce((earliest, span) => Math.min(earliest, span.start), Infinity);
    const total = spans.reduce((latest, span) => Math.max(latest, span.end), origin + 1) - origin;
    const rows = spans.slice(0, this.rows).map((span) => row(span, origin, total));
    const showMore = () => this.update({ rows: this.rows + ROWS_AT_A_TIME });
    const more = [
      `The first ${count(this.rows)} of ${count(spans.length)} rows`,
      button("Show more", showMore, "plain", { class: "small" }),
    ];
    const id = h("code", run.id);
    return h(
      "figure.timeline",
      h("ol", { ariaLabel: "Timeline", tabIndex: 0 }, rows),
      spans.length > this.rows && h("p.run-note", more),
      h("figcaption", h("span", totals(run)), href ? h("a.link", { href }, id) : id),
    );
  }
}

function totals({ usage, total_tool_calls }) {
  return joined(
    `${count(usage.prompt_tokens)} in`,
    usage.cached_tokens && `${count(usage.cached_tokens)} cached`,
    `${count(usage.completion_tokens)} out`,
    usage.reasoning_tokens && `${count(usage.reasoning_tokens)} reasoning`,
    plural(total_tool_calls, "tool call"),
    cost(usage),
  );
}

/** Gives each event a `time` that stands still while the run rests, or an hour's wait would shrink every bar to nothing. */
function* onWorkingClock(events) {
  let [waited, previous] = [0, undefined];
  for (const event of events) {
    const real = Date.parse(event.timestamp);
    if (["execution_paused", "execution_waiting"].includes(previous?.type))
      waited += real - Date.parse(previous.timestamp);
    yield { ...event, real, time: real - waited };
    previous = event;
  }
}

/** Each has the `parent` span, if a member made it. */
function toSpans(events) {
  const spans = [];
  const byKey = new Map(); // a model call or a wait by its run; a tool call or a step by its run and id
  const parents = new Map(); // by run
  for (const { type, run_id, time, real, data } of onWorkingClock(events)) {
    const callKey = `${run_id} ${data.tool_call_id ?? data.message?.tool_call_id ?? data.name}`;
    const end = (key, facts) =>
      byKey.get(key)?.isOpen && Object.assign(byKey.get(key), { end: time, isOpen: false }, facts);
    const begin = (key, kind, label) => {
      end(key, byKey.get(key)?.kind === "model" && { note: "failed", kind: "failed" });
      spans.push({ kind, label, parent: parents.get(run_id), start: time, end: time, began: real, isOpen: true });
      byKey.set(key, spans.at(-1));
    };
    if (type === "execution_start")
      parents.set(run_id, byKey.get(`${data.run.parent_run_id} ${data.run.parent_tool_call_id}`));
    else if (type === "llm_request") begin(run_id, "model", data.model);
    else if (MARKS[type])
      spans.push({
        kind: "wait",
        label: MARKS[type](data),
        parent: parents.get(run_id),
        start: time,
        end: time,
        isMark: true,
      });
    else if (type === "llm_response") end(run_id, { note: tokensAndCost(data.usage) });
    else if (type === "llm_retry") begin(run_id, "wait", `Wait before attempt ${data.attempt}`);
    else if (type === "tool_executing" && !byKey.has(callKey)) begin(callKey, "tool", toolLabel(data.tool_name));
    else if (type === "step_started") begin(callKey, ["step", "run"].includes(data.kind) ? "tool" : "wait", data.name);
    else if (type === "step_completed") {
      end(callKey, { took: real - byKey.get(callKey)?.began, ...(data.error && { kind: "failed", note: data.error }) });
    } else if (type === "tool_result") end(callKey);
    else if (type === "tool_error") {
      if (!byKey.has(callKey)) begin(callKey, "tool", toolLabel(data.tool_name)); // it never ran
      end(callKey, { kind: "failed", note: "failed" });
    } else if (type === "message_created" && ENDINGS[data.message.outcome]) {
      if (!byKey.has(callKey)) begin(callKey, "tool", toolLabel(data.message.name));
      end(callKey);
      const { outcome } = data.message;
      Object.assign(byKey.get(callKey), { note: ENDINGS[outcome], kind: outcome === "failed" ? "failed" : "wait" });
    } else if (type === "execution_complete") {
      end(
        run_id,
        data.run.status === "failed" ? { kind: "failed", note: "failed" } : { kind: "wait", note: "stopped" },
      );
    }
  }
  return spans;
}

function inOrder(spans) {
  const children = Map.groupBy(spans, (span) => span.parent);
  const below = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((span) => [{ ...span, depth }, ...below(span, depth + 1)]);
  return below(undefined, 0);
}

function row({ kind, label, depth, start, end, took, note, isOpen, isMark }, origin, total) {
  const style = { "--depth": depth, "--start": (start - origin) / total, "--length": (end - start) / total };
  return h(
    `li.span.${kind}`,
    { style, ariaLevel: depth + 1 },
    h("span.span-label", { title: label }, label),
    h("span.span-track", h("i")),
    h("span.span-tokens", isOpen ? "not finished" : note),
    h("span.span-time", !isOpen && !isMark && duration(took ?? end - start)),
  );
}
