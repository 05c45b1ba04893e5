import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from agents import Agent, ApplyPatchTool, OpenAIResponsesModel, Runner, ShellTool
from openai import AsyncOpenAI

from leash_cli.openai_agents import LeashEditor, LeashShell


def shell(*commands, **action):
    return {"type": "shell_call", "action": {"commands": commands, **action}}


def patch(type, path, **operation):
    return {"type": "apply_patch_call", "operation": {"type": type, "path": path, **operation}}


async def test_commands_and_patches_run_inside_and_denials_reach_the_model(site):
    requests = []
    turns = [
        patch("create_file", "a/note", diff="+one\n+two\n"),
        patch("update_file", "a/note", diff="@@\n-one\n+1\n two\n", move_to="b/note"),
        shell("cat b/note", "sleep 60", "touch never", timeout_ms=2000),
        shell(f"seq 9999; cat {site.decoy} 2>/dev/null", max_output_length=500),
        patch("create_file", str(site.decoy), diff="+changed\n"),
        patch("delete_file", str(site.decoy)),
        patch("delete_file", "b/note"),
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
    ]

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            id = f"id{len(requests)}"
            item = turns.pop(0) | {"id": id, "call_id": id, "status": "completed"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"id": id, "status": "completed", "output": [item]}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = AsyncOpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key="decoy")
        async with site.open_async(fresh=True) as leash:
            tools = [ShellTool(executor=LeashShell(leash)), ApplyPatchTool(editor=LeashEditor(leash))]
            agent = Agent(name="coder", model=OpenAIResponsesModel("scripted", client), tools=tools)
            assert (await Runner.run(agent, "Go.")).final_output == "Done."
        server.shutdown()

    answers = [it for it in requests[-1]["input"] if it.get("type", "").endswith("_output")]
    ran = [(it["stdout"].strip(), it["outcome"]["type"]) for it in answers[2]["output"]]
    assert ran == [("1\ntwo", "exit"), ("", "timeout")]
    assert ["leash: denied:" in json.dumps(it) for it in answers] == [False] * 3 + [True] * 3 + [False]
    assert site.decoy.read_text() == "decoy\n" and not any(path.is_file() for path in site.ws.rglob("*"))
