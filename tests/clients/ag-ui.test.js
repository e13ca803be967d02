import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import test from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { MessageSchema } from "@ag-ui/core/schemas";
import { approveTask, get, headers, stored, until, url } from "./service.js";

// The client strips what its schemas do not know, and only warns.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
test.afterEach(() => assert.deepEqual(warnings.splice(0), []));

const tools = [{ name: "pick_date", description: "Ask for a date.", parameters: { type: "object", properties: {} } }];

class Chat extends HttpAgent {
  constructor(agent = "support", options = {}) {
    super({ url: `${url}/agents/${agent}/ag-ui`, headers, ...options });
  }

  /** The same thread on a page that has just been opened. */
  async reopened() {
    const { messages, state, interrupts } = await get(`${new URL(this.url).pathname}/${this.threadId}/messages`);
    messages.forEach((message) => MessageSchema.parse(message));
    const chat = new Chat("support", { url: this.url, threadId: this.threadId, initialMessages: messages, initialState: state });
    chat.pendingInterrupts = interrupts;
    return chat;
  }

  told(type) {
    return this.events.filter((event) => event.type === type);
  }

  async go(options = {}) {
    this.events = [];
    await this.runAgent({ tools, ...options }, { onEvent: ({ event }) => void this.events.push(event) });
    return this.events.at(-1);
  }

  say(content, options) {
    this.addMessage({ id: randomUUID(), role: "user", content });
    return this.go(options);
  }

  resolve(payload) {
    return this.go({ resume: this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })) });
  }

  shown(role) {
    return this.messages.filter((m) => m.role === role && m.content).map((m) => m.content);
  }
}

test("a tool call, reasoning, usage and a second turn", async () => {
  const chat = new Chat();
  const end = await chat.say("add");
  assert.deepEqual(chat.messages.map((m) => m.role), ["user", "assistant", "tool", "reasoning", "assistant"]);
  assert.deepEqual(chat.messages[1].toolCalls[0].function, { name: "add", arguments: '{"a":2,"b":3}' });
  assert.deepEqual([chat.shown("tool"), chat.shown("reasoning")], [["5"], ["Time to report."]]);
  assert.equal(chat.events.find((event) => event.type === "CUSTOM").value.total, 2);
  const [run] = (await get(`/threads/${chat.threadId}/runs`)).data;
  assert.equal(end.usage[0].totalTokens, run.usage.total_tokens);

  await chat.say("thanks");
  assert.deepEqual(chat.shown("assistant"), ["Got 5.", "Heard add|*|5|*|thanks"]);
});

test("an approval with edited arguments, whose two runs' usage adds up", async () => {
  const chat = new Chat();
  const first = await chat.say("refund");
  assert.equal(first.outcome.interrupts[0].toolCallId, chat.messages[1].toolCalls[0].id);
  const second = await chat.resolve({ approved: true, editedArgs: { order: 8 } });
  assert.deepEqual([second.outcome.type, chat.shown("tool")], ["success", ["refunded 8"]]);
  const [run] = (await get(`/threads/${chat.threadId}/runs`)).data;
  assert.equal(first.usage[0].totalTokens + second.usage[0].totalTokens, run.usage.total_tokens);
});

test("a refusal", async () => {
  const chat = new Chat();
  await chat.say("refund");
  await chat.resolve({ approved: false, reason: "too late" });
  assert.match(chat.shown("assistant")[0], /denied.*too late/);
});

test("an approval, and then a frontend tool of the same reply", async () => {
  const chat = new Chat();
  await chat.say("refund and pick");
  const [toolCallId] = (await chat.resolve({ approved: true })).outcome.pendingToolCallIds;
  chat.addMessage({ id: "mine", role: "tool", toolCallId, content: "Friday" });
  await chat.go();
  assert.deepEqual(chat.shown("tool"), ["refunded 7", "Friday"]);
  assert.deepEqual(chat.shown("assistant"), ["Got refunded 7 and Friday."]);
});

test("a new message in place of an approval", async () => {
  const chat = new Chat();
  await chat.say("refund");
  await chat.say("never mind", { resume: [{ interruptId: chat.pendingInterrupts[0].id, status: "cancelled" }] });
  assert.match(chat.shown("assistant")[0], /^Heard refund\|\*\|.*denied.*\|never mind$/);
  assert.deepEqual(await stored(chat.threadId, "user"), ["refund", "never mind"]);
});

test("a pause that a tool asks for", async () => {
  const chat = new Chat();
  assert.equal((await chat.say("hold")).outcome.interrupts[0].message, "Check with the bank.");
  await chat.resolve();
  assert.deepEqual(chat.shown("assistant"), ["Got Check with the bank.."]);
});

test("a member is a subagent, also across its approval", async () => {
  const chat = new Chat();
  const [interrupt] = (await chat.say("delegate refund")).outcome.interrupts;
  const started = chat.events.find((event) => event.type === "SUBAGENT_STARTED");
  assert.deepEqual([started.name, started.subagentRunId], ["clerk", interrupt.subagentRunId]);
  await chat.resolve({ approved: true });
  const said = chat.messages.filter((m) => m.role === "assistant" && m.content);
  assert.deepEqual(
    said.map((m) => [m.subagentRunId, m.content]),
    [[started.subagentRunId, "Got refunded 7."], [undefined, "Got Got refunded 7.."]],
  );
});

test("a broken attempt leaves no text behind", async () => {
  for (const earlier of [[], ["add"]]) {
    const chat = new Chat();
    for (const text of earlier) await chat.say(text);
    const before = structuredClone(chat.messages);
    await chat.say("stumble");
    assert.deepEqual(chat.messages.slice(0, before.length), before);
    assert.deepEqual(chat.shown("assistant"), (await stored(chat.threadId, "assistant")).filter(Boolean));
    assert.doesNotMatch(JSON.stringify(chat.messages), /false start|wrong thought/);
  }
});

test("running again after a lost connection shows the answer once", async () => {
  const chat = new Chat();
  await chat.say("add");
  const whole = structuredClone(chat.messages);
  chat.setMessages([...whole.slice(0, -1), { ...whole.at(-1), content: "Go" }]);
  await chat.go();
  assert.deepEqual(new Set(chat.messages), new Set(whole));
  assert.equal((await get(`/threads/${chat.threadId}/runs`)).data.length, 1);
});

test("stop, and then a new message", async () => {
  const chat = new Chat();
  const stalled = chat.say("stall");
  await until(() => chat.shown("assistant").length);
  chat.abortRun();
  await stalled;
  await chat.say("hello");
  assert.deepEqual(chat.shown("assistant"), ["Let me see", "Heard stall|*|hello"]);
});

test("regenerate and edit", async () => {
  const chat = new Chat();
  for (const text of ["one", "two", "three"]) await chat.say(text);
  chat.setMessages(chat.messages.slice(0, 3));
  await chat.go();
  assert.equal(chat.messages.at(-1).content, "Heard one|*|two");
  chat.setMessages([]);
  await chat.say("first");
  assert.deepEqual(chat.shown("assistant"), ["Heard first"]);
});

test("files in both directions, and context", async () => {
  const chat = new Chat();
  const source = { type: "data", value: btoa("the secret is 42"), mimeType: "text/plain" };
  await chat.say([{ type: "text", text: "read" }, { type: "document", source, metadata: { filename: "a.txt" } }]);
  assert.match(chat.messages.at(-1).content, /a\.txt[^]*the secret is 42/);
  await chat.say("export");
  assert.equal(await (await fetch(chat.shown("tool")[0][1].source.value)).text(), "figures");
  await chat.say("system", { context: [{ description: "page", value: "/orders/7" }] });
  assert.match(chat.messages.at(-1).content, /\/orders\/7/);
});

test("a failed run is an error", async () => {
  const end = await new Chat().say("fail");
  assert.deepEqual([end.type, end.code], ["RUN_ERROR", "provider_rejected"]);
});

test("state goes both ways, also with an approval, and an empty one erases nothing", async () => {
  const chat = new Chat("support", { initialState: { count: 5 } });
  await chat.say("tally");
  assert.deepEqual((await get(`/threads/${chat.threadId}`)).state, { count: 5 });
  chat.setState({ count: 10, colour: "red" });
  await chat.resolve({ approved: true });
  assert.deepEqual([chat.state, chat.shown("tool")], [{ count: 11, colour: "red" }, ["11"]]);
  assert.deepEqual(chat.told("CUSTOM").map(({ name, value }) => [name, value]), [["tallied", { by: 1 }]]);
  chat.setState({});
  await chat.say("hello");
  assert.deepEqual(chat.state, { count: 11, colour: "red" });
});

test("a reopened thread is what was streamed, and goes on from its pause", async () => {
  const chat = new Chat();
  for (const text of ["add", "cite", "refund"]) await chat.say(text);
  assert.deepEqual(chat.shown("activity")[0].sources.map(({ title }) => title), ["Atlas", "Notes"]);
  const again = await chat.reopened();
  const outline = ({ messages }) => messages.map(({ id, role, content, toolCalls }) => [id, role, content || "", toolCalls]);
  assert.deepEqual([outline(again), again.pendingInterrupts], [outline(chat), chat.pendingInterrupts]);
  await again.resolve({ approved: true });
  assert.equal(again.messages.at(-1).content, "Got refunded 7.");
  assert.deepEqual(await stored(chat.threadId, "user"), ["add", "cite", "refund"]);
});

test("a workflow's steps, wait and question", async () => {
  const chat = new Chat("trip");
  const [question] = (await chat.say("Rome")).outcome.interrupts;
  assert.deepEqual([question.reason, question.message, question.responseSchema], ["input_required", "How many nights?", { type: "integer" }]);
  assert.deepEqual(chat.told("STEP_STARTED").map(({ stepName }) => stepName), ["look", "think", "nights"]);
  chat.setState({ mood: "!" });
  await chat.resolve(3);
  assert.deepEqual(chat.shown("assistant"), ["3 nights in Rome!"]);
});

test("a call that waits for a role is a task, and the turn that follows it can be continued", async () => {
  const chat = new Chat();
  await chat.say("pay");
  assert.deepEqual(chat.shown("activity").map(({ toolName, status }) => [toolName, status]), [["pay", "started"]]);
  await approveTask(chat.threadId);
  const again = await chat.reopened();
  assert.deepEqual(again.shown("activity").map(({ status, result }) => [status, result]), [["succeeded", "paid"]]);
  await again.resolve({ approved: true });
  assert.match(again.messages.at(-1).content, /refunded 7/);
});
