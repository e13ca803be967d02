/** Everyone's runs, newest first. */

import { cost, count, inALine, runTime } from "../core/format.js";
import { link, moveWithinPage, runLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { badge, button, time } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, page, paged, table } from "../ui/page.js";
import {
  agentFilter,
  choiceFilter,
  filterBar,
  statusFilter,
  tenantFilter,
  textFilter,
  timeFilter,
  userOf,
} from "./filters.js";

const RARER_FILTERS = ["rating", "tenant", "user_id", "error_code", "version", "since", "until"];
const FILTERS = ["status", "agent", ...RARER_FILTERS];
const STATUSES = ["queued", "running", "paused", "waiting", "completed", "failed", "cancelled"];
const RATINGS = { 1: "Rated good", "-1": "Rated bad" };
const REFRESH_MS = 10_000;

export function rating({ rating }) {
  const props = { role: "img", ariaLabel: RATINGS[rating], class: rating < 0 && "error-text" };
  return rating && h("span.rating", props, icon(rating > 0 ? "thumbUp" : "thumbDown"));
}

export class RunsPage extends Component {
  showsRarer = RARER_FILTERS.some((name) => this.props.query[name]); // on a phone, where they would fill the screen

  render() {
    const { query, agents } = this.props;
    const filters = Object.fromEntries(FILTERS.filter((name) => query[name]).map((name) => [name, query[name]]));
    const isFiltered = Object.keys(filters).length > 0;
    const toggle = () => this.update({ showsRarer: !this.showsRarer });
    const controls = filterBar(
      statusFilter(query, STATUSES),
      agentFilter(query, agents),
      button("More", toggle, "plain", { ariaLabel: "More filters", ariaExpanded: this.showsRarer }),
      h(
        "div.rarer",
        choiceFilter(query, "rating", "Rating", Object.entries(RATINGS)),
        tenantFilter(query),
        textFilter(query, "user_id", "User"),
        textFilter(query, "error_code", "Error code"),
        textFilter(query, "version", "Version"),
        timeFilter(query, "since", "From"),
        timeFilter(query, "until", "To"),
      ),
      isFiltered && button("Clear filters", () => moveWithinPage(link(["operate", "runs"]))),
    );
    const nothing = empty("list", isFiltered ? "No run matches these filters" : "No runs yet");
    const show = (runs) => (runs.length > 0 ? table("Runs", COLUMNS, runs) : nothing);
    return page(
      "Runs",
      null,
      controls,
      paged("admin/runs", filters, show, () => REFRESH_MS),
    );
  }
}

function asked({ input, task, error }) {
  const text = task ? `Task: ${task.tool_name}` : input !== null && inALine(input).slice(0, 200);
  const words = text === false ? h("span.muted", "No new message") : h("span", { dir: "auto" }, text);
  return [error && h("code.error-text", `${error.code} `), words];
}

const COLUMNS = [
  ["Started", (run) => h("a.row-link", { href: runLink(run.id) }, time(run.created_at))],
  ["Status", (run) => h("span.inline", badge(run.status), rating(run))],
  ["Agent", (run) => run.agent],
  ["User", userOf, "extra"],
  ["Input", asked, "main extra"],
  ["Time", runTime, "number extra"],
  ["Tokens", (run) => count(run.usage.total_tokens), "number extra"],
  ["Cost", (run) => cost(run.usage) ?? "–", "number extra"],
];
