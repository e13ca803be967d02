/** Everyone's tokens and cost, by tenant, user, agent or model. */

import { get, getResponse } from "../core/api.js";
import { count } from "../core/format.js";
import { link, setQuery } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { lastDays, periodChoice, tokenChart, USAGE_COLUMNS, usageTiles } from "../pages/usage.js";
import { button, download } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { empty, loaded, page, table } from "../ui/page.js";
import { spendChart } from "./overview.js";
import { userOf } from "./runs.js";

const MAX_ROWS = 200;
const runsOf = (query, text) => h("a.link", { href: link(["operate", "runs"], query) }, text);
const GROUPS = {
  tenant: ["Tenant", ({ tenant }) => (tenant ? runsOf({ tenant }, tenant) : "No tenant")],
  user: [
    "User",
    (row) => (row.user_id ? runsOf({ tenant: row.tenant, user_id: row.user_id }, userOf(row)) : userOf(row)),
  ],
  agent: ["Agent", ({ agent }) => runsOf({ agent }, agent)],
  model: ["Model", ({ model }) => model],
};

export class SpendPage extends Component {
  render() {
    const [days, period] = periodChoice(this.props.query);
    const group = Object.hasOwn(GROUPS, this.props.query.by) ? this.props.query.by : "agent";
    const since = lastDays(days)[0].day;
    const load = async (signal) => {
      const [daily, grouped] = await Promise.all(
        ["day", group].map((group_by) => get("admin/usage", { since, group_by }, signal)),
      );
      return { daily, grouped, days, group };
    };
    const save = async () => {
      const response = await getResponse(
        `admin/usage?${new URLSearchParams({ since, group_by: group, format: "csv" })}`,
      );
      download(`usage-by-${group}-since-${since}.csv`, await response.blob());
    };
    const choice = ([by, [name]]) =>
      h("button.mode", { type: "button", ariaPressed: by === group, onclick: () => setQuery({ by }) }, name);
    const controls = h(
      "div.lead",
      h("div.modes", { role: "group", ariaLabel: "Group by" }, Object.entries(GROUPS).map(choice)),
      button([icon("download"), "CSV"], () => this.attempt(save), "plain", { ariaLabel: "Download as CSV" }),
    );
    const show = ({ daily, grouped, days, group }) => [
      usageTiles(daily.total),
      h("div.halves", spendChart(daily.data, days), tokenChart(daily.data, days)),
      controls,
      errorNotice(this.failure),
      breakdown(grouped.data, GROUPS[group]),
    ];
    return page("Usage and cost", period, loaded(`${days} ${group}`, load, show));
  }
}

function breakdown(rows, [name, cell]) {
  if (rows.length === 0) return empty("chart", "No runs in this period");
  const dearest = rows.toSorted((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0) || b.total_tokens - a.total_tokens);
  return [
    table(`Usage by ${name.toLowerCase()}`, [[name, cell, "main"], ...USAGE_COLUMNS], dearest.slice(0, MAX_ROWS)),
    rows.length > MAX_ROWS &&
      h("p.muted", `These are the dearest ${MAX_ROWS} of ${count(rows.length)}. The CSV file has them all.`),
  ];
}
