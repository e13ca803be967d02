/** What an empty thread shows: who will answer, and what it can do. */

import { h } from "../core/view.js";
import { icon, logo } from "../ui/icons.js";

const MAX_ABILITIES = 12;

export function welcome({ name, kind, description, model, tools, members }) {
  const ownTools = tools.filter((tool) => !tool.name.startsWith("agent."));
  const abilities = [
    ...ownTools.map((tool) =>
      h("li", { title: tool.description }, icon(tool.risk === "destructive" ? "shield" : "tool"), tool.name),
    ),
    ...members.map((member) => h("li", { title: "A member that it can delegate to" }, icon("member"), member)),
  ];
  const more = abilities.length > MAX_ABILITIES && h("li", `${abilities.length - MAX_ABILITIES} more`);
  return h(
    "div.welcome",
    logo(),
    h("h2", name),
    description && h("p", description),
    abilities.length > 0 && h("ul", { ariaLabel: "Tools and members" }, abilities.slice(0, MAX_ABILITIES), more),
    h("small.muted", kind === "workflow" ? "A workflow" : model),
  );
}
