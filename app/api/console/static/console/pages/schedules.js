/** The user's schedules. */

import { api, path, post } from "../core/api.js";
import { wording } from "../core/errors.js";
import { cost, joined, localTime, runTime } from "../core/format.js";
import { pretty } from "../core/json.js";
import { threadLink } from "../core/router.js";
import { Component, h } from "../core/view.js";
import { badge, button, facts, field, Fold, iconButton, select, time } from "../ui/controls.js";
import { confirmDeletion, showForm } from "../ui/dialog.js";
import { errorNotice, notice } from "../ui/notices.js";
import { empty, fetched, page, paged } from "../ui/page.js";
import { fieldTexts, readFields, schemaFields } from "../ui/schema-form.js";

const REFRESH_MS = 15_000;
const WORKING_MS = 2000;
const RECENT_RUNS = 10;
const COMMON_TIMES = {
  "0 * * * *": "Every hour",
  "0 9 * * *": "Every day at 9:00",
  "0 9 * * 1-5": "Weekdays at 9:00",
  "0 9 * * 1": "Mondays at 9:00",
  "0 9 1 * *": "The first of each month at 9:00",
};

export function timing({ at, cron, timezone }) {
  return cron ? [COMMON_TIMES[cron] ?? h("code", cron), ` (${timezone})`] : ["Once, ", time(at)];
}

export class SchedulesPage extends Component {
  render() {
    const { agents } = this.props;
    const show = (schedules, reload) => [
      h(
        "div.lead",
        h("p.muted", "A schedule sends an agent your message at set times."),
        agents.length > 0 && button("New schedule", () => write(undefined, agents, reload), "primary"),
      ),
      schedules.length === 0 &&
        empty("clock", "No schedules yet", "Have a briefing every morning, or a reminder next week."),
      schedules.map((schedule) => h(ScheduleCard, { key: schedule.id, schedule, agents, reload })),
    ];
    return page(
      "Schedules",
      null,
      h(
        "div.narrow",
        paged("schedules", {}, show, () => REFRESH_MS),
      ),
    );
  }
}

class ScheduleCard extends Component {
  wasRun = false; // from this card, which then shows the run

  render() {
    const { schedule, agents, reload } = this.props;
    const { id, name, agent, message, input, paused, status, error } = schedule;
    const address = path`schedules/${id}`;
    const act = (request) => () => this.attempt(() => request().then(reload));
    const runNow = act(() => post(`${address}/run`).then(() => (this.wasRun = true)));
    const pause = act(() => api.request("PATCH", address, { body: { paused: !paused } }));
    const remove = () =>
      confirmDeletion("Delete this schedule?", "Its earlier runs stay.", () =>
        api.request("DELETE", address).then(reload),
      );
    const actions = [
      button("Run now", runNow, "plain", { ariaBusy: this.isBusy }),
      status !== "finished" &&
        iconButton(paused ? "play" : "pause", paused ? "Resume schedule" : "Pause schedule", pause),
      // One with a name is part of the code.
      !name && [
        iconButton("edit", "Edit schedule", () => write(schedule, agents, reload)),
        iconButton("trash", "Delete schedule", remove),
      ],
    ];
    const runs = () => fetched(`${address}/runs`, { limit: RECENT_RUNS }, runList, soonIfWorking, schedule.last_run_id);
    return h(
      "article.panel.card",
      h("div.card-head", h("h2", name ?? agent), badge(status), h("span.spacer"), h("div.actions", actions)),
      h("p.verbatim.clamped", { dir: "auto" }, message ?? pretty(input ?? "")),
      facts([
        ["When", timing(schedule)],
        ["Next run", time(schedule.next_run_at)],
        ["Last run", time(schedule.last_run_at)],
        ["Thread", schedule.thread_id && h("a.link", { href: threadLink(schedule.thread_id) }, "Open")],
      ]),
      error && notice("alert", `The last time made no run. ${wording(error)}`),
      errorNotice(this.failure),
      schedule.last_run_id && h(Fold, { kind: "quiet", summary: "Recent runs", body: runs, opens: this.wasRun }),
    );
  }
}

function soonIfWorking({ data: runs }) {
  return runs.some(({ status }) => status === "queued" || status === "running") ? WORKING_MS : REFRESH_MS;
}

function runList({ data: runs }) {
  const row = (run) =>
    h(
      "li",
      h("div", h("a.link", { href: threadLink(run.thread_id) }, time(run.created_at))),
      h("span.muted", joined(runTime(run), cost(run.usage))),
      badge(run.status),
    );
  return h("ul.rows", runs.map(row));
}

function write(schedule, agents, reload) {
  const save = (body) =>
    schedule ? api.request("PATCH", path`schedules/${schedule.id}`, { body }) : post("schedules", body);
  const state = {}; // the fields keep in it what the form's own values cannot hold
  showForm({
    title: schedule ? "Edit schedule" : "New schedule",
    body: h(ScheduleFields, { schedule, agents, state }),
    action: "Save",
    submit: ({ agent, message, at, cron, timezone }) => {
      const content = message === undefined ? { input: state.readInput() } : { message };
      return save({ agent, ...content, ...(at ? { at: new Date(at).toISOString() } : { cron, timezone }) }).then(
        reload,
      );
    },
  });
}

class ScheduleFields extends Component {
  agent = this.props.agents.find(({ name }) => name === this.props.schedule?.agent) ?? this.props.agents[0];
  texts = this.agent.input_schema ? fieldTexts(this.agent.input_schema, this.props.schedule?.input) : {};
  cron = this.props.schedule?.cron ?? "0 9 * * *";
  when = this.props.schedule?.at ? "once" : this.cron in COMMON_TIMES ? this.cron : "other";

  render() {
    const { schedule, agents, state } = this.props;
    const { name, input_schema } = this.agent;
    state.readInput = () => readFields(input_schema, this.texts);
    const chooseAgent = (chosen) => this.update({ agent: agents.find((agent) => agent.name === chosen), texts: {} });
    const chooseTiming = (when) => this.update({ when, cron: when in COMMON_TIMES ? when : this.cron });
    const timings = [["once", "Once"], ...Object.entries(COMMON_TIMES), ["other", "Other times…"]];
    const timezone = schedule?.cron ? schedule.timezone : Intl.DateTimeFormat().resolvedOptions().timeZone;
    const repeated = h(
      "div.pair",
      field(
        "Cron line",
        h("input.mono", {
          name: "cron",
          value: this.cron,
          required: true,
          oninput: ({ target }) => this.update({ cron: target.value, when: "other" }),
        }),
      ),
      field("Time zone", h("input", { name: "timezone", value: timezone, required: true })),
    );
    return h(
      "div.form-fields",
      field(
        "Agent",
        select(
          null,
          agents.map((agent) => [agent.name, agent.name]),
          name,
          chooseAgent,
          { name: "agent" },
        ),
      ),
      input_schema
        ? schemaFields(input_schema, this.texts, (texts) => this.update({ texts }))
        : field(
            "Message",
            h("textarea.tall", { name: "message", value: schedule?.message, dir: "auto", required: true }),
          ),
      field("When", select(null, timings, this.when, chooseTiming)),
      this.when === "once"
        ? field(
            "At",
            h("input", { name: "at", type: "datetime-local", value: localTime(schedule?.at), required: true }),
          )
        : repeated,
    );
  }
}
