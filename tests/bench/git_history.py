"""What git's cover and the guard add to a command, in a repository with many objects and refs.

python3 tests/bench/git_history.py --binary target/release/agent-workspace-mcp
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from stdio_client import Client

IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Bench"), ("EMAIL", "bench@example.com"))
}


def shell(folder: Path, script: str) -> None:
    env = {**os.environ, **IDENTITY, "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=env, check=True)


def make_files(root: Path, files: int) -> None:
    for number in range(files):
        path = root / f"d{number % 50}" / f"f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"file {number}\n" * 20)


def make_repository(root: Path, pack_mib: int) -> None:
    """One pack, a loose object for each file, and 200 loose refs."""
    shell(
        root,
        f"""git init -qb main; git config gc.auto 0; git config core.compression 0
        head -c {pack_mib << 20} /dev/urandom > big; git add big; git commit -qm big; git rm -q big; git repack -qad
        git add .; git commit -qm files
        seq 200 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin""",
    )


def serve(binary: str, root: Path, **settings: str) -> Client:
    state = tempfile.mkdtemp(dir=root.parent)
    return Client([binary], {**os.environ, "WORKSPACE_ROOT": str(root), "MCP_STATE_DIR": state, **settings})


def timed(client: Client, tool: str, wanted: str, **arguments: object) -> float:
    started = time.perf_counter()
    client.call(tool, wanted, **arguments)
    return (client.answered - started) * 1000


def command(client: Client, text: str, wanted: str = "[Exit code: 0]") -> float:
    return timed(client, "run_bash", wanted, command=text, env=IDENTITY)


def idle_command(client: Client, rounds: int) -> float:
    """The median of `true`, once all is copied."""
    client.call("create_state_snapshot")
    return statistics.median(command(client, "true") for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True)
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--pack-mib", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    binary = os.path.abspath(options.binary)

    def show(what: str, milliseconds: float) -> None:
        print(f"| {what} | {milliseconds:.2f} ms |", flush=True)

    def show_idle(what: str, **settings: str) -> None:
        client = serve(binary, root, **settings)
        show(what, idle_command(client, options.rounds))
        client.close()

    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        root = Path(base, "workspace")
        make_files(root, options.files)
        print("| Work | Time |\n|---|---|")
        show_idle("`true`, with no repository")
        show_idle("`true`, with no repository and no watcher", MCP_MAX_WATCHES="0")
        make_repository(root, options.pack_mib)
        show_idle("`true`, in the repository")
        show_idle("`true`, in the repository with no watcher", MCP_MAX_WATCHES="0")

        client = serve(binary, root)
        show(f"The first command, with {options.pack_mib} MiB of objects", command(client, "true"))
        client.call("create_state_snapshot")
        show("`git status`", command(client, "git status --short"))
        show("`git commit`", command(client, "echo x >> d0/f0.txt; git commit -qam x", "branch main"))
        show("Its undo", timed(client, "undo_change", "Undid"))
        show("`rm -rf .git`", command(client, "rm -rf .git", "repository .git deleted"))
        show("Its undo", timed(client, "undo_change", "Undid"))
        client.close()


if __name__ == "__main__":
    main()
