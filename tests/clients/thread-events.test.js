import assert from "node:assert/strict";
import { test } from "node:test";

import { stored, url } from "./service.js";

const source = await (await fetch(`${url}/client.js`)).text();
const { Transcript, Treadle } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
const options = { url, token: process.env.SERVICE_KEY };

test("a page follows a thread across lost connections, and sees a scheduled run", async () => {
  const treadle = new Treadle(options);
  const thread = await treadle.request("POST", "threads", { body: { messages: [{ content: "Before" }] } });
  const body = { message: "Hi", cron: "0 0 29 2 *", thread_id: thread.id };
  const schedule = await treadle.request("POST", "schedules", { body });

  // Each connection is lost after the first piece that holds an event.
  let connections = 0;
  const flaky = async (...request) => {
    connections++;
    const response = await fetch(...request);
    const transform = (piece, out) => {
      out.enqueue(piece);
      if (/data: .*\n\n/.test(Buffer.from(piece))) out.terminate();
    };
    return response.ok ? new Response(response.body.pipeThrough(new TransformStream({ transform }))) : response;
  };

  const transcript = new Transcript();
  let after;
  for await (const event of new Treadle({ ...options, fetch: flaky }).threadEvents(thread.id)) {
    transcript.apply(event);
    if (!after) await treadle.request("POST", `schedules/${schedule.id}/run`);
    after = event.id;
    if (event.type === "execution_complete") break;
  }
  const answers = await stored(thread.id, "assistant");
  assert.deepEqual(transcript.messages.map((message) => message.content), ["Before", "Hi", ...answers]);
  assert.ok(answers.length && connections > 1);

  const types = [];
  for await (const event of treadle.threadEvents(thread.id, { after: "now" })) {
    if (types.push(event.type) === 1) await treadle.request("DELETE", `threads/${thread.id}`);
  }
  assert.deepEqual(types, ["thread_opened", "thread_deleted"]);
});

test("a task's end leaves a turn's draft, and a reset drops the thread's messages", () => {
  const transcript = new Transcript();
  const task = { run_id: "task", data: { run: { kind: "task" } } };
  transcript.apply({ ...task, type: "execution_start" });
  transcript.apply({ type: "llm_stream_chunk", run_id: "turn", data: { message_id: "a", content_chunk: "Hel" } });
  transcript.apply({ type: "llm_stream_chunk", run_id: "task", data: { message_id: "b", content_chunk: "Aside" } });
  assert.equal(transcript.text, "Hel");
  assert.deepEqual(transcript.apply({ ...task, type: "execution_complete" }), ["b"]);
  assert.deepEqual(transcript.apply({ type: "thread_reset", run_id: null, data: {} }), ["a"]);
});
