/** The controls that narrow an operator's list. Each keeps its value in the address, so that a view can be shared. */

import { inWords, joined, localTime } from "../core/format.js";
import { link, setQuery } from "../core/router.js";
import { session } from "../core/session.js";
import { h } from "../core/view.js";
import { select } from "../ui/controls.js";

export const userOf = ({ tenant, user_id }) => joined(tenant, user_id) || "Operator";

export function linkToRuns(filters, text) {
  return h("a.link", { href: link(["operate", "runs"], filters) }, text);
}

export function linkToUsersRuns(row) {
  return row.user_id ? linkToRuns({ tenant: row.tenant, user_id: row.user_id }, userOf(row)) : userOf(row);
}

export function filterBar(...controls) {
  return h("div.filters", { role: "search", ariaLabel: "Filters" }, controls);
}

/** `options` are `[value, label]`. */
export function choiceFilter(query, name, label, options) {
  const all = ["", `Any ${label.toLowerCase()}`];
  return select(label, [all, ...options], query[name] ?? "", (value) => setQuery({ [name]: value }));
}

export function statusFilter(query, statuses) {
  return choiceFilter(
    query,
    "status",
    "Status",
    statuses.map((status) => [status, inWords(status)]),
  );
}

/** An agent that is no longer served can still be named in the address. */
export function agentFilter(query, agents) {
  const names = new Set([...agents.map(({ name }) => name), query.agent].filter(Boolean));
  return choiceFilter(
    query,
    "agent",
    "Agent",
    [...names].map((name) => [name, name]),
  );
}

export function textFilter(query, name, label) {
  const onchange = ({ target }) => setQuery({ [name]: target.value.trim() });
  return h("input", { type: "search", value: query[name] ?? "", placeholder: label, ariaLabel: label, onchange });
}

/** An operator who has a tenant sees no other. */
export function tenantFilter(query) {
  return !session.me.tenant && textFilter(query, "tenant", "Tenant");
}

export function timeFilter(query, name, label) {
  const onchange = ({ target }) => setQuery({ [name]: target.value && new Date(target.value).toISOString() });
  return h("label", label, h("input", { type: "datetime-local", value: localTime(query[name]), onchange }));
}
