import assert from "node:assert/strict";
import test from "node:test";

import OpenAI from "openai";

import { stored, url } from "./service.js";

const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: process.env.SERVICE_KEY, maxRetries: 0 });
const model = "support";
const user = (content) => ({ role: "user", content });
const pick = { name: "pick_date", description: "Ask for a date.", parameters: { type: "object", properties: {} } };

test("agents are listed as models", async () => {
  assert.ok((await openai.models.list()).data.some(({ id }) => id === model));
});

test("a streamed chat goes on in one thread", async () => {
  const first = await openai.chat.completions.stream({ model, messages: [user("add")] }).finalMessage();
  assert.equal(first.content, "Got 5.");
  const second = await openai.chat.completions.create({ model, messages: [user("add"), first, user("b")] });
  assert.equal(second.choices[0].message.content, "Heard add|*|5|*|b");
  assert.deepEqual(await stored(second.treadle.thread_id, "user"), ["add", "b"]);
});

for (const stream of [false, true]) {
  test(`runTools runs the caller's function, with stream: ${stream}`, async () => {
    const tools = [{ type: "function", function: { ...pick, function: () => "Monday" } }];
    const runner = openai.chat.completions.runTools({ model, messages: [user("pick")], tools, stream });
    assert.equal(await runner.finalContent(), "Got Monday.");
  });
}

test("a response's call is answered in the next", async () => {
  const tools = [{ type: "function", ...pick }];
  const asked = await openai.responses.stream({ model, input: "pick", tools }).finalResponse();
  const input = [{ type: "function_call_output", call_id: asked.output[0].call_id, output: "Monday" }];
  const answer = await openai.responses.stream({ model, input, tools, previous_response_id: asked.id }).finalResponse();
  assert.equal(answer.output_text, "Got Monday.");
});

test("a background response is resumed, or cancelled", async () => {
  const { id } = await openai.responses.create({ model, input: "add", background: true });
  const resumed = openai.responses.stream({ response_id: id, starting_after: 1 });
  assert.equal((await resumed.finalResponse()).output_text, "Got 5.");
  const stalled = await openai.responses.create({ model, input: "stall", background: true });
  assert.equal((await openai.responses.cancel(stalled.id)).status, "cancelled");
});

test("errors are the SDK's own", async () => {
  await assert.rejects(openai.chat.completions.create({ model, messages: [user("a")], n: 2 }), { status: 400, param: "n" });
  await assert.rejects(openai.chat.completions.stream({ model, messages: [user("fail")] }).done(), OpenAI.APIError);
});
