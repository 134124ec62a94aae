"""The official Python SDK lists and uses every tool, resource and prompt. BINARY names the server to test."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import Any

import pytest
from mcp.types import ElicitResult

from mcp import Client, StdioServerParameters

BINARY = Path(os.environ.get("BINARY", Path(__file__).parents[2] / "target/debug/agent-workspace-mcp")).resolve()


class Tools:
    """Calls tools, and remembers which."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.used: set[str] = set()

    async def text(self, tool: str, **arguments: Any) -> str:
        self.used.add(tool)
        result = await self.client.call_tool(tool, arguments)
        text = result.content[0].text
        assert not result.is_error, text
        assert result.structured_content is None or result.structured_content == json.loads(text)
        return text

    async def record(self, tool: str, **arguments: Any) -> dict[str, Any]:
        return json.loads(await self.text(tool, **arguments))


def id_in(text: str, prefix: str) -> str:
    return re.findall(rf"\b{prefix}-[0-9a-z]+", text)[0]


async def use_files(tools: Tools, root: Path) -> None:
    await tools.text("write_file", filepath="a.py", content="x = 1\n")
    await tools.text("search_and_replace", filepath="a.py", edits=[{"old": "1", "new": "2"}])
    assert await tools.text("read_file", filepath="a.py") == "x = 2\n"
    assert "[F] a.py" in await tools.text("list_directory")
    assert "a.py" in await tools.text("search_workspace", pattern="*.py")
    assert "a.py:1:x = 2" in await tools.text("search_content", pattern="x =")
    assert (await tools.record("stat_path", path="a.py"))["size"] == 6
    await tools.text("delete_path", path="a.py")
    assert not (root / "a.py").exists()


async def use_history(tools: Tools, root: Path) -> None:
    file = root / "b.txt"
    file.write_text("one\n")
    snapshot = id_in(await tools.text("create_state_snapshot", description="start"), "snap")
    assert snapshot in await tools.text("list_state_snapshots")
    change = id_in(await tools.text("run_bash", command="echo two > b.txt"), "change")
    assert "+two" in await tools.text("show_changes", id=change)
    await tools.text("undo_change")
    assert file.read_text() == "one\n"
    file.unlink()
    await tools.text("restore_state_snapshot", snapshot_id=snapshot)
    assert file.read_text() == "one\n"
    await tools.text("delete_state_snapshot", snapshot_id=snapshot)
    assert snapshot not in await tools.text("list_state_snapshots")


async def use_jobs(tools: Tools) -> None:
    job = id_in(await tools.text("run_bash", command="cat", background=True), "job")
    assert job in await tools.text("list_jobs")
    sent = await tools.text("send_job_input", job_id=job, text="echoed\n")
    assert "echoed" in sent + await tools.text("poll_job", job_id=job, wait=20)
    await tools.text("cancel_job", job_id=job)
    assert "exit code" in await tools.text("poll_job", job_id=job)


async def use_code_and_data(tools: Tools) -> None:
    code = "from pathlib import Path\nprint(Path('t.csv').write_text('id\\n1\\nx\\n'))"
    assert (await tools.record("run_sandbox_code", code=code))["stdout"] == "7\n"
    table = await tools.record("validate_csv_data", filepath="t.csv", type_constraints={"id": "int"})
    assert [(error["line"], error["column"]) for error in table["errors"]] == [(3, "id")]
    verdict = await tools.record("validate_json_data", data={"name": 1, "version": "1"}, schema_name_or_dict="config")
    assert [error["path"] for error in verdict["errors"]] == ["/name"]
    assert (await tools.record("get_sandbox_metrics"))["tools"]["run_sandbox_code"]["calls"] == 1


async def use_resources(client: Client) -> None:
    expected = {
        "sandbox://status": "protections",
        "sandbox://logs": "validate_csv_data",
        "sandbox://schemas": "dataset",
        "skill://agent-workspace-mcp/SKILL.md": "search_and_replace",
    }
    assert {str(resource.uri) for resource in (await client.list_resources()).resources} == set(expected)
    for uri, word in expected.items():
        (contents,) = (await client.read_resource(uri)).contents
        assert word in (json.dumps(json.loads(contents.text)) if uri.startswith("sandbox:") else contents.text)


async def use_prompts(client: Client) -> None:
    prompts = (await client.list_prompts()).prompts
    assert {prompt.name for prompt in prompts} == {"generate_secure_script", "diagnose_validation_error"}
    for prompt in prompts:
        arguments = {argument.name: f"value of {argument.name}" for argument in prompt.arguments}
        (message,) = (await client.get_prompt(prompt.name, arguments)).messages
        assert all(value in message.content.text for value in arguments.values())


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_everything_that_is_listed_works(tmp_path: Path, mode: str, revision: str) -> None:
    root = tmp_path / "workspace"
    root.mkdir()
    settings = {"WORKSPACE_ROOT": str(root), "MCP_STATE_DIR": str(tmp_path / "state"), "MCP_TOOLSETS": "all"}

    async def session() -> None:
        async with Client(StdioServerParameters(command=str(BINARY), env=settings), mode=mode) as client:
            assert client.protocol_version == revision
            listed = {tool.name for tool in (await client.list_tools()).tools}
            tools = Tools(client)
            await use_files(tools, root)
            await use_history(tools, root)
            await use_jobs(tools)
            await use_code_and_data(tools)
            assert tools.used == listed
            await use_resources(client)
            await use_prompts(client)

    asyncio.run(asyncio.wait_for(session(), 120))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_held_change_is_put_to_the_person(tmp_path: Path, mode: str) -> None:
    root = tmp_path / "workspace"
    root.mkdir()
    settings = {"WORKSPACE_ROOT": str(root), "MCP_STATE_DIR": str(tmp_path / "state")}

    async def person(_: Any, question: Any) -> ElicitResult:
        return ElicitResult(action="accept", content={"approve": "+wanted" in question.message})

    async def session() -> None:
        server = StdioServerParameters(command=str(BINARY), env=settings)
        async with Client(server, mode=mode, elicitation_callback=person) as client:
            tools = Tools(client)
            assert "the user approved" in await tools.text("run_bash", command="echo wanted >> .envrc")
            assert "did not agree" in await tools.text("run_bash", command="echo other >> .envrc")

    asyncio.run(asyncio.wait_for(session(), 120))
    assert (root / ".envrc").read_text() == "wanted\n"
