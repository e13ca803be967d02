/** What a user can do in a thread. Each action's outcome reaches the page through the feed. */

import { randomId } from "../../client.js";
import { api, path, post } from "../core/api.js";
import { parseTyped } from "../core/json.js";
import { deviceStore } from "../core/storage.js";

export class ChatActions {
  isReadOnly = false;
  #conversation;
  #feed;
  #onAct;
  #choice; // `{ name, runId }`: the agent that the user chose, and the latest run at that time
  #unanswered; // the last request that edits or tries again, until the server answers it

  /** `onAct` is called when the user has moved the thread on. */
  constructor({ threadId, agents, conversation, feed, onAct }) {
    Object.assign(this, { threadId, agents });
    [this.#conversation, this.#feed, this.#onAct] = [conversation, feed, onAct];
  }

  /** Who is to answer: the agent that was chosen here, or else the one that answered last. */
  get agent() {
    const names = [this.#choice?.name, this.#latestRun?.agent, deviceStore.get("agent")];
    return names.map((name) => this.#agentNamed(name)).find(Boolean) ?? this.agents[0];
  }

  choose(name) {
    this.#choice = { name, runId: this.#latestRun?.id };
    deviceStore.set("agent", name);
    this.#conversation.change();
  }

  loadMember(run) {
    return this.#feed.loadMember(run);
  }

  loadEvents(run) {
    return this.#feed.loadEvents(run);
  }

  /** A new message moves on from a pause, and otherwise waits its turn. */
  requestFor(agent, text, attachments, readInput) {
    const { thread, activeRun } = this.#conversation;
    const on_conflict = activeRun?.status === "paused" ? "interrupt" : "enqueue";
    return { ...content(agent, text, attachments, readInput), create_thread: !thread, on_conflict };
  }

  edit(message, text) {
    const agent = this.#agentToRedo(message);
    const attachments = message.attachments.map(({ id }) => ({ id }));
    const readInput = () => parseTyped(text, `The input of ${agent.name}`);
    return this.#replace(message, content(agent, text, attachments, readInput));
  }

  regenerate(answer) {
    return this.#replace(answer, { agent: this.#agentToRedo(answer).name });
  }

  retry(run, question) {
    const { name, input_schema } = this.agent;
    if (input_schema && question && name === run.agent)
      return this.#replace(question, { agent: name, input: run.input });
    return this.#start({ agent: name });
  }

  async continue(run, decisions) {
    const continued = await api.continue(run.id, { decisions }).catch((error) => this.refused(error));
    for (const { tool_call_id, action } of decisions) this.#conversation.decided.set(tool_call_id, action);
    this.watch(continued);
  }

  async cancel(run) {
    this.#conversation.addRuns([await api.cancel(run.id)]);
    this.#feed.refresh();
  }

  async switchTo(version) {
    await post(path`threads/${this.threadId}/versions/${version.id}/switch`).catch((error) => this.refused(error));
    await this.#feed.refresh();
  }

  /** With `null`, the rating is taken back. */
  async rate(message, feedback) {
    const address = path`threads/${this.threadId}/messages/${message.id}/feedback`;
    const rated = await api.request(feedback ? "PUT" : "DELETE", address, { body: feedback ?? undefined });
    this.#conversation.addMessages([rated ?? { ...message, feedback: null }]);
  }

  watch(run) {
    this.#feed.watch(run);
    this.#onAct();
  }

  /** A conflict, or something missing, means that this page is behind. */
  refused(error) {
    if (this.#conversation.thread && [404, 409].includes(error.status)) this.#feed.refresh();
    throw error;
  }

  get #latestRun() {
    const { openTurns, messages, runs } = this.#conversation;
    return openTurns.at(-1) ?? runs.get(messages.findLast(({ run_id }) => runs.has(run_id))?.run_id);
  }

  #agentNamed(name) {
    return this.agents.find((agent) => agent.name === name);
  }

  /** The one that answered then, unless the user has just chosen another. */
  #agentToRedo({ run_id, author }) {
    const isChosen = this.#choice && this.#choice.runId === this.#latestRun?.id;
    const before = this.#conversation.runs.get(run_id)?.agent ?? (author?.type === "agent" && author.id);
    return (!isChosen && this.#agentNamed(before)) || this.agent;
  }

  async #replace(message, request) {
    const { activeRun } = this.#conversation;
    if (activeRun?.status === "paused") await api.cancel(activeRun.id);
    await this.#start({ ...request, replace_from: message.id });
  }

  async #start(request) {
    // A request that got no answer may have arrived. Sent again under the same key, it joins the run that it began.
    const text = JSON.stringify(request);
    if (this.#unanswered?.text !== text) this.#unanswered = { text, key: randomId() };
    const run = await api
      .start(this.threadId, request, { key: this.#unanswered.key })
      .catch((error) => this.refused(error));
    this.#unanswered = undefined;
    this.watch(run);
  }
}

function content({ name, input_schema }, text, attachments, readInput) {
  if (!input_schema) return { agent: name, message: { content: text, attachments } };
  if (attachments.length > 0) throw new Error(`${name} takes structured input, which has no place for files.`);
  return { agent: name, input: readInput() };
}
