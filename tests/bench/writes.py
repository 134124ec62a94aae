"""Times commands under the write log against the same commands in a bare shell. Needs cc, make and tar."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stdio_client import Client

SOURCE = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(
    f'int f{n}(int x) {{ for (int i = 0; i < x; i++) x += printf("%d", rand() * {n}); return x; }}\n' for n in range(40)
)

TESTS = """import json, pathlib, tempfile, unittest

class Tests(unittest.TestCase):
    pass

def test(self):
    rows = [{"id": n, "name": str(n)} for n in range(3000)]
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder, "rows.json")
        file.write_text(json.dumps(rows))
        self.assertEqual(json.loads(file.read_text()), rows)

for number in range(150):
    setattr(Tests, f"test_{number}", test)
"""

# Each leaves the project as it found it.
WORK = {
    "Tests": f"{sys.executable} -B -m unittest -q test_rows",
    "Compiling": "make -s -j2 && rm *.o",
    "Only forking": "for n in $(seq 500); do /bin/true; done",
    "Only writing": "tar xf files.tar && rm -r files",
}


def make_project(project: Path, files: int) -> None:
    project.mkdir()
    names = [f"unit{number}" for number in range(12)]
    for name in names:
        (project / f"{name}.c").write_text(SOURCE)
    (project / "Makefile").write_text(f"CFLAGS = -O2\nall: {' '.join(f'{name}.o' for name in names)}\n")
    (project / "test_rows.py").write_text(TESTS)
    for number in range(files):
        file = project / "files" / str(number // 20) / f"{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line {number}\n" * 400)
    subprocess.run(["tar", "cf", "files.tar", "files"], cwd=project, check=True)
    shutil.rmtree(project / "files")


def in_bare_shell(command: str, project: Path, env: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(["/bin/sh", "-c", command], cwd=project, env=env, check=True, capture_output=True)
    return time.perf_counter() - started


def in_server(command: str, client: Client) -> float:
    started = time.perf_counter()
    client.call("run_bash", "[Exit code: 0]", command=command)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--files", type=int, default=2600, help="how many are unpacked and deleted")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    # Not in /tmp, where other rules hold.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        project = Path(base, "project")
        make_project(project, options.files)
        env = {
            "PATH": os.environ["PATH"],
            "WORKSPACE_ROOT": str(project),
            "MCP_COMMAND_SHELL": "/bin/sh",
            "MCP_ALLOW_READ": f"{sys.prefix}:{sys.base_prefix}",
            # Else tar sets owners as root, which a command cannot.
            "TAR_OPTIONS": "--no-same-owner --no-same-permissions",
        }
        argv = [str(options.binary.resolve())]
        modes = ["on", "off"]
        clients = [Client(argv, env | {"MCP_STATE_DIR": f"{base}/{mode}", "MCP_WRITE_LOG": mode}) for mode in modes]
        in_server("! grep -q 'TracerPid:.0$' /proc/self/status", clients[0])
        in_server("true", clients[1])

        print("| Work | Bare shell, ms | With the log | MCP_WRITE_LOG=off |\n|---|---|---|---|")
        for name, command in WORK.items():
            rounds = [
                [in_bare_shell(command, project, env), *(in_server(command, client) for client in clients)]
                for _ in range(options.rounds)
            ]
            bare, logged, unlogged = (statistics.median(each) for each in zip(*rounds, strict=True))
            print(f"| {name} | {bare * 1000:.0f} | {logged / bare:.2f} | {unlogged / bare:.2f} |")
        for client in clients:
            client.close()


if __name__ == "__main__":
    main()
