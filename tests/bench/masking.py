"""Times what masking adds to a read, a search and a flood of output. The target is 5% at most.

    python3 tests/bench/masking.py --binary target/release/agent-workspace-mcp

Two servers on one workspace, one with MCP_SECRETS=open, take turns, so that a busy machine slows both.
"""

import argparse
import base64
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stdio_client import Client

TARGET = 1.05


def fill(workspace: Path, files: int) -> None:
    """Source files, and the secrets of a typical project: 20 values and a private key."""
    chance = random.Random(0)
    for number in range(files):
        path = workspace / f"src/{number // 100}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def handler_{number}(request):\n    return respond(request, {number})\n" * 5)
    (workspace / "page.py").write_text("".join(f"value_{n} = compute(first, second, {n})\n" for n in range(1000)))
    (workspace / ".env").write_text("".join(f"SERVICE_{n}_TOKEN={chance.randbytes(16).hex()}\n" for n in range(20)))
    body = base64.encodebytes(chance.randbytes(1200)).decode()
    (workspace / "tls.key").write_text(f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n")


def compare(name: str, rounds: int, masked: Client, plain: Client, work: Callable[[Client], object]) -> None:
    samples: dict[Client, list[float]] = {masked: [], plain: []}
    warm_up = max(1, rounds // 10)
    for number in range(warm_up + rounds):
        for client in (masked, plain) if number % 2 else (plain, masked):
            started = time.perf_counter()
            work(client)
            samples[client].append(time.perf_counter() - started)
    on, off = (statistics.median(samples[client][warm_up:]) * 1000 for client in (masked, plain))
    verdict = "" if on / off <= TARGET else " missed"
    print(f"| {name} | {on:.3f} | {off:.3f} | {on / off:.3f} | {TARGET}{verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--output-mb", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=30, help="reads get a hundred times as many")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        workspace = Path(scratch, "workspace")
        fill(workspace, options.files)

        def serve(secrets: str) -> Client:
            settings = {"WORKSPACE_ROOT": str(workspace), "MCP_STATE_DIR": f"{scratch}/{secrets}"}
            return Client([str(options.binary.resolve())], {**os.environ, **settings, "MCP_SECRETS": secrets})

        with closing(serve("mask")) as masked, closing(serve("open")) as plain:
            masked.call("read_file", "=[secret:SERVICE_0_TOKEN]", filepath=".env")
            first_call_ms = (masked.answered - masked.started) * 1000
            flood = f"yes 'compiling module 1234 of the project' | head -c {options.output_mb}000000"
            print("| Work | Masked, ms | Open, ms | Ratio | Target |\n|---|---|---|---|---|")
            cases: list[tuple[str, int, Callable[[Client], object]]] = [
                ("Read 100 lines", 100, lambda client: client.call("read_file", "value_99", filepath="page.py")),
                (
                    f"One word in {options.files:,} files",
                    1,
                    lambda client: client.call("search_content", "7.py", pattern=r"handler_7\("),
                ),
                (
                    f"{options.output_mb} MB of output",
                    1,
                    lambda client: client.call("run_bash", "[Exit code: 0]", command=flood),
                ),
            ]
            for name, factor, work in cases:
                compare(name, options.rounds * factor, masked, plain, work)
            print(f"\nFrom the start to the first masked result, with its walk: {first_call_ms:.0f} ms")


if __name__ == "__main__":
    main()
