/** Everyone's schedules. Only its owner can change one. */

import { wording } from "../core/errors.js";
import { inALine } from "../core/format.js";
import { runLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { timing } from "../pages/schedules.js";
import { badge, time } from "../ui/controls.js";
import { empty, page, paged, table } from "../ui/page.js";
import { filterBar, linkToUsersRuns, tenantFilter } from "./filters.js";

const REFRESH_MS = 15_000;

export class AllSchedulesPage extends Component {
  render() {
    const { query } = this.props;
    const filter = tenantFilter(query);
    const nothing = empty("clock", "No schedules", "Those that users, agents and your code set appear here.");
    const show = (schedules) => (schedules.length > 0 ? table("Schedules", COLUMNS, schedules) : nothing);
    const list = paged("admin/schedules", { tenant: query.tenant }, show, () => REFRESH_MS);
    return page("Schedules", null, filter && filterBar(filter), list);
  }
}

function describe(schedule) {
  const { name, agent, message, input, error } = schedule;
  return [
    h("span", { dir: "auto" }, name ?? inALine(message ?? input ?? "").slice(0, 200)),
    h("small.cell-note", agent, " · ", timing(schedule)),
    error && h("small.cell-note.error-text", wording(error)),
  ];
}

const lastRun = ({ last_run_id, last_run_at }) =>
  last_run_id && h("a.link", { href: runLink(last_run_id) }, time(last_run_at));

const COLUMNS = [
  ["Schedule", describe, "main"],
  ["User", linkToUsersRuns, "extra"],
  ["Status", ({ status }) => badge(status)],
  ["Next run", ({ next_run_at }) => time(next_run_at), "extra"],
  ["Last run", lastRun, "extra"],
];
