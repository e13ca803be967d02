// Mastra's own server, on Hono. With DURABLE set, it stores a checkpoint at each step and recovers runs after a crash.

import { createOpenAI } from "@ai-sdk/openai";
import { serve } from "@hono/node-server";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createDurableAgent } from "@mastra/core/agent/durable";
import { createTool } from "@mastra/core/tools";
import { MastraServer } from "@mastra/hono";
import { Memory } from "@mastra/memory";
import { PostgresStore } from "@mastra/pg";
import { Hono } from "hono";
import { z } from "zod";

const { DATABASE_URL, DURABLE, PORT } = process.env;

const add = createTool({
  id: "add",
  description: "Add two numbers.",
  inputSchema: z.object({ a: z.number(), b: z.number() }),
  execute: async ({ a, b }) => `${a + b}`,
});
const agent = new Agent({
  id: "agent",
  name: "agent",
  instructions: "",
  model: createOpenAI().chat("gpt-4.1"),
  tools: { add },
  memory: new Memory({ options: { lastMessages: 1000, generateTitle: false } }),
});
const storage = new PostgresStore({ id: "store", connectionString: DATABASE_URL });
const mastra = new Mastra({
  agents: { agent: DURABLE ? createDurableAgent({ agent }) : agent },
  recovery: { durableAgents: DURABLE ? "auto" : "off" },
  storage,
  logger: false,
});

const app = new Hono();
await storage.init();
await new MastraServer({ app, mastra }).init();
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) });
