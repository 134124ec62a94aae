"""A project with an agent in it, and its review page in Chromium: served by `review`, and as an MCP App."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

BINARY = Path(os.environ.get("BINARY", Path(__file__).parents[2] / "target/debug/agent-workspace-mcp")).resolve()
APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
GUARDS = {"MCP_COMMAND_NETWORK": "listed"}

expect.set_options(timeout=30_000)


class Project:
    def __init__(self, base):
        self.root = base / "project"
        self.root.mkdir()
        self.env = os.environ | {"WORKSPACE_ROOT": str(self.root), "MCP_STATE_DIR": str(base / "state")}
        self.env["MCP_TOOLSETS"] = "all"
        self.ids = itertools.count(1)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.server = subprocess.Popen([BINARY], env=self.env | GUARDS, text=True, **pipes)
        client = {"name": "test", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": APPS, "clientInfo": client})
        self.send({"method": "notifications/initialized"})

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def request(self, method, params):
        self.send({"id": (wanted := next(self.ids)), "method": method, "params": params})
        return next(answer for answer in map(json.loads, self.server.stdout) if answer.get("id") == wanted)["result"]

    def call(self, tool, **arguments):
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def call_as_another_agent(self, tool, **arguments):
        subprocess.run([BINARY, "call", tool, json.dumps(arguments)], env=self.env, check=True, capture_output=True)

    def sh(self, command):
        return self.call("run_bash", command=command)

    def put(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes()


class Review:
    """`view` is the page itself, or the frame that the App is in."""

    def __init__(self, tab, view):
        self.tab, self.view = tab, view

    def file(self, path):
        return self.view.locator("#files").get_by_role("region", name=path, exact=True)

    def press(self, name, toast=None):
        self.view.get_by_role("button", name=name).first.click()
        if toast:
            expect(self.view.locator("#toast")).to_contain_text(toast)
            expect(self.view.locator("body")).not_to_have_attribute("aria-busy", "true")

    def freeze(self):
        """Stops the page from following, as a laptop's sleep would."""
        self.view.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        self.view.evaluate("new Promise((done) => setTimeout(done, 300)).then(() => refreshing)")


# Playwright keeps an event loop running, which must end before the clients' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def project():
    # Not in /tmp, which commands may write: there nothing could be held or allowed.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        project = Project(Path(base))
        with project.server:
            yield project


@pytest.fixture(params=["browser", "app"])
def review(request, browser, project):
    """Opens the page when called. A script's error, or anything that the page's policy blocks, fails the test."""
    context, faults, started = browser.new_context(viewport={"width": 1280, "height": 900}), [], []

    def open_page(takes_messages=False):
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        if request.param == "browser":
            argv = [BINARY, "review", "--no-open"]
            started.append(subprocess.Popen(argv, env=project.env, stdout=subprocess.PIPE, text=True))
            tab.goto(started[-1].stdout.readline().strip())
            view = tab.main_frame
        else:
            tools = {tool["name"]: tool for tool in project.request("tools/list", {})["tools"]}
            uri = tools["show_changes"]["_meta"]["ui"]["resourceUri"]
            tab.expose_function("callTool", lambda params: project.request("tools/call", params))
            tab.goto((Path(__file__).parent / "host.html").as_uri())
            tab.evaluate("(isOn) => (takesMessages = isOn)", takes_messages)
            tab.evaluate("show", project.request("resources/read", {"uri": uri})["contents"][0]["text"])
            view = tab.locator("iframe").element_handle().content_frame()
        expect(view.locator("#summary")).to_contain_text("changed by")
        return Review(tab, view)

    yield open_page
    context.close()
    for process in started:
        process.terminate()
        process.communicate()
    assert not faults
