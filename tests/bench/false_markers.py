"""Counts the source files in which masking shows a marker, and prints those lines so that each can be judged.

    python3 tests/bench/false_markers.py --binary target/release/agent-workspace-mcp CHECKOUT...

Each checkout is copied, and set up as a developer would: every env template becomes a `.env`, with its empty keys
filled in. The target: under 1 file in 1,000 shows a marker where there is no key-shaped text.
"""

import argparse
import os
import random
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from stdio_client import Client

TEMPLATES = (".env.example", ".env.sample", ".env.template")
EMPTY_KEY = re.compile(r"^(\w*(?:KEY|TOKEN|SECRET|PASSWORD))=$", re.MULTILINE)
LINES_PER_PAGE = 200


def set_up(workspace: Path) -> None:
    chance = random.Random(0)
    for template in [path for name in TEMPLATES for path in workspace.rglob(name)]:
        filled = EMPTY_KEY.sub(lambda key: f"{key[1]}={chance.randbytes(16).hex()}", template.read_text())
        template.with_name(".env").write_text(filled)


def sources(workspace: Path) -> Iterator[tuple[str, int]]:
    """Each text file but the env files, with its number of lines."""
    for path in sorted(workspace.rglob("*")):
        if path.is_file() and not path.name.startswith(".env") and b"\0" not in (content := path.read_bytes()):
            yield str(path.relative_to(workspace)), content.count(b"\n") + 1


def marked_lines(client: Client, path: str, lines: int) -> Iterator[str]:
    for offset in range(0, lines, LINES_PER_PAGE):
        arguments = {"filepath": path, "offset": offset, "limit": LINES_PER_PAGE}
        text = client.request("tools/call", name="read_file", arguments=arguments)["content"][0].get("text", "")
        yield from (line.strip() for line in text.splitlines() if "[secret:" in line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("checkouts", type=Path, nargs="+")
    options = parser.parse_args()

    for checkout in options.checkouts:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            workspace = Path(scratch, "workspace")
            shutil.copytree(checkout, workspace, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            set_up(workspace)
            settings = {"WORKSPACE_ROOT": str(workspace), "MCP_STATE_DIR": f"{scratch}/state"}
            with closing(Client([str(options.binary.resolve())], {"PATH": os.environ["PATH"], **settings})) as client:
                found = {path: list(marked_lines(client, path, lines)) for path, lines in sources(workspace)}
        marked = {path: lines for path, lines in found.items() if lines}
        print(f"{checkout.name}: {len(marked)} of {len(found)} files show a marker")
        for path, lines in marked.items():
            for line in lines:
                print(f"  {path}: {line[:160]}")


if __name__ == "__main__":
    main()
