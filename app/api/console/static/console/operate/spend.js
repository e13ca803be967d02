/** Everyone's tokens and cost, by tenant, user, agent or model. */

import { get, getResponse } from "../core/api.js";
import { count } from "../core/format.js";
import { setQuery } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { lastDays, noUsage, periodChoice, spendChart, tokenChart, USAGE_COLUMNS, usageTiles } from "../pages/usage.js";
import { button, download, modes } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { errorNotice } from "../ui/notices.js";
import { loaded, page, table } from "../ui/page.js";
import { linkToRuns, linkToUsersRuns } from "./filters.js";

const MAX_ROWS = 200;
const GROUPS = {
  tenant: ["Tenant", ({ tenant }) => (tenant ? linkToRuns({ tenant }, tenant) : "No tenant")],
  user: ["User", linkToUsersRuns],
  agent: ["Agent", ({ agent }) => linkToRuns({ agent }, agent)],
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
    const groups = Object.entries(GROUPS).map(([by, [name]]) => [by, name]);
    const controls = h(
      "div.lead",
      modes("Group by", groups, group, (by) => setQuery({ by })),
      button([icon("download"), "CSV"], () => this.attempt(save), "plain", { ariaLabel: "Download as CSV" }),
    );
    const show = ({ daily, grouped, days, group }) =>
      grouped.data.length === 0
        ? noUsage()
        : [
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
  const dearest = rows.toSorted((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0) || b.total_tokens - a.total_tokens);
  return [
    table(`Usage by ${name.toLowerCase()}`, [[name, cell, "main"], ...USAGE_COLUMNS], dearest.slice(0, MAX_ROWS)),
    rows.length > MAX_ROWS &&
      h("p.muted", `These are the dearest ${MAX_ROWS} of ${count(rows.length)}. The CSV file has them all.`),
  ];
}
