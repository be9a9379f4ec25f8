// A help desk's MCP server, built with the official TypeScript SDK and zod.
//
// Usage: node desk.mjs [--port N]
//
// It speaks on standard input and output. With a port, it serves Streamable HTTP with sessions on
// loopback, and prints its URL. Node looks for imports beside a script, so run a copy of this file
// from the folder in which package.json was installed.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { parseArgs } from "node:util";

import { NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { CallToolResult, StandardSchemaWithJSON } from "@modelcontextprotocol/server" */

// In base64, this makes a block of 900 KB.
const PICTURE_BYTES = 675_000;
const PNG_SIGNATURE = "89504e470d0a1a0a";

const tuples = z.object({
  point: z.tuple([z.number(), z.number()]),
  command: z.tuple([z.string()]).rest(z.int()).optional(),
  nothing: z.tuple([]).optional(),
});

/** @type {z.ZodType} */
const topic = z.object({
  name: z.string(),
  children: z.lazy(() => z.array(topic)).optional(),
});

const payment = z.discriminatedUnion("method", [
  z.object({ method: z.literal("card"), last_digits: z.string().length(4) }),
  z.object({ method: z.literal("credit"), points: z.int().positive() }),
]);

/** @type {Record<string, StandardSchemaWithJSON>} The tools that answer with their arguments. */
const ECHOING_TOOLS = {
  tuples,
  tuples_draft_07: publishedAs("draft-07", tuples),
  formats: z
    .object({
      host: z.hostname(),
      wait: z.iso.duration(),
      at: z.iso.datetime({ local: true }),
      day: z.iso.date(),
      id: z.uuid(),
      link: z.url(),
      mood: z.emoji(),
      code: z.string().regex(/^(?=.*\d)[a-z\d]+$/),
    })
    .partial(),
  nullable: publishedAs(
    "openapi-3.0",
    z.object({
      note: z.string().nullable(),
      priority: z.enum(["low", "high"]).nullish(),
      hours: z.number().positive().optional(),
    }),
  ),
  either: z.union([z.object({ id: z.int() }), z.object({ name: z.string() })]),
  pay: payment,
  nested: z.object({
    payment: payment.optional(),
    labels: z.record(z.string(), z.int()).optional(),
    extra: z.looseObject({ source: z.string() }).optional(),
    limit: z.int().default(10),
  }),
  tree: z.object({ root: topic }),
  named: z.object({ ticket: z.int().meta({ id: "Ticket number" }) }).meta({ id: "Lookup" }),
};

/**
 * Has zod publish a schema in an older dialect. Version 1 of the SDK publishes draft 07.
 * @param {"draft-07" | "openapi-3.0"} target
 * @param {z.ZodType} schema
 * @returns {StandardSchemaWithJSON}
 */
function publishedAs(target, schema) {
  const standard = schema["~standard"];
  const write = () => standard.jsonSchema.input({ target });
  return { "~standard": { ...standard, jsonSchema: { input: write, output: write } } };
}

/**
 * @param {string} words
 * @returns {CallToolResult}
 */
function text(words) {
  return { content: [{ type: "text", text: words }] };
}

/** @returns {CallToolResult} An image block that starts like a PNG file and is otherwise zeros. */
function picture() {
  const bytes = Buffer.alloc(PICTURE_BYTES);
  bytes.write(PNG_SIGNATURE, "hex");
  return { content: [{ type: "image", mimeType: "image/png", data: bytes.toString("base64") }] };
}

/** Makes the server of one session, which has its own count and its own list of tools. */
function makeDesk() {
  const desk = new McpServer({ name: "desk", version: "1.0.0" });
  let count = 0;
  let hasLaterTool = false;

  for (const [name, inputSchema] of Object.entries(ECHOING_TOOLS)) {
    const description = "Answers with its arguments.";
    desk.registerTool(name, { description, inputSchema }, (given) => text(JSON.stringify(given)));
  }

  desk.registerTool("count", { description: "Adds one to the count." }, () => {
    count += 1;
    return text(String(count));
  });

  desk.registerTool("picture", { description: "Answers with a large image." }, picture);

  desk.registerTool("ask", { description: "Asks first, then adds one to the count." }, async (context) => {
    const answer = await context.mcpReq.elicitInput({
      message: "Who approves this?",
      requestedSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
    });
    if (answer.action !== "accept") {
      return text(`not done: ${answer.action}`);
    }
    count += 1;
    return text(`done for ${answer.content?.name}`);
  });

  desk.registerTool("add_tool", { description: "Adds the tool `later`." }, () => {
    if (!hasLaterTool) {
      // Registering a tool sends the notice that the list has changed.
      desk.registerTool("later", { description: "Was added later." }, () => text("later"));
      hasLaterTool = true;
    }
    return text("added");
  });

  desk.registerTool("fail", { description: "Answers with a tool error." }, () => {
    return { ...text("no such ticket"), isError: true };
  });

  return desk;
}

/** @type {Map<string, NodeStreamableHTTPServerTransport>} */
const sessions = new Map();

async function openSession() {
  const transport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => {
      sessions.set(id, transport);
    },
    onsessionclosed: (id) => {
      sessions.delete(id);
    },
  });
  await makeDesk().connect(transport);
  return transport;
}

/**
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
async function answerRequest(request, response) {
  if (request.url !== "/mcp") {
    response.writeHead(404).end();
    return;
  }
  const id = request.headers["mcp-session-id"];
  const transport = id === undefined ? await openSession() : sessions.get(String(id));
  if (transport === undefined) {
    const error = { code: -32001, message: "This session is not known." };
    response.writeHead(404, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id: null, error }));
    return;
  }
  await transport.handleRequest(request, response);
}

/** @param {number} port */
function serveHttp(port) {
  const listener = createServer(answerRequest);
  listener.listen(port, "127.0.0.1", () => {
    const address = /** @type {import("node:net").AddressInfo} */ (listener.address());
    console.log(`http://127.0.0.1:${address.port}/mcp`);
  });
}

const { values: options } = parseArgs({ options: { port: { type: "string" } } });
if (options.port === undefined) {
  await makeDesk().connect(new StdioServerTransport());
} else {
  serveHttp(Number(options.port));
}
