/** A run's model calls and tool calls as bars on one clock, members included. */

import { api } from "./api.js";
import { h } from "./dom.js";
import { count, duration, joined, plural, toolLabel } from "./format.js";

export async function loadTimeline(run) {
  const { execution } = await api.request("GET", `runs/${run.id}/result`);
  const spans = toSpans(execution.events);
  if (spans.length === 0) return h("p.run-note", "This run made no calls.");
  const origin = spans[0].start;
  const total = spans.reduce((latest, span) => Math.max(latest, span.end), origin + 1) - origin;
  const { prompt_tokens, completion_tokens, cached_tokens, reasoning_tokens } = run.usage;
  const totals = joined(
    `${count(prompt_tokens)} in`,
    cached_tokens && `${count(cached_tokens)} cached`,
    `${count(completion_tokens)} out`,
    reasoning_tokens && `${count(reasoning_tokens)} reasoning`,
    plural(run.total_tool_calls, "tool call"),
  );
  const rows = spans.map((span) => row(span, origin, total));
  return h(
    "figure.timeline",
    h("ol", { ariaLabel: "Timeline" }, rows),
    h("figcaption", h("span", totals), h("code", run.id)),
  );
}

/** Gives each event a `time` that stands still during a pause, or an hour's wait would shrink every bar to nothing. */
function* onWorkingClock(events) {
  let [waited, previous] = [0, undefined];
  for (const event of events) {
    if (previous?.type === "execution_paused") waited += Date.parse(event.timestamp) - Date.parse(previous.timestamp);
    yield { ...event, time: Date.parse(event.timestamp) - waited };
    previous = event;
  }
}

function toSpans(events) {
  const spans = [];
  const open = new Map(); // a model call by its run, a tool call by its id
  const depths = new Map();
  for (const { type, run_id, time, data } of onWorkingClock(events)) {
    const end = (key, facts) => {
      if (open.has(key)) Object.assign(open.get(key), { end: time, failed: false, ...facts });
      open.delete(key);
    };
    const begin = (key, kind, label) => {
      end(key, { failed: true });
      spans.push({ kind, label, depth: depths.get(run_id) ?? 0, start: time, end: time, failed: true });
      open.set(key, spans.at(-1));
    };
    if (type === "execution_start") depths.set(run_id, (depths.get(data.run.parent_run_id) ?? -1) + 1);
    else if (type === "llm_request") begin(run_id, "model", data.model);
    else if (type === "llm_response") end(run_id, { usage: data.usage });
    else if (type === "tool_executing") begin(data.tool_call_id, "tool", toolLabel(data.tool_name));
    else if (type === "tool_result") end(data.tool_call_id);
    else if (type === "tool_error") end(data.tool_call_id, { failed: true });
    else if (type === "execution_complete") end(run_id, { failed: true });
  }
  return spans;
}

function row({ kind, label, depth, start, end, usage, failed }, origin, total) {
  const style = { "--depth": depth, "--start": (start - origin) / total, "--length": (end - start) / total };
  const tokens = usage && `${count(usage.prompt_tokens)} in · ${count(usage.completion_tokens)} out`;
  return h(
    `li.span.${failed ? "failed" : kind}`,
    { style },
    h("span.span-label", { title: label }, label),
    h("span.span-track", h("i")),
    h("span.span-tokens", failed ? "did not finish" : tokens),
    h("span.span-time", duration(end - start)),
  );
}
