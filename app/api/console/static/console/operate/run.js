/** One run, as an operator sees it: its facts, timeline and messages, and what each model call was sent. */

import { Conversation, isUnfinished } from "../chat/conversation.js";
import { prerenderAnswers } from "../chat/thread-feed.js";
import { Timeline } from "../chat/timeline.js";
import { turns } from "../chat/turns.js";
import { get, getAll, path, post } from "../core/api.js";
import { cost, count, duration, joined, plural, runTime, tokensAndCost } from "../core/format.js";
import { indented, pretty } from "../core/json.js";
import { link, runLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { badge, button, facts, Fold, payload, time } from "../ui/controls.js";
import { showForm } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { fetched, loaded, page, panel } from "../ui/page.js";
import { saveCase } from "./case.js";
import { linkToRuns, linkToUsersRuns } from "./filters.js";
import { rating } from "./runs.js";

const REFRESH_MS = { queued: 3000, running: 3000, paused: 15_000, waiting: 15_000 };

export class RunPage extends Component {
  render() {
    const { id, agents } = this.props;
    const show = (found, reload) => h(RunView, { found, agents, reload });
    const refreshMs = ({ run }) => REFRESH_MS[run.status];
    const all = h("a.button.plain", { href: link(["operate", "runs"]) }, icon("back"), "All runs");
    return page(
      "Run",
      all,
      loaded(id, (signal) => loadRun(id, signal), show, refreshMs),
    );
  }
}

async function loadRun(id, signal) {
  const address = path`admin/runs/${id}`;
  const read = (part, limit) => getAll(`${address}/${part}`, { limit }, signal);
  const [run, members, events, calls, messages] = await Promise.all([
    get(address, undefined, signal),
    read("members"),
    read("events"),
    read("model-calls"),
    read("messages", 200),
  ]);
  await prerenderAnswers(messages);
  return { run, members, events, calls, messages };
}

class RunView extends Component {
  #conversation = new Conversation();
  #shown;
  #chat = {
    isReadOnly: true,
    agents: this.props.agents,
    loadEvents: async () => this.props.found.events,
    loadMember: async (run) =>
      this.#conversation.addMessages(await getAll(path`admin/runs/${run.id}/messages`, {}, this.signal)),
  };

  mounted() {
    this.listen(this.#conversation, "change");
  }

  render() {
    const { found, reload } = this.props;
    const { run, members, events, calls } = found;
    if (found !== this.#shown) this.#take((this.#shown = found));
    const cancel = () =>
      showForm({
        title: "Cancel this run?",
        body: h("p.muted", "It stops with its members. What it has written so far stays in the user's thread."),
        action: "Cancel the run",
        dismissal: "Let it go on",
        tone: "danger",
        submit: () => post(path`admin/runs/${run.id}/cancel`).then(reload),
      });
    const action = isUnfinished(run)
      ? button("Cancel run", cancel)
      : button([icon("flask"), "Save as a case"], () => saveCase(found));
    const memberLinks = members.map((member, index) => [
      index > 0 && ", ",
      h("a.link", { href: runLink(member.id) }, member.agent),
    ]);
    return h(
      "div.loaded",
      h(
        "section.panel.card",
        h("div.card-head", h("h2", run.agent), badge(run.status), rating(run), h("span.spacer"), action),
        runFacts(run, memberLinks),
      ),
      h(Timeline, { run, events }),
      h(
        "div.halves",
        panel("Messages", turns(this.#conversation, this.#chat)),
        panel(
          "Model calls",
          calls.length > 0
            ? h(
                "div.calls",
                calls.map((call) => modelCall(run, call)),
              )
            : h("p.muted", "It called no model."),
        ),
      ),
    );
  }

  /** A member's run is laid out as a turn here, since its messages are all there is to show. */
  #take({ run, members, events, messages }) {
    const runs = [
      { ...run, kind: "turn", parent_run_id: null, task: null },
      ...members.filter(({ id }) => id !== run.id),
    ];
    const [first, last] = [messages[0]?.sequence ?? 1, messages.at(-1)?.sequence ?? 0];
    this.#conversation.replaceSlice({
      thread: { message_count: last },
      first,
      last,
      messages,
      runs,
      unanswered_run_id: run.id,
    });
    for (const event of events) if (!/^(message|execution)_/.test(event.type)) this.#conversation.apply(event);
  }
}

function runFacts(run, memberLinks) {
  const { version, error, usage, parent_run_id } = run;
  return facts([
    ["Started", time(run.created_at)],
    ["Time", runTime(run)],
    ["Tokens", count(usage.total_tokens)],
    ["Cost", cost(usage)],
    ["User", linkToUsersRuns(run)],
    ["Version", version && linkToRuns({ version }, version)],
    ["Error", error && linkToRuns({ error_code: error.code }, error.code)],
    ["Part of", parent_run_id && h("a.link", { href: runLink(parent_run_id) }, "Its lead's run")],
    ["Members", memberLinks.length > 0 && memberLinks],
    ["Thread", h("code", run.thread_id)],
    ["Metadata", Object.keys(run.metadata).length > 0 && h("code", JSON.stringify(run.metadata))],
  ]);
}

function modelCall(run, { number, model, latency_ms, usage, error_code }) {
  const tokens = usage && tokensAndCost(usage);
  const summary = [
    h("span.call-title", h("span.muted", String(number)), h("span.call-name", model), h("span.call-gist", tokens)),
    h("span.call-state", { class: error_code && "error-text" }, joined(error_code, duration(latency_ms))),
  ];
  const body = () => fetched(path`admin/runs/${run.id}/model-calls/${number}`, undefined, whatWasSent);
  return h("div.call", { key: number }, h(Fold, { summary, body }));
}

function whatWasSent({ system, messages, tools, output_schema }) {
  const sent = ({ role, name, content, tool_calls, media }) => {
    const calls = tool_calls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`);
    const files = media.map((file) => `[${file.filename}, ${file.mime_type}]`);
    return payload(joined(role, name), [indented(content) ?? content, ...calls, ...files].filter(Boolean).join("\n"));
  };
  const folded = (summary, title, value) =>
    h(Fold, { kind: "quiet", summary, body: () => payload(title, pretty(value)) });
  return [
    system && payload("Instructions", system),
    messages.map(sent),
    tools.length > 0 && folded(plural(tools.length, "tool"), "Tools", tools),
    output_schema && folded("Output schema", "Schema", output_schema),
  ];
}
