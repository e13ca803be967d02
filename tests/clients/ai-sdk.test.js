import assert from "node:assert/strict";
import test from "node:test";
import { approveTask, get, headers, stored, until, url } from "./service.js";

const [library, query = ""] = process.argv.slice(2);
const {
  AbstractChat,
  DefaultChatTransport,
  isToolUIPart,
  validateUIMessages,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} = await import(library);

/** What `useChat` builds, without React. */
class Chat extends AbstractChat {
  requests = 0;
  offered = [];

  constructor(id, messages = [], prepareSendMessagesRequest, agent = "support") {
    super({
      id,
      state: {
        status: "ready",
        messages,
        snapshot: (thing) => structuredClone(thing),
        pushMessage(message) {
          this.messages = [...this.messages, structuredClone(message)];
        },
        replaceMessage(index, message) {
          this.messages = this.messages.with(index, structuredClone(message));
        },
      },
      transport: new DefaultChatTransport({
        api: `${url}/agents/${agent}/ai-sdk${query}`,
        prepareSendMessagesRequest,
        headers,
        body: { tools: { pick_date: { description: "Ask for a date." } }, somethingOfTheirs: true },
      }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithToolCalls(chat) || lastAssistantMessageIsCompleteWithApprovalResponses(chat),
      onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
        this.offered.push(toolName);
        if (toolName === "pick_date") void this.addToolOutput({ toolCallId, output: { day: "Friday" } });
      },
      onFinish: () => this.requests++,
    });
  }

  /** The same thread on a page that has just been opened. */
  async reopened(agent = "support") {
    const { messages } = await get(`/agents/${agent}/ai-sdk/${this.id}/messages`);
    return new Chat(this.id, await validateUIMessages({ messages }), undefined, agent);
  }

  parts(type) {
    return this.lastMessage.parts.filter((part) => part.type === type);
  }

  async say(text, more) {
    await this.sendMessage({ text, ...more });
    assert.ifError(this.error);
  }

  async decide(approved, reason) {
    const { approval } = this.lastMessage.parts.find((part) => part.state === "approval-requested");
    await this.addToolApprovalResponse({ id: approval.id, approved, reason });
    await this.settled();
  }

  async settled() {
    await until(() => this.error || (this.status === "ready" && this.lastMessage.metadata.treadle.status === "completed"));
    assert.ifError(this.error);
  }

  said(type = "text") {
    return this.lastMessage.parts.filter((part) => part.type === type).map((part) => part.text);
  }

  get calls() {
    return this.lastMessage.parts.filter(isToolUIPart).map((part) => [part.type, part.state, part.output]);
  }
}

test("a tool call, reasoning, usage and a second turn", async () => {
  const chat = new Chat();
  await chat.say("add");
  assert.deepEqual(chat.calls, [["tool-add", "output-available", 5]]);
  assert.deepEqual([chat.said("reasoning"), chat.said(), chat.offered], [["Time to report."], ["Got 5."], []]);
  const { runId, usage } = chat.lastMessage.metadata.treadle;
  assert.deepEqual(usage, (await get(`/runs/${runId}`)).usage);

  await chat.say("thanks");
  assert.deepEqual([chat.said(), chat.messages.length, chat.requests], [["Heard add|*|5|*|thanks"], 4, 2]);
});

test("an approval, with a call that waits behind it", async () => {
  const chat = new Chat();
  await chat.say("refund and add");
  await chat.decide(true);
  assert.deepEqual(chat.calls, [["tool-refund", "output-available", "refunded 7"], ["tool-add", "output-available", 5]]);
  assert.deepEqual([chat.said(), chat.messages.length], [["Got refunded 7 and 5."], 2]);
});

test("a refusal", async () => {
  const chat = new Chat();
  await chat.say("refund");
  await chat.decide(false, "too late");
  assert.deepEqual(chat.calls, [["tool-refund", "output-denied", undefined]]);
  assert.match(chat.said()[0], /denied.*too late/);
});

test("a frontend tool", async () => {
  const chat = new Chat();
  await chat.say("pick");
  await chat.settled();
  assert.deepEqual([chat.said(), chat.offered], [['Got {"day":"Friday"}.'], ["pick_date"]]);
});

test("a frontend tool beside an approval", async () => {
  const chat = new Chat();
  await chat.say("refund and pick");
  await chat.decide(true);
  assert.deepEqual([chat.said(), chat.requests], [['Got refunded 7 and {"day":"Friday"}.'], 2]);
});

test("a member's approval", async () => {
  const chat = new Chat();
  await chat.say("delegate refund");
  await chat.decide(true);
  assert.deepEqual(chat.calls.map((call) => call[2]), ["Got refunded 7.", "refunded 7"]);
  assert.deepEqual(chat.said(), ["Got Got refunded 7.."]);
});

test("a new message in place of an approval", async () => {
  const chat = new Chat();
  await chat.say("refund");
  await chat.say("never mind");
  assert.match(chat.said()[0], /^Heard refund\|\*\|.*cancelled.*\|never mind$/);
});

test("a pause that a tool asks for", async () => {
  const chat = new Chat();
  await chat.say("hold");
  assert.equal(chat.lastMessage.metadata.treadle.pauseReason, "Check with the bank.");
  await chat.sendMessage();
  assert.deepEqual([chat.said(), chat.calls.length], [["Got Check with the bank.."], 1]);
});

test("sending with nothing to add does not repeat the answer", async () => {
  const chat = new Chat();
  await chat.say("refund");
  await chat.sendMessage();
  assert.deepEqual(chat.calls, [["tool-refund", "approval-requested", undefined]]);
  await chat.say("hello");
  await chat.sendMessage();
  assert.match(chat.error.message, /run_not_paused/);
  assert.equal(chat.said().length, 1);
});

test("a broken attempt is taken back, or else marked", async () => {
  const chat = new Chat();
  await chat.say("stumble");
  if (query) assert.deepEqual([chat.said("reasoning"), chat.said()], [[], ["Heard stumble"]]);
  else assert.deepEqual(chat.said().slice(1), ["\n\n[This attempt was interrupted.]\n\n", "Heard stumble"]);
  assert.deepEqual(await stored(chat.id, "assistant"), ["Heard stumble"]);
});

test("a run that is cancelled from elsewhere ends with no error", async () => {
  const chat = new Chat();
  const stalled = chat.say("stall");
  await until(() => chat.messages.length === 2 && chat.said()[0]);
  await fetch(`${url}/runs/${chat.lastMessage.metadata.treadle.runId}/cancel`, { method: "POST", headers });
  await stalled;
  assert.equal(chat.lastMessage.metadata.treadle.status, "cancelled");
});

test("a body of the id and the last message", async () => {
  const chat = new Chat(undefined, [], ({ id, messages }) => ({ body: { id, message: messages.at(-1) } }));
  await chat.say("refund");
  await chat.decide(true);
  await chat.say("thanks");
  assert.deepEqual(chat.said(), ["Heard refund|*|refunded 7|*|thanks"]);
});

test("a body that only names what to regenerate", async () => {
  const chat = new Chat(undefined, [], ({ id, messages, trigger, messageId }) => ({
    body:
      trigger === "submit-message"
        ? { trigger: "submit-user-message", chatId: id, message: messages.at(-1), messageId }
        : { trigger: "regenerate-assistant-message", chatId: id, messageId },
  }));
  const file = { type: "file", mediaType: "text/plain", filename: "a.txt", url: `data:;base64,${btoa("it is 42")}` };
  await chat.say("read", { files: [file] });
  await chat.say("two");
  for (const messageId of [chat.messages[1].id, chat.messages[0].id, undefined]) {
    const { runId } = chat.messages[1].metadata.treadle;
    await chat.regenerate({ messageId });
    assert.ifError(chat.error);
    assert.match(chat.said()[0], /a\.txt[^]*it is 42/);
    assert.notEqual(chat.lastMessage.metadata.treadle.runId, runId);
    assert.deepEqual(await stored(chat.id, "user"), ["read"]);
  }
});

test("a body with nothing to answer is refused", async () => {
  for (const more of [{ prompt: "hi" }, { message: "hi" }, { trigger: "regenerate-message", messageId: "unknown" }]) {
    const chat = new Chat(undefined, [], ({ id }) => ({ body: { id, ...more } }));
    await chat.sendMessage({ text: "hi" });
    assert.equal(JSON.parse(chat.error.message).status, 422);
  }
});

test("regenerate and edit", async () => {
  const chat = new Chat();
  for (const text of ["one", "two", "three"]) await chat.say(text);
  const { runId } = chat.messages[3].metadata.treadle;
  await chat.regenerate({ messageId: chat.messages[3].id });
  assert.deepEqual(chat.said(), ["Heard one|*|two"]);
  assert.notEqual(chat.lastMessage.metadata.treadle.runId, runId);
  await chat.say("first", { messageId: chat.messages[0].id });
  await chat.say("second");
  assert.deepEqual(chat.said(), ["Heard first|*|second"]);
  assert.deepEqual(await stored(chat.id, "user"), ["first", "second"]);
});

test("stop, and then a new message", async () => {
  const chat = new Chat();
  const stalled = chat.say("stall");
  await until(() => chat.messages.length === 2 && chat.said()[0]);
  await chat.stop();
  await stalled;
  await chat.say("hello");
  assert.deepEqual(chat.said(), ["Heard stall|*|hello"]);
});

test("resuming replaces a half-shown answer, and runs no frontend tool again", async () => {
  const chat = new Chat();
  await chat.say("pick");
  await chat.settled();
  const reloaded = new Chat(chat.id, [chat.messages[0], { ...chat.lastMessage, parts: [{ type: "text", text: "Go" }] }]);
  await reloaded.resumeStream();
  assert.deepEqual([reloaded.said(), reloaded.calls, reloaded.offered], [chat.said(), chat.calls, []]);
  assert.equal(reloaded.messages.length, 2);
});

test("files in both directions", async () => {
  const chat = new Chat();
  const file = { type: "file", mediaType: "text/plain", filename: "a.txt", url: `data:;base64,${btoa("it is 42")}` };
  await chat.say("read", { files: [file] });
  assert.match(chat.said()[0], /a\.txt[^]*it is 42/);
  await chat.say("export");
  const made = chat.lastMessage.parts.find((part) => part.type === "file");
  assert.equal(await (await fetch(made.url)).text(), "figures");
});

test("a failed run is an error", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "fail" });
  assert.deepEqual([chat.status, chat.error.message], ["error", "The model is away."]);
});

test("sources and custom events are parts", async () => {
  const chat = new Chat();
  await chat.say("cite");
  assert.deepEqual([chat.parts("source-url")[0].title, chat.parts("source-document")[0].title], ["Atlas", "Notes"]);
  await chat.say("tally");
  await chat.decide(true);
  assert.deepEqual(chat.parts("data-tallied")[0].data, { by: 1 });
});

test("a reopened thread is what was streamed, and goes on from its pause", async () => {
  const chat = new Chat();
  for (const text of ["add", "cite", "export", "refund"]) await chat.say(text);
  const again = await chat.reopened();
  const outline = ({ messages }) =>
    messages.map(({ id, parts }) => [id, parts.filter(({ type }) => type !== "step-start").map(({ type, text, output }) => [type, text, output])]);
  assert.deepEqual(outline(again), outline(chat));
  await again.decide(true);
  assert.deepEqual(again.said(), ["Got refunded 7."]);
  assert.deepEqual(await stored(chat.id, "user"), ["add", "cite", "export", "refund"]);
});

test("a workflow's steps, and its question as a call", async () => {
  const chat = new Chat(undefined, [], undefined, "trip");
  await chat.say("Rome");
  assert.deepEqual(chat.parts("data-step").map(({ data }) => data.status), ["done", "done", "running"]);
  for (const each of [await chat.reopened("trip"), chat]) {
    assert.deepEqual(each.parts("tool-nights")[0].input, { question: "How many nights?", schema: { type: "integer" } });
  }
  await chat.addToolOutput({ toolCallId: chat.parts("tool-nights")[0].toolCallId, output: 3 });
  await chat.settled();
  assert.deepEqual(chat.said(), ["3 nights in Rome"]);
});

test("a call that waits for a role is a task, and the turn that follows it can be continued", async () => {
  const chat = new Chat();
  await chat.say("pay");
  assert.equal(chat.parts("data-task")[0].data.status, "started");
  await approveTask(chat.id);
  const again = await chat.reopened();
  assert.equal(again.parts("data-task")[0].data.result, "paid");
  await again.decide(true);
  assert.match(again.said().at(-1), /refunded 7/);
});
