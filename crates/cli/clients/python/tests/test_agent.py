import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


def example(source, *arguments, **env):
    return subprocess.check_output([sys.executable, source, *arguments], env=os.environ | env, text=True)


def test_the_first_example(site):
    assert example(site.example("first.py")) == f"refused: {site.home}/x\nremoved: note\n"
    assert not (site.ws / "note").exists() and not (site.home / "x").exists()


def test_the_agent_loop_against_a_scripted_model(site):
    def use(id, name, **input):
        return {"type": "tool_use", "id": id, "name": name, "input": input}

    requests = []
    turns = [
        [use("a", "write_file", path="plan", content="one"), use("b", "bash", command="cat plan ../decoy")],
        [use("c", "bash", cmd="true")],
        [{"type": "text", "text": "Done."}],
    ]

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"type": "message", "role": "assistant", "content": turns.pop(0)}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        said = example(
            site.example("agent.py"), "scripted", "Make a plan.", ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="decoy"
        )
        server.shutdown()

    assert (said, (site.ws / "plan").read_text()) == ("Done.\n", "one")
    assert {tuple(tool) for tool in requests[0]["tools"]} == {("name", "description", "input_schema")}
    results = {it["tool_use_id"]: it["content"] for turn in requests[2]["messages"][2::2] for it in turn["content"]}
    assert "added plan" in results["a"] and f"denied: read {site.decoy}" in results["b"]
    assert "`command` is missing" in results["c"]


def test_openais_forms(leash):
    bash = leash.tools("anthropic")[0]
    function = {"name": "bash", "description": bash["description"], "parameters": bash["input_schema"]}
    assert leash.tools("openai")[0] == {"type": "function", "function": function}
    assert leash.tools("openai-responses")[0] == {"type": "function", **function, "strict": False}


def test_a_models_mistake_is_text_for_the_model(leash):
    for name, arguments, part in [
        ("shell", {}, "no tool `shell`"),
        ("bash", '{"command": ', "not JSON"),
        ("bash", '{"command": "\\ud800"}', "not JSON"),
        ("bash", "[]", "JSON object"),
        ("bash", "", "`command` is missing"),
        ("job", '{"id": ' + "[" * 200 + "]" * 200 + "}", "recursion"),
    ]:
        reply = leash.dispatch(name, arguments)
        assert reply.is_error and part in reply.text and leash.call(name, arguments) == reply.text
    assert leash.dispatch("bash", {"command": "exit 3"}).data["exit_code"] == 3
