/** Everyone's runs, newest first. The filters are kept in the address, so that a view can be shared. */

import { cost, count, inWords, joined, localTime, runTime } from "../core/format.js";
import { link, moveWithinPage, runLink, setQuery } from "../core/router.js";
import { session } from "../core/session.js";
import { Component, h } from "../core/view.js";
import { badge, button, select, time } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, page, paged, table } from "../ui/page.js";
import { agentChoice } from "./overview.js";

const FILTERS = ["status", "agent", "rating", "tenant", "user_id", "error_code", "version", "since", "until"];
const STATUSES = ["queued", "running", "paused", "waiting", "completed", "failed", "cancelled"];
const REFRESH_MS = 10_000;

export const userOf = ({ tenant, user_id }) => joined(tenant, user_id) || "Operator";

export function rating({ rating }) {
  const props = { role: "img", ariaLabel: rating > 0 ? "Rated good" : "Rated bad", class: rating < 0 && "error-text" };
  return rating && h("span.rating", props, icon(rating > 0 ? "thumbUp" : "thumbDown"));
}

export function textFilter(query, name, label) {
  const onchange = ({ target }) => setQuery({ [name]: target.value.trim() });
  return h("input", { type: "search", value: query[name] ?? "", placeholder: label, ariaLabel: label, onchange });
}

export class RunsPage extends Component {
  render() {
    const { query, agents } = this.props;
    const filters = Object.fromEntries(FILTERS.filter((name) => query[name]).map((name) => [name, query[name]]));
    const isFiltered = Object.keys(filters).length > 0;
    const choice = (name, label, options) =>
      select(label, options, query[name] ?? "", (value) => setQuery({ [name]: value }));
    const moment = (name, label) => {
      const onchange = ({ target }) => setQuery({ [name]: target.value && new Date(target.value).toISOString() });
      return h("label", label, h("input", { type: "datetime-local", value: localTime(query[name]), onchange }));
    };
    const controls = h(
      "div.filters",
      { role: "search", ariaLabel: "Filters" },
      choice("status", "Status", [["", "Any status"], ...STATUSES.map((status) => [status, inWords(status)])]),
      agentChoice(agents, query.agent),
      choice("rating", "Rating", [
        ["", "Any rating"],
        ["1", "Rated good"],
        ["-1", "Rated bad"],
      ]),
      !session.me.tenant && textFilter(query, "tenant", "Tenant"),
      textFilter(query, "user_id", "User"),
      textFilter(query, "error_code", "Error code"),
      textFilter(query, "version", "Version"),
      moment("since", "From"),
      moment("until", "To"),
      isFiltered && button("Clear filters", () => moveWithinPage(link(["operate", "runs"]))),
    );
    const show = (runs) =>
      runs.length > 0
        ? table("Runs", COLUMNS, runs)
        : empty("list", isFiltered ? "No run matches these filters" : "No runs yet");
    return page(
      "Runs",
      null,
      controls,
      paged("admin/runs", filters, show, () => REFRESH_MS),
    );
  }
}

function asked({ input, task, error }) {
  const text = task
    ? `Task: ${task.tool_name}`
    : typeof input === "string"
      ? input
      : input === null
        ? ""
        : JSON.stringify(input);
  return [error && h("code.error-text", `${error.code} `), h("span", { dir: "auto" }, text.slice(0, 200))];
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
