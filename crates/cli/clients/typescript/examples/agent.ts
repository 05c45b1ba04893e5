import { Leash } from "leash-cli";
import OpenAI from "openai";

const [model = "", task = ""] = process.argv.slice(2);
await using leash = await Leash.open({ workspace: "." });
const [client, tools] = [new OpenAI(), await leash.tools("openai")];
const messages: OpenAI.ChatCompletionMessageParam[] = [
  { role: "system", content: leash.instructions() },
  { role: "user", content: task },
];
for (;;) {
  const reply = (await client.chat.completions.create({ model, tools, messages })).choices[0]?.message;
  if (!reply?.tool_calls?.length) {
    console.log(reply?.content);
    break;
  }
  messages.push(reply);
  for (const { id, function: call } of reply.tool_calls.filter((call) => call.type === "function")) {
    messages.push({ role: "tool", tool_call_id: id, content: await leash.call(call.name, call.arguments) });
  }
}
