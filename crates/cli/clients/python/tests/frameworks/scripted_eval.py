"""Runs a task's file with a mock model that calls `bash`, and prints the tool's answer. It imports nothing of leash."""

import os
import sys

from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model

outputs = [
    ModelOutput.for_tool_call("mockllm/model", "bash", {"command": "wc -l notes.txt"}),
    ModelOutput.from_content("mockllm/model", "2"),
]
for output in outputs:
    # Without this, the mock would download a tokenizer.
    output.usage = ModelUsage()
(log,) = eval(os.path.relpath(sys.argv[1]), model=get_model("mockllm/model", custom_outputs=outputs), display="none")
assert log.status == "success", log.error
print(*(message.text.strip() for message in log.samples[0].messages if message.role == "tool"))
