/** The pages, and who may use each. The server refuses the others too. */

import { ChatPage } from "../chat/chat.js";
import { KnowledgePage } from "../operate/knowledge.js";
import { OverviewPage } from "../operate/overview.js";
import { RunPage } from "../operate/run.js";
import { RunsPage } from "../operate/runs.js";
import { AllSchedulesPage } from "../operate/schedules.js";
import { SpendPage } from "../operate/spend.js";
import { WebhooksPage } from "../operate/webhooks.js";
import { ApprovalsPage, mayApprove } from "../pages/approvals.js";
import { MemoriesPage } from "../pages/memories.js";
import { SchedulesPage } from "../pages/schedules.js";
import { UsagePage } from "../pages/usage.js";

const isOperator = (me) => me.is_operator;

/** A `*` in a path is given to the page as its `id`. Those with a `name` are in the sidebar. */
export const PAGES = [
  { path: "", Page: ChatPage },
  { path: "threads/*", Page: ChatPage },
  { path: "approvals", Page: ApprovalsPage, name: "Approvals", icon: "inbox", allows: mayApprove },
  { path: "schedules", Page: SchedulesPage, name: "Schedules", icon: "clock" },
  { path: "memories", Page: MemoriesPage, name: "Memories", icon: "note" },
  { path: "usage", Page: UsagePage, name: "Usage", icon: "chart" },
  { path: "operate", Page: OverviewPage, name: "Overview", icon: "gauge", allows: isOperator },
  { path: "operate/runs", Page: RunsPage, name: "Runs", icon: "list", allows: isOperator },
  { path: "operate/runs/*", Page: RunPage, allows: isOperator },
  { path: "operate/usage", Page: SpendPage, name: "Usage and cost", icon: "chart", allows: isOperator },
  { path: "operate/schedules", Page: AllSchedulesPage, name: "Schedules", icon: "clock", allows: isOperator },
  { path: "operate/knowledge", Page: KnowledgePage, name: "Knowledge", icon: "book", allows: isOperator },
  { path: "operate/webhooks", Page: WebhooksPage, name: "Webhooks", icon: "send", allows: isOperator },
];

export const isAllowed = (entry, me) => entry.allows?.(me) ?? true;

export function findPage(parts) {
  const matches = (wanted) =>
    wanted.length === parts.length && wanted.every((part, at) => ["*", parts[at]].includes(part));
  const entry = PAGES.find(({ path }) => matches(path.split("/").filter(Boolean)));
  return entry && { ...entry, id: entry.path.endsWith("*") ? parts.at(-1) : undefined };
}
