/** A run's model calls, waits, tool calls and steps as bars on one clock, each member's under the call that began it. */

import { cost, count, duration, joined, plural, toolLabel } from "../core/format.js";
import { h } from "../core/view.js";

const MAX_ROWS = 500;
const MARKS = {
  custom: ({ name }) => `Event: ${name}`,
  history_summarized: () => "History summarized",
  history_trimmed: () => "History trimmed",
  media_omitted: ({ attachment_ids }) => `${plural(attachment_ids.length, "file")} not sent`,
};
const ENDINGS = { denied: "denied", cancelled: "cancelled", unknown: "outcome unknown", failed: "failed" };

export function timeline(run, events, href) {
  const spans = inOrder(toSpans(events));
  if (spans.length === 0) return h("p.run-note", "This run made no calls.");
  const origin = spans.reduce((earliest, span) => Math.min(earliest, span.start), Infinity);
  const total = spans.reduce((latest, span) => Math.max(latest, span.end), origin + 1) - origin;
  const { prompt_tokens, completion_tokens, cached_tokens, reasoning_tokens } = run.usage;
  const totals = joined(
    `${count(prompt_tokens)} in`,
    cached_tokens && `${count(cached_tokens)} cached`,
    `${count(completion_tokens)} out`,
    reasoning_tokens && `${count(reasoning_tokens)} reasoning`,
    plural(run.total_tool_calls, "tool call"),
    cost(run.usage),
    spans.length > MAX_ROWS && `the first ${MAX_ROWS} of ${count(spans.length)} rows`,
  );
  const id = h("code", run.id);
  return h(
    "figure.timeline",
    h(
      "ol",
      { ariaLabel: "Timeline" },
      spans.slice(0, MAX_ROWS).map((span) => row(span, origin, total)),
    ),
    h("figcaption", h("span", totals), href ? h("a.link", { href }, id) : id),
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
    else if (type === "llm_response") end(run_id, { note: tokens(data.usage) });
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

function tokens(usage) {
  return joined(`${count(usage.prompt_tokens)} in`, `${count(usage.completion_tokens)} out`, cost(usage));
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
