/** The page of tokens and runs: totals, a chart by day, and a table by agent and model. */

import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { count, joined, plural, shortCount } from "./format.js";
import { errorNotice } from "./notices.js";
import { PageHeader } from "./page.js";

const COLUMNS = {
  runs: "Runs",
  prompt_tokens: "Input",
  cached_tokens: "Cached",
  completion_tokens: "Output",
  total_tokens: "Total",
};
const dayName = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export class UsagePage {
  #range = h(
    "select",
    { ariaLabel: "Period" },
    [7, 30, 90].map((days) => new Option(`Last ${days} days`, days)),
  );
  #body = h("div.column.usage");
  element = h("main", new PageHeader("Usage", this.#range).element, h("div.scroller", this.#body));

  constructor() {
    this.#range.value = 30;
    this.#range.onchange = () => this.#load();
    this.#load();
  }

  async #load() {
    const days = this.#range.value;
    const content = await fetchRows(days).then(
      (rows) => [tiles(sum(rows)), chart(rows, Number(days)), table(rows)],
      (error) => errorNotice(error.message),
    );
    if (days === this.#range.value) fill(this.#body, content);
  }
}

async function fetchRows(days) {
  const { data } = await api.request("GET", "usage", { query: { days } });
  return data;
}

function sum(rows) {
  return Object.fromEntries(Object.keys(COLUMNS).map((key) => [key, rows.reduce((total, row) => total + row[key], 0)]));
}

function tiles({ runs, prompt_tokens, completion_tokens, cached_tokens }) {
  const tile = (label, value) => h("div.panel", h("dt", label), h("dd", value));
  return h(
    "dl.tiles",
    tile("Runs", count(runs)),
    tile("Input tokens", shortCount(prompt_tokens)),
    tile("Output tokens", shortCount(completion_tokens)),
    tile("Input from cache", `${Math.round((100 * cached_tokens) / (prompt_tokens || 1))}%`),
  );
}

function chart(rows, length) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  const days = Array.from({ length }, (_, index) => {
    const date = new Date();
    date.setUTCDate(date.getUTCDate() - (length - 1 - index));
    return { name: dayName.format(date), ...sum(byDay.get(date.toISOString().slice(0, 10)) ?? []) };
  });
  const top = roundUp(Math.max(10, ...days.map((day) => day.prompt_tokens + day.completion_tokens)));
  const legend = h("span.legend", h("i.input"), "Input", h("i.output"), "Output");
  return h(
    "figure.panel.chart",
    h("figcaption", h("h2", "Tokens a day ", h("span.muted", "(UTC)")), legend),
    h(
      "div.y-axis",
      [top, top / 2, 0].map((value) => h("span", shortCount(value))),
    ),
    h(
      "div.bars",
      days.map((day) => bar(day, top)),
    ),
    h(
      "div.x-axis",
      [0, length >> 1, length - 1].map((index) => h("span", days[index].name)),
    ),
  );
}

function bar({ name, runs, prompt_tokens, completion_tokens }, top) {
  const facts = joined(plural(runs, "run"), `${count(prompt_tokens)} in`, `${count(completion_tokens)} out`);
  const part = (kind, tokens) => tokens > 0 && h(`i.${kind}`, { style: { height: `${(100 * tokens) / top}%` } });
  return h(
    "div.bar",
    { role: "img", ariaLabel: `${name}: ${facts}`, tabIndex: runs ? 0 : -1 },
    part("output", completion_tokens),
    part("input", prompt_tokens),
    h("span.tip", h("b", name), facts),
  );
}

/** The next round number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function table(rows) {
  if (rows.length === 0) return h("p.muted", "No runs in this period.");
  const groups = Map.groupBy(rows, ({ agent, model }) => JSON.stringify([agent, model]));
  const lines = [...groups.values()].map((group) => ({ ...group[0], ...sum(group) }));
  const head = h(
    "tr",
    ["Agent", "Model", ...Object.values(COLUMNS)].map((label) => h("th", label)),
  );
  const cells = (line) => [line.agent, line.model, ...Object.keys(COLUMNS).map((key) => count(line[key]))];
  const body = lines
    .sort((a, b) => b.total_tokens - a.total_tokens)
    .map((line) =>
      h(
        "tr",
        cells(line).map((text) => h("td", text)),
      ),
    );
  return h("div.panel.breakdown", h("table", h("thead", head), h("tbody", body)));
}
