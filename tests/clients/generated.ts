// Type-checked against `schema.d.ts`, which openapi-typescript makes from the service's document.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

declare const process: { env: Record<string, string> };
type ExecutionEvent = components["schemas"]["ExecutionEvent"];

const client = createClient<paths>({
  baseUrl: process.env.SERVICE_URL,
  headers: { Authorization: `Bearer ${process.env.SERVICE_KEY}` },
  querySerializer: { object: { style: "form", explode: true } },
});

const { data: thread } = await client.POST("/threads", { body: { metadata: { client: "typescript" } } });
const params = { path: { thread_id: thread!.id } };

const { data: stream } = await client.POST("/threads/{thread_id}/runs", {
  params,
  body: { message: "add" },
  parseAs: "text",
});
let streamed = "";
let runId = "";
for (const line of stream!.split("\n").filter((line) => line.startsWith("data: "))) {
  const event: ExecutionEvent = JSON.parse(line.slice(6));
  if (event.type === "llm_stream_chunk") streamed += event.data.content_chunk;
  if (event.type === "execution_complete") runId = event.data.run.id;
  // @ts-expect-error: each type of event has its own data
  if (event.type === "tool_result") event.data.content_chunk;
}

const { data: result } = await client.GET("/runs/{run_id}/result", { params: { path: { run_id: runId } } });
const tools: string[] = result!.execution.tool_calls.map((call) => call.tool_name);
const { data: found } = await client.GET("/threads", { params: { query: { metadata: { "metadata.client": "typescript" } } } });
const { error } = await client.GET("/runs/{run_id}", { params: { path: { run_id: "missing" } } });
const code: string = error!.code;

console.log(JSON.stringify({ streamed, tools, found: found!.data.length, code }));
