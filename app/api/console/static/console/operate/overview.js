/** How the service is doing: runs, failures, latency and spend over time, what waits, and the replicas. */

import { get } from "../core/api.js";
import { count, dayName, duration, hourName, inWords, joined, percent, plural, shortCount } from "../core/format.js";
import { runLink, setQuery } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { byDay, costTile, lastDays, spendChart } from "../pages/usage.js";
import { barChart } from "../ui/chart.js";
import { select, time } from "../ui/controls.js";
import { notice } from "../ui/notices.js";
import { loaded, page, table, tiles } from "../ui/page.js";
import { agentFilter, linkToRuns, userOf } from "./filters.js";

const PERIODS = { 1: "Last 24 hours", 7: "Last 7 days", 30: "Last 30 days" };
const REFRESH_MS = 30_000;
const MAX_ROWS = 8;
const WAITS = {
  approval: "An approval",
  client_tool: "A client's tool",
  question: "An answer",
  caller: "The caller",
  sleep: "A timer",
  signal: "A signal",
  deploy: "A server that has its code",
  thread: "Its thread",
  capacity: "A free slot",
  provider: "The model's provider",
  recovery: "Recovery",
};

export class OverviewPage extends Component {
  render() {
    const { query, agents } = this.props;
    const days = Object.hasOwn(PERIODS, query.days) ? Number(query.days) : 1;
    const controls = [
      agentFilter(query, agents),
      select("Period", Object.entries(PERIODS), String(days), (days) => setQuery({ days })),
    ];
    const load = (signal) => loadAll(days, query.agent, signal);
    return page(
      "Overview",
      controls,
      loaded(JSON.stringify([days, query.agent]), load, show, () => REFRESH_MS),
    );
  }
}

async function loadAll(days, agent, signal) {
  const spendDays = Math.max(days, 7); // spend is counted by the day, so one day would be one bar
  const stretch = days === 1 ? { interval: "hour" } : { interval: "day", since: `${lastDays(days)[0].day}T00:00Z` };
  const [figures, spend, waiting, replicas] = await Promise.all([
    get("admin/figures", { ...stretch, agent }, signal),
    get("admin/usage", { since: lastDays(spendDays)[0].day, agent }, signal),
    get("admin/waiting", { limit: MAX_ROWS, agent }, signal),
    get("admin/replicas", undefined, signal),
  ]);
  return { days, spendDays, agent, figures, spend, waiting, replicas };
}

function show({ days, spendDays, agent, figures, spend, waiting, replicas }) {
  const { total } = figures;
  const name = figures.interval === "hour" ? hourName : dayName;
  const points = (describe) => figures.data.map((each) => ({ label: name(new Date(each.start)), ...describe(each) }));
  const failed = linkToRuns({ status: "failed", agent, since: total.start }, plural(total.failed, "run"));
  const typical = (latency) => (latency ? duration(latency.p50) : "–");
  const slow = (latency) => latency && `95% within ${duration(latency.p95)}`;
  return [
    !figures.is_complete && notice("clock", "Older runs are still being counted."),
    tiles([
      ["Runs", count(total.runs), total.cancelled > 0 && `${count(total.cancelled)} cancelled`],
      ["Failed", percent(total.failed, total.runs), failed],
      ["First token", typical(total.first_token_ms), slow(total.first_token_ms)],
      ["Running time", typical(total.total_ms), slow(total.total_ms)],
      days === 1 ? costTile("Spend today", byDay(spend.data, 1)[0]) : costTile("Spend", spend.total),
    ]),
    h(
      "div.halves",
      barChart({
        title: "Runs",
        series: [
          ["Completed", "first"],
          ["Cancelled", "faint"],
          ["Failed", "bad"],
        ],
        points: points(runs),
        format: shortCount,
      }),
      barChart({ title: "Failures", series: [["Failed", "bad"]], points: points(failures), format: shortCount }),
      barChart({
        title: "Running time",
        series: [
          ["Median", "first"],
          ["95th percentile", "pale"],
        ],
        points: points(latency),
        format: duration,
        least: 10,
      }),
      spendChart(spend.data, spendDays),
    ),
    section("Waiting now", waiting.next_cursor && `the newest ${MAX_ROWS}`, waiting.data, "No run waits.", [
      ["Started", ({ run }) => h("a.link", { href: runLink(run.id) }, time(run.created_at))],
      ["Agent", ({ run }) => run.agent],
      ["User", ({ run }) => userOf(run), "extra"],
      ["Waits for", waitsFor],
    ]),
    h(
      "div.halves",
      section("Tools", null, busiest(total.tools), "No tool was called.", [
        ["Tool", ({ name }) => name, "main"],
        ["Calls", ({ calls }) => count(calls), "number"],
        ["Errors", ({ errors }) => h("span", { class: errors > 0 && "error-text" }, count(errors)), "number"],
      ]),
      section("Replicas", null, replicas.data, "None holds a lease.", [
        ["Replica", ({ id }) => h("code", id), "main"],
        ["Agents", ({ agents }) => h("span", { title: agents.join(", ") }, count(agents.length)), "number"],
        ["Running", ({ running }) => count(running), "number"],
      ]),
    ),
  ];
}

function waitsFor({ run, reason, until }) {
  return [
    WAITS[reason] ?? inWords(reason),
    run.wait?.role && ` by “${run.wait.role}”`,
    until && [", until ", time(until)],
  ];
}

function runs({ runs, failed, cancelled }) {
  const facts = joined(
    plural(runs, "run"),
    cancelled && `${count(cancelled)} cancelled`,
    failed && `${count(failed)} failed`,
  );
  return { parts: [runs - failed - cancelled, cancelled, failed], facts };
}

function failures({ runs, failed }) {
  return { parts: [failed], facts: `${count(failed)} failed, ${percent(failed, runs)}` };
}

function latency({ total_ms }) {
  if (!total_ms) return { parts: [], facts: "no completed run" };
  const { p50, p95 } = total_ms;
  return { parts: [p50, p95 - p50], facts: `median ${duration(p50)} · 95% within ${duration(p95)}` };
}

function busiest(tools) {
  return Object.entries(tools)
    .map(([name, figures]) => ({ name, ...figures }))
    .sort((a, b) => b.calls - a.calls);
}

function section(title, note, rows, nothing, columns) {
  const heading = h("h2", title, note && h("span.muted", ` (${note})`));
  return h("section.titled", heading, rows.length > 0 ? table(title, columns, rows) : h("p.panel.muted", nothing));
}
