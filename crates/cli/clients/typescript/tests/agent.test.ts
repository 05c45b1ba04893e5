import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";

import { onBothBackends, type Site } from "./site.js";

async function example(site: Site, name: string, args: string[] = [], env = {}) {
  assert(readFileSync("../../../../docs/libraries.md", "utf8").includes(readFileSync(`examples/${name}.ts`, "utf8")));
  const options = { cwd: site.ws, env: { ...process.env, ...env } };
  return (await promisify(execFile)(process.execPath, [resolve(`build/examples/${name}.js`), ...args], options)).stdout;
}

onBothBackends("the first example", async (site) => {
  assert.equal(await example(site, "first"), `refused: ${site.root}/home/x\nremoved: note\n`);
  assert(!site.has("note") && !site.has("../home/x"));
});

onBothBackends("the agent loop, against a scripted model", async (site) => {
  const use = (id: string, name: string, args: string) => ({
    id,
    type: "function",
    function: { name, arguments: args },
  });
  const turns = [
    {
      tool_calls: [
        use("a", "write_file", '{"path": "plan", "content": "one"}'),
        use("b", "bash", '{"command": "cat ../decoy"}'),
      ],
    },
    { tool_calls: [use("c", "bash", '{"command": ')] },
    { content: "Done." },
  ];
  const requests: { tools: OpenAI.ChatCompletionFunctionTool[]; messages: Record<string, string>[] }[] = [];
  await using model = createServer((request, response) => {
    void json(request).then((body) => {
      requests.push(body as (typeof requests)[0]);
      response.setHeader("Content-Type", "application/json").setHeader("Connection", "close");
      response.end(JSON.stringify({ choices: [{ message: { role: "assistant", ...turns.shift() } }] }));
    });
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const env = { OPENAI_BASE_URL: `http://127.0.0.1:${(model.address() as AddressInfo).port}`, OPENAI_API_KEY: "decoy" };

  assert.deepEqual(
    [await example(site, "agent", ["scripted", "Make a plan."], env), site.read("plan")],
    ["Done.\n", "one"],
  );
  assert.deepEqual(requests[0]?.tools[0]?.function.parameters?.required, ["command"]);
  const result = (id: string) => requests[2]?.messages.find((it) => it.tool_call_id === id)?.content ?? "";
  assert.match(result("a"), /added plan/);
  assert(result("b").includes(`denied: read ${site.decoy}`));
  assert.match(result("c"), /not JSON/);
});

onBothBackends("the definitions have the SDKs' own types", async (site) => {
  const leash = await site.open();
  const [bash]: Anthropic.Tool[] = await leash.tools();
  const [same]: OpenAI.Responses.FunctionTool[] = await leash.tools("openai-responses");
  const { name, description, input_schema } = bash ?? assert.fail();
  assert.deepEqual(same, { type: "function", name, description, parameters: input_schema, strict: false });
  for (const tool of await leash.tools("mcp"))
    assert(tool.name.replace(/_(.)/, (_, it: string) => it.toUpperCase()) in leash);
});

onBothBackends("a model's mistake is text for the model", async (site) => {
  const leash = await site.open();
  for (const [name, args, part] of [
    ["shell", {}, /no tool `shell`/],
    ["bash", '{"command": "\\ud800"}', /hex escape/],
    ["bash", "[]", /JSON object/],
    ["bash", "", /`command` is missing/],
    ["job", `{"id": ${"[".repeat(200)}${"]".repeat(200)}}`, /recursion/],
  ] as const) {
    const reply = await leash.dispatch(name, args);
    assert(reply.isError);
    assert.match(reply.text, part);
  }
});
