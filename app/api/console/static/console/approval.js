/** The form for one call that a paused run waits on. */

import { button, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { indented, parseTyped, pretty } from "./json.js";
import { attempt } from "./notices.js";

/** `onDecide` is given the decision, as `continue` takes it. */
export function approvalForm({ tool_call_id, tool_name, arguments: args, kind }, onDecide) {
  const isApproval = kind === "approval";
  const [body, failure, buttons] = [h("div.approval-body"), h("div"), h("div.buttons")];
  const title = h(
    "h3",
    icon("shield"),
    h("span", h("code", tool_name), isApproval ? " needs your approval" : " waits for a result"),
  );
  const form = h("form.approval", { ariaLabel: `Decide ${tool_name}` }, title, body, failure, buttons);

  /** Show `fields`, and send what `decide` makes of them. */
  function step(fields, secondary, label, decide, style = "primary") {
    fill(body, fields);
    fill(failure);
    fill(buttons, secondary, h(`button.button.${style}`, label));
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt(form, failure, () => onDecide({ tool_call_id, ...decide() }));
    };
    body.querySelector("textarea, input")?.focus();
  }

  function review() {
    step(argumentList(args), [button("Deny…", deny), button("Edit…", edit)], "Approve", () => ({ action: "approve" }));
  }

  function edit() {
    const text = h("textarea.mono", { value: pretty(args), ariaLabel: "Arguments", spellcheck: false });
    const decide = () => ({ action: "approve", arguments: parseTyped(text.value, "The arguments") });
    step(text, button("Back", start), "Approve with changes", decide);
  }

  function answer() {
    const text = h("textarea.mono", { ariaLabel: "Result", placeholder: "The tool's result, as text or JSON" });
    const output = () => (indented(text.value) ? parseTyped(text.value, "The result") : text.value);
    step([argumentList(args), text], button("Deny…", deny), "Send result", () => ({
      action: "result",
      output: output(),
    }));
  }

  function deny() {
    const reason = h("input", { ariaLabel: "Reason", placeholder: "Tell the agent why (optional)" });
    const decide = () => ({ action: "deny", reason: reason.value || undefined });
    step([argumentList(args), reason], button("Back", start), "Deny", decide, "danger");
  }

  const start = isApproval ? review : answer;
  start();
  return form;
}

/** Nothing is cut short here: one approves what one has seen. */
function argumentList(args) {
  const rows = Object.entries(args).flatMap(([name, value]) => [h("dt", name), h("dd", pretty(value))]);
  return rows.length > 0 && h("dl", rows);
}
