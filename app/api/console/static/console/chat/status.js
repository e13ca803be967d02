/** What a run that has not ended is doing, and for how long. */

import { serverNow } from "../core/api.js";
import { joined, moment, wait } from "../core/format.js";
import { Component, h } from "../core/view.js";

const QUIET_MS = 3000; // a shorter wait needs no word
const TROUBLES = {
  provider_rate_limited: "The model's provider is limiting our rate",
  provider_unavailable: "The model did not answer",
};

export function waitText({ reason, name, role, wake_at }) {
  const until = wake_at && `until ${moment(wake_at)}`;
  const what = {
    sleep: `Sleeps at “${name}”`,
    signal: `Waits for the signal “${name}”`,
    approval: `Waits for ${role ? `the role “${role}”` : "someone else"} to decide “${name}”`,
    deploy: `Waits for a server that has “${name}”`,
  }[reason];
  return [what ?? "Waits", until].filter(Boolean).join(", ");
}

export class Status extends Component {
  mounted() {
    this.every(1000);
  }

  render() {
    const [text, clock] = this.#describe() ?? [];
    // The clock is left out of what a screen reader announces, or it would speak every second.
    const words = text && h("span", text, clock && h("span", { ariaHidden: true }, ` · ${clock}`));
    return h("div.working", { role: "status", ariaLabel: "Working" }, h("i"), h("i"), h("i"), words);
  }

  #describe() {
    const { run, conversation } = this.props;
    const family = [...conversation.runs.values()].filter(
      (each) => !each.finished_at && conversation.rootOf(each.id)?.id === run.id,
    );
    const activities = family.map(({ id }) => conversation.activityOf(id)).filter(({ last }) => last);
    const { last, retry, model } =
      activities.sort((a, b) => Date.parse(a.last.timestamp) - Date.parse(b.last.timestamp)).at(-1) ?? {};
    const elapsed = serverNow() - Date.parse(last?.timestamp ?? run.created_at);
    const attempt = retry?.attempt > 1 && `attempt ${retry.attempt}`;
    if (last?.type === "llm_retry") {
      const trouble = TROUBLES[retry.reason] ?? "The model failed";
      return [trouble, joined(`trying again in ${wait(retry.wait_seconds * 1000 - elapsed)}`, attempt)];
    }
    if (elapsed < QUIET_MS && !attempt) return undefined;
    if (!last && run.status === "queued") return ["Waiting for the server to have room", wait(elapsed)];
    if (last?.type === "llm_request") return [`Waiting for ${model} to answer`, joined(wait(elapsed), attempt)];
    if (elapsed < QUIET_MS) return undefined;
    if (last?.type.endsWith("_chunk")) return [`${model ?? "The model"} has gone quiet`, wait(elapsed)];
    return ["Working", wait(elapsed)];
  }
}
