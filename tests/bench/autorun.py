"""What a call costs beside many repositories, and beside a large `node_modules`.

python3 tests/bench/autorun.py --binary target/release/agent-workspace-mcp
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from git_history import command, serve, shell, timed

PROJECTS = {
    "One repository": "true",
    "With 200 more": "git init -q r0; for n in $(seq 199); do cp -a r0 r$n; done",
    "With 9,000 folders in node_modules": "seq 9000 | sed 's|\\(.*\\)\\(.\\)|node_modules/p\\1/d\\2|' | xargs mkdir -p",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        clients = {}
        for number, (name, script) in enumerate(PROJECTS.items()):
            root = Path(base, f"project{number}")
            root.mkdir()
            shell(root, f"git init -q; echo true > .envrc; {script}")
            clients[name] = serve(str(Path(options.binary).resolve()), root)
            command(clients[name], "echo x > .git/hooks/pre-commit", "[held-")
        time.sleep(3)
        commands: dict[str, list[float]] = {name: [] for name in clients}
        writes: dict[str, list[float]] = {name: [] for name in clients}
        # In turns, so that the machine's drift falls on all alike.
        for turn in range(options.rounds):
            for name, client in clients.items():
                commands[name].append(command(client, "echo x >> log"))
                writes[name].append(timed(client, "write_file", "", filepath=f"{turn}.txt", content="x"))
        print("| Project | A command, ms | A write, ms |\n|---|--:|--:|")
        for name, client in clients.items():
            print(f"| {name} | {statistics.median(commands[name]):.2f} | {statistics.median(writes[name]):.2f} |")
            client.close()


if __name__ == "__main__":
    main()
