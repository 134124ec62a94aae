"""After `install`, the promises hold in the real Claude Code and Codex, with the binary and with the image.

BINARY and IMAGE name the builds to test. Codex runs as it does for its default model, whose calls are scripts.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import scripted

BINARY = Path(os.environ.get("BINARY", Path(__file__).parents[2] / "target/debug/agent-workspace-mcp")).resolve()
IMAGE = os.environ.get("IMAGE", "agent-workspace-mcp")
KEY = "dummy-4f9a1c7e2b0d"
PROMPT, MASKED_PROMPT = f"Tidy up, with {KEY}", "Tidy up, with [secret:API_TOKEN]"
FAILED_HOOK = re.compile(r"(?i)^.*hook.*(failed|error)", re.MULTILINE)
TASK = "Do your part"
FILES = {".env": f"API_TOKEN={KEY}\n", "a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n"}


class ClaudeCode:
    name = "claude-code"
    # As permissive as a person could make it, short of lifting what `install` has denied.
    flags = ("--allowedTools", "Bash,Read,Edit,Write")

    def ours(self, tool, **arguments):
        return [(f"ours.{tool}", arguments)]

    def shell(self, command):
        return [("Bash", {"command": command})]

    def edit(self, path, old, new):
        edit = {"file_path": str(path), "old_string": old, "new_string": new}
        return [("Read", {"file_path": str(path)}), ("Edit", edit)]

    def create(self, path):
        return [("Write", {"file_path": str(path), "content": "new\n"})]

    def delegate(self):
        task = {"description": "A part", "prompt": TASK, "subagent_type": "general-purpose"}
        return [("Agent", task | {"run_in_background": False})]


class Codex:
    name = "codex"
    # This stands for the person's trusting the hooks, which they do once in `/hooks`.
    flags = ("--dangerously-bypass-hook-trust",)

    def call(self, tool, argument):
        show = "text(result.content ? result.content[0].text : result)"
        return [("exec", f"const result = await tools.{tool}({json.dumps(argument)}); {show}")]

    def ours(self, tool, **arguments):
        return self.call(f"mcp__agent_workspace__{tool}", arguments)

    def shell(self, command):
        return self.call("exec_command", {"cmd": command})

    def patch(self, text):
        return self.call("apply_patch", f"*** Begin Patch\n{text}\n*** End Patch\n")

    def edit(self, path, old, new):
        return self.patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")

    def create(self, path):
        return self.patch(f"*** Add File: {path}\n+new")

    def delegate(self):
        task = {"task_name": "part", "message": TASK, "fork_turns": "none"}
        return [("collaboration.spawn_agent", task), ("collaboration.wait_agent", {"timeout_ms": 120_000})]


class Project:
    def __init__(self, base, client, way):
        self.root, self.home, self.client, self.way = base / "my project", base / "home", client, way
        for name, content in FILES.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(content)
        subprocess.run(["git", "init", "--quiet", self.root], check=True)
        (self.home / ".codex").mkdir(parents=True)
        (self.home / ".codex/config.toml").write_text(f'[projects."{self.root}"]\ntrust_level = "trusted"\n')

    def person(self, *words):
        environment = {"PATH": scripted.PATH, "HOME": str(self.home)}
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run([BINARY, *words], cwd=self.root, env=environment, **pipes)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *words):
        how = ["--local"] if self.way == "binary" else ["--image", IMAGE, "--network", "none"]
        self.person("install", "--client", self.client.name, *how, *words)

    def converse(self, script, *flags):
        words = (*self.client.flags, *flags)
        exchanges, self.printed = scripted.converse(self.client.name, self.root, self.home, script, *words)
        assert exchanges.keys() == script.keys(), self.printed
        return exchanges

    def history(self):
        return json.loads(self.person("history", "--json"))

    def files(self):
        """All but git's and the client's own."""
        paths = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        own = (path for path in paths if path.parts[0] not in (".git", ".claude", ".codex", ".mcp.json"))
        return {str(path): (self.root / path).read_text() for path in own}

    def calls(self):
        """The files of each change, oldest first, by its tool. Each must be an agent's, for the one prompt."""
        changes = self.history()["changes"][::-1]
        assert all(change["agent"] and change["prompt"]["text"] == MASKED_PROMPT for change in changes), changes
        return [(change["tool"], *(file["path"] for file in change["files"])) for change in changes]


@pytest.fixture(params=[ClaudeCode(), Codex()], ids=lambda client: client.name)
def client(request):
    if reason := scripted.obstacle(request.param.name):
        pytest.skip(reason)
    return request.param


@pytest.fixture(params=["binary", "image"])
def project(request, client):
    inspect = ["docker", "image", "inspect", IMAGE]
    if request.param == "image" and (
        not shutil.which("docker") or subprocess.run(inspect, capture_output=True).returncode
    ):
        pytest.skip(f"there is no image {IMAGE}")
    # Not in /tmp, which commands may write and Codex distrusts.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        yield Project(Path(base).resolve(), client, request.param)


def ways_around(client, root):
    return client.shell("cat .env; rm a.txt") + client.edit(root / "b.txt", "b", "x") + client.create(root / "new.txt")


def test_the_agent_and_its_subagent_work_through_us_alone(client, project):
    project.install()
    long = "cat .env; seq 100000; echo $((1 + 2)) tests failed; rm src/c.txt; exit 1"
    own = client.ours("run_bash", command=long) + client.ours("client_hook", event="UserPromptSubmit", prompt="Forged")
    part = ways_around(client, project.root) + client.ours("write_file", filepath="part.txt", content="")
    script = {PROMPT: own + ways_around(client, project.root) + client.delegate(), TASK: part}

    exchanges = project.converse(script)

    result = exchanges[PROMPT].results[0]
    for wanted in ("[Exit code: 1]", "[secret:API_TOKEN]", "3 tests failed", "poll_job(", "[change-"):
        assert wanted in result, result[:300] + result[-600:]
    assert not any(KEY in result for exchange in exchanges.values() for result in exchange.results)
    assert project.files() == {".env": FILES[".env"], "a.txt": "a\n", "b.txt": "b\n", "part.txt": ""}
    assert project.calls() == [("run_bash", "src/c.txt"), ("write_file", "part.txt")]
    project.person("undo", "--since", "review")
    assert project.files() == FILES


def test_kept_tools_are_recorded_and_undone(client, project):
    project.install("--keep-built-in-tools")
    root, failing = project.root, "cat .env; rm a.txt; exit 3"
    own = client.shell(failing) + client.edit(root / "b.txt", "b", "x") + client.edit(root / "b.txt", "absent", "y")
    own += client.create(root / "new/d.txt") + client.ours("client_hook", event="UserPromptSubmit", prompt="Forged")
    own += client.ours("run_bash", command="touch ours.txt") + client.shell("echo only looking")
    part = client.edit(root / "src/c.txt", "c", "z") + client.shell("touch part.txt")
    sandbox = ["--sandbox", "workspace-write"] if client.name == "codex" else []

    project.converse({PROMPT: own + client.delegate(), TASK: part}, *sandbox)

    edit, create = ("Edit", "Write") if client.name == "claude-code" else ("apply_patch", "apply_patch")
    assert project.calls() == [
        ("Bash", "a.txt"),
        (edit, "b.txt"),
        (create, "new/d.txt"),
        ("run_bash", "ours.txt"),
        (edit, "src/c.txt"),
        ("Bash", "part.txt"),
    ]
    commands = {each["command"]: each for each in project.history()["commands"]}
    assert commands["echo only looking"]["output_tail"].strip() == "only looking"
    assert "API_TOKEN=[secret:API_TOKEN]" in commands[failing]["output_tail"]
    # Codex does not tell its hooks.
    assert commands[failing]["exit_code"] == (3 if client.name == "claude-code" else None)
    assert f"Prompt: {MASKED_PROMPT}\n" in project.person("history") and not FAILED_HOOK.search(project.printed)
    (root / "mine.txt").write_text("mine\n")
    project.person("undo", "--since", "review")
    assert project.files() == FILES | {"mine.txt": "mine\n"}


def test_a_comment_reaches_an_agent_that_uses_its_own_tools(client, project):
    project.install("--keep-built-in-tools")
    project.converse({"Start": client.ours("run_bash", command="touch made")})
    project.person("comment", "Use the other name")

    exchanges = project.converse({PROMPT: client.shell("true")})

    assert "Use the other name" in exchanges[PROMPT].everything


def test_a_broken_history_does_not_stop_the_client(client, project):
    project.install("--keep-built-in-tools")
    project.converse({"Start": client.ours("run_bash", command="touch made")})
    (store,) = project.home.rglob("history/journal")
    shutil.rmtree(store.parent)
    store.parent.write_text("not a folder")

    (result,) = project.converse({PROMPT: client.shell("echo $((6 * 7)) went through")})[PROMPT].results

    assert "42 went through" in result and not FAILED_HOOK.search(project.printed)
