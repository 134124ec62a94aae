"""Runs the real Claude Code or Codex against a model that follows a script.

A script maps each prompt to the calls that the model makes for it, so a subagent's task has calls of its own. The
client gets a home of its own, a bare environment, and a network that holds only loopback. To get there, `converse`
runs this file again inside a new namespace.
"""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
PROGRAMS = {"claude-code": ("claude_agent_sdk", "_bundled/claude"), "codex": ("codex_cli_bin", "bin/codex")}


def program(client):
    package, inside = PROGRAMS[client]
    spec = find_spec(package)
    return spec and Path(spec.origin).parent / inside


def offline(*command):
    """The words that run `command` with loopback alone. An ordinary user has the right to set that up, and no more."""
    as_user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = 'ip link set lo up && exec setpriv --ambient-caps=-all "$@"'
    return ["unshare", "--net", *as_user, "sh", "-c", script, "sh", *command]


def obstacle(client):
    """Why `client` cannot be run here, or None."""
    if not program(client):
        return f"{client} is not installed; see .ci/requirements.txt"
    try:
        tried = subprocess.run(offline("true"), env={"PATH": PATH}, capture_output=True, text=True)
    except FileNotFoundError:
        return "there is no unshare"
    return f"no network namespace: {tried.stderr.strip()}" if tried.returncode else None


@dataclass
class Exchange:
    """What the model saw of one prompt."""

    tools: list[str]
    results: list[str]
    everything: str


def converse(client, project, home, script, *flags):
    """Gives the client the script's first prompt. Returns the exchanges by prompt, and what the client printed."""
    job = json.dumps({"client": client, "program": str(program(client)), "script": script, "flags": flags})
    environment = {"PATH": PATH, "HOME": str(home), "SHELL": "/bin/bash"}
    command = offline(sys.executable, "-B", __file__)
    done = subprocess.run(command, input=job, cwd=project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    exchanges, printed = json.loads(done.stdout)
    return {prompt: Exchange(**each) for prompt, each in exchanges.items()}, printed


def text_of(content):
    if isinstance(content, str):
        return content
    # Codex hands a subagent its task as the model gave it, which a real one would have encrypted.
    return "\n".join(part.get("text") or part.get("encrypted_content", "") for part in content or [])


class Anthropic:
    """The Messages API."""

    @staticmethod
    def start(job, url):
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return ["--print", next(iter(job["script"])), "--permission-mode", "default", *job["flags"]], variables

    @staticmethod
    def heard(request):
        """The conversation, as pairs of whether it is a call's result, and its text."""
        for message in request["messages"]:
            content = message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "tool_result":
                    yield True, text_of(block.get("content"))
                elif block["type"] == "text" and message["role"] == "user":
                    yield False, block["text"]

    @staticmethod
    def tools(request):
        return [tool["name"] for tool in request.get("tools", [])]

    @staticmethod
    def answer(call, name):
        message = {"id": name, "role": "assistant", "model": "scripted", "content": []}
        yield "message_start", {"message": message | {"usage": {"input_tokens": 1, "output_tokens": 1}}}
        if call:
            tool = call[0].replace("ours.", "mcp__agent-workspace__")
            block = {"type": "tool_use", "id": name, "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
        yield "content_block_start", {"index": 0, "content_block": block}
        yield "content_block_delta", {"index": 0, "delta": delta}
        yield "content_block_stop", {"index": 0}
        reason = "tool_use" if call else "end_turn"
        yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}
        yield "message_stop", {}


class OpenAI:
    """The Responses API. A call whose argument is a string goes to a free-form tool, as a patch does."""

    @staticmethod
    def start(job, url):
        provider = f'model_providers.scripted={{name="scripted",base_url="{url}/v1",wire_api="responses"}}'
        words = ["exec", "--config", 'model_provider="scripted"', "--config", provider, *job["flags"]]
        return [*words, next(iter(job["script"]))], {}

    @staticmethod
    def heard(request):
        for item in request["input"]:
            if item.get("type", "").endswith("_call_output"):
                yield True, text_of(item["output"])
            elif item.get("role") == "user" or item.get("type") == "agent_message":
                yield False, text_of(item["content"])

    @staticmethod
    def tools(request):
        # Newer models get theirs as an item of the input.
        names, lists = [], [request, *(item for item in request["input"] if item.get("type") == "additional_tools")]
        for tool in (tool for each in lists for tool in each.get("tools") or []):
            name = tool.get("name", tool["type"])
            names += [f"{name}.{inner['name']}" for inner in tool["tools"]] if "tools" in tool else [name]
        return names

    @staticmethod
    def answer(call, name):
        if not call:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "call_id": name, "name": call[0], "input": call[1]}
        else:
            namespace, _, tool = call[0].replace("ours.", "mcp__agent_workspace.").rpartition(".")
            item = {"type": "function_call", "call_id": name, "name": tool, "arguments": json.dumps(call[1])}
            item |= {"namespace": namespace} if namespace else {}
        yield "response.created", {"response": {"id": name}}
        yield "response.output_item.done", {"item": item}
        yield "response.completed", {"response": {"id": name}}


class Model(BaseHTTPRequestHandler):
    def next_call(self, request):
        """Finds the conversation's latest prompt, and from the results since then how far its script has got."""
        api, script, prompt, results = self.server.api, self.server.script, None, []
        for is_result, text in api.heard(request):
            if is_result:
                results.append(text)
            elif asked := next((each for each in script if each in text), None):
                prompt, results = asked, []
        if prompt is None:
            return None
        seen = self.server.exchanges.setdefault(prompt, {"tools": api.tools(request)})
        seen |= {"results": results, "everything": json.dumps(request)}
        return next(iter(script[prompt][len(results) :]), None)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A request without tools asks for a title or a summary.
        call = self.next_call(request) if self.server.api.tools(request) else None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, event in self.server.api.answer(call, f"call_{os.urandom(6).hex()}"):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | event)}\n\n".encode())

    def log_message(self, *_):
        pass


def main():
    job, server = json.load(sys.stdin), ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.api = Anthropic if job["client"] == "claude-code" else OpenAI
    server.script, server.exchanges = job["script"], {}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    words, variables = server.api.start(job, f"http://127.0.0.1:{server.server_port}")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([job["program"], *words], env=os.environ | variables, text=True, timeout=240, **pipes)
    if done.returncode:
        sys.exit(f"The client ended with {done.returncode}:\n{done.stdout}")
    json.dump([server.exchanges, done.stdout], sys.stdout)


if __name__ == "__main__":
    main()
