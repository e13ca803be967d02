/** The user's own tokens, cost and runs: totals, a chart by day, and a table by agent and model. */

import { cost, count, dayName, dollars, joined, percent, plural, shortCount, tokensAndCost } from "../core/format.js";
import { setQuery } from "../core/router.js";
import { Component } from "../core/view.js";
import { barChart } from "../ui/chart.js";
import { select } from "../ui/controls.js";
import { empty, fetched, page, table, tiles } from "../ui/page.js";

const PERIODS = ["7", "30", "90"];
const SUMMED = ["runs", "prompt_tokens", "cached_tokens", "completion_tokens", "total_tokens", "unpriced_tokens"];

export const USAGE_COLUMNS = [
  ["Runs", (row) => count(row.runs), "number"],
  ["Input", (row) => count(row.prompt_tokens), "number extra"],
  ["Cached", (row) => count(row.cached_tokens), "number extra"],
  ["Output", (row) => count(row.completion_tokens), "number extra"],
  ["Tokens", (row) => count(row.total_tokens), "number"],
  ["Cost", (row) => cost(row) ?? "No price", "number"],
];

export class UsagePage extends Component {
  render() {
    const [days, period] = periodChoice(this.props.query);
    const show = ({ data: rows }) =>
      rows.length > 0 ? [usageTiles(sum(rows)), tokenChart(rows, days), breakdown(rows)] : noUsage();
    return page("Usage", period, fetched("usage", { days }, show));
  }
}

/** The number of days that the address asks for, and the control that changes it. */
export function periodChoice(query) {
  const days = PERIODS.includes(query.days) ? query.days : "30";
  const options = PERIODS.map((each) => [each, `Last ${each} days`]);
  return [Number(days), select("Period", options, days, (days) => setQuery({ days }))];
}

function sum(rows) {
  const total = (key) => rows.reduce((sum, row) => sum + row[key], 0);
  const cost_usd = rows.some((row) => row.cost_usd !== null) ? total("cost_usd") : null;
  return { ...Object.fromEntries(SUMMED.map((key) => [key, total(key)])), cost_usd };
}

/** `{ day, label }` for each of the last days in UTC, oldest first. */
export function lastDays(length) {
  return Array.from({ length }, (_, index) => {
    const date = new Date(Date.now() - (length - 1 - index) * 86_400_000);
    return { day: date.toISOString().slice(0, 10), label: dayName(date) };
  });
}

export function byDay(rows, days) {
  const groups = Map.groupBy(rows, (row) => row.day);
  return lastDays(days).map(({ day, label }) => ({ label, ...sum(groups.get(day) ?? []) }));
}

export function costTile(label, { cost_usd, unpriced_tokens }) {
  const note = unpriced_tokens > 0 && `${shortCount(unpriced_tokens)} tokens have no price`;
  return [label, cost({ cost_usd }) ?? "–", note];
}

export function usageTiles(total) {
  const { runs, prompt_tokens, completion_tokens, cached_tokens } = total;
  return tiles([
    ["Runs", count(runs)],
    ["Input tokens", shortCount(prompt_tokens), `${percent(cached_tokens, prompt_tokens)} from cache`],
    ["Output tokens", shortCount(completion_tokens)],
    costTile("Cost", total),
  ]);
}

export function noUsage() {
  return empty("chart", "No runs in this period", "Tokens and cost appear here once an agent has answered.");
}

export function spendChart(rows, days) {
  const points = byDay(rows, days).map((day) => ({
    label: day.label,
    parts: [day.cost_usd ?? 0],
    facts: joined(cost(day) ?? (day.total_tokens ? "no price" : dollars(0)), plural(day.total_tokens, "token")),
  }));
  const series = [["Spend", "second"]];
  return barChart({ title: "Spend a day", note: "(UTC)", series, points, format: dollars, least: 0.01 });
}

export function tokenChart(rows, days) {
  const points = byDay(rows, days).map((day) => ({
    label: day.label,
    parts: [day.prompt_tokens, day.completion_tokens],
    facts: joined(plural(day.runs, "run"), tokensAndCost(day)),
  }));
  const series = [
    ["Input", "first"],
    ["Output", "second"],
  ];
  return barChart({ title: "Tokens a day", note: "(UTC)", series, points, format: shortCount, least: 10 });
}

function breakdown(rows) {
  const groups = Map.groupBy(rows, ({ agent, model }) => JSON.stringify([agent, model]));
  const lines = [...groups.values()].map((group) => ({ ...group[0], ...sum(group) }));
  const columns = [["Agent", (row) => row.agent], ["Model", (row) => row.model], ...USAGE_COLUMNS];
  return table(
    "Usage by agent and model",
    columns,
    lines.sort((a, b) => b.total_tokens - a.total_tokens),
  );
}
