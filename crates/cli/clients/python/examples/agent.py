import sys

from anthropic import Anthropic
from anthropic.types import MessageParam, ToolResultBlockParam

from leash_cli import Leash

model, task = sys.argv[1:]
messages: list[MessageParam] = [{"role": "user", "content": task}]
with Anthropic() as client, Leash(workspace=".") as leash:
    system, tools = leash.instructions(), leash.tools("anthropic")
    while True:
        reply = client.messages.create(model=model, max_tokens=4096, system=system, tools=tools, messages=messages)
        results: list[ToolResultBlockParam] = [
            {"type": "tool_result", "tool_use_id": block.id, "content": leash.call(block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            break
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(*(block.text for block in reply.content if block.type == "text"))
