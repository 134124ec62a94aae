"""Times the release binary against the fastest alternative for each kind of work.

    python3 tests/bench/compare.py
    python3 tests/bench/compare.py --large     # also ten times the files: some minutes, and 5 GB of disk

Builds what is missing (the peer takes some minutes, once). Needs git and rg. The two sides take turns,
so that a busy machine slows both. Auditing, syncing, confinement, history and the whole guard are on.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from stdio_client import Client

REPOSITORY = Path(__file__).resolve().parents[2]
PEER = "rust-mcp-filesystem@0.4.5"

Work = Callable[[], object]


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def report(name: str, against: str, target: float, rounds: int, *sides: Callable[[], float]) -> None:
    warm_up = max(2, rounds // 10)
    samples = [[side() for side in sides] for _ in range(warm_up + rounds)][warm_up:]
    ours, theirs = (statistics.median(column) * 1000 for column in zip(*samples, strict=True))
    verdict = "" if ours / theirs <= target else " missed"
    print(f"| {name} | {ours:.2f} | {against} | {theirs:.2f} | {ours / theirs:.2f} | {target}{verdict} |", flush=True)


def race(name: str, against: str, target: float, rounds: int, ours: Work, theirs: Work) -> None:
    report(name, against, target, rounds, lambda: seconds(ours), lambda: seconds(theirs))


def report_memory(name: str, mib: float, target: float) -> None:
    print(f"| {name}, MiB | {mib:.1f} | | | | {target}{'' if mib <= target else ' missed'} |", flush=True)


def numbered_lines(count: int) -> str:
    return "".join(f"line {number:07}: the quick brown fox jumps over it\n" for number in range(count))


def rewrite(path: Path, old: str, new: str) -> None:
    """The least that a durable, atomic edit can do."""
    staged = path.with_suffix(".tmp")
    with staged.open("wb") as file:
        file.write(path.read_bytes().replace(old.encode(), new.encode(), 1))
        file.flush()
        os.fsync(file.fileno())
    staged.replace(path)


def change_one_file(server: Client) -> Work:
    return lambda: server.call("run_bash", "1 modified", command="echo >> package0/module0/file0.py")


def run(*argv: str | Path, cwd: Path | None = None) -> bytes:
    return subprocess.run(argv, cwd=cwd, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout


class Bench:
    def __init__(self, binary: Path, peer: Path, scratch: Path, trees: Path, size: int) -> None:
        self.binary, self.peer, self.scratch, self.trees, self.size = binary, peer, scratch, trees, size
        self.memory: dict[str, float] = {}
        self.remarks: list[str] = []

    def folder(self, name: str, parent: Path | None = None) -> Path:
        """Holds a secret, so that masking has work to do."""
        root = (parent or self.scratch) / name
        root.mkdir(parents=True)
        (root / ".env").write_text("API_TOKEN=made-up-0123456789\n")
        return root

    def repository(self, size: int) -> Path:
        if (root := self.trees / f"tree{size}").exists():
            return root
        self.folder(root.name, self.trees)
        for number in range(size):
            path = root / f"package{number // 2500}" / f"module{number // 50}" / f"file{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"def function_{number}(value):\n    return value + {number}\n\n" * 20)
        (root / ".gitignore").write_text(".env\n*.pyc\nbuild/\n")
        identity = ("-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
        for arguments in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-qm", "tree")):
            run("git", *arguments, cwd=root)
        # As after a clone, the objects are in one pack.
        run("git", "repack", "-adq", "--window=0", cwd=root)
        os.sync()
        return root

    def with_history(self, size: int) -> Client:
        server = self.ours(self.repository(size))
        first = seconds(lambda: server.call("create_state_snapshot", "snap-"))
        self.remarks.append(f"The first snapshot of {size:,} files took {first:.1f} s.")
        return server

    def ours(self, root: Path, **settings: str) -> Client:
        places = {"WORKSPACE_ROOT": str(root), "MCP_STATE_DIR": str(self.scratch / f"{root.name}-state")}
        return Client([str(self.binary)], {**os.environ, **places, **settings})

    def theirs(self, root: Path) -> Client:
        return Client([str(self.peer), "--allow-write", str(root)], dict(os.environ))

    def start(self) -> None:
        root = self.folder("start")

        def until_listed(connect: Callable[[Path], Client], name: str) -> float:
            with closing(connect(root)) as client:
                client.request("tools/list")
                self.memory[name] = client.memory_mib("VmRSS")
                return client.answered - client.started

        sides = (lambda: until_listed(self.ours, "idle"), lambda: until_listed(self.theirs, "the peer, idle"))
        report("Start to `tools/list`", "the peer", 1.0, 200, *sides)
        with closing(self.ours(root)) as idle:
            idle.request("tools/list")
            report_memory("Private memory when idle", idle.memory_mib("RssAnon"), 2)

    def read(self) -> None:
        root = self.folder("read")
        (root / "short.txt").write_text(numbered_lines(300))
        with closing(self.ours(root)) as ours, closing(self.theirs(root)) as theirs:
            race(
                *("Read 100 lines", "the peer", 0.6, 2000),
                lambda: ours.call("read_file", "line 0000099", filepath="short.txt", limit=100),
                lambda: theirs.call("read_file_lines", "line 0000099", path=f"{root}/short.txt", offset=0, limit=100),
            )

    def edit(self) -> None:
        root, text = self.folder("edit"), numbered_lines(self.size)
        our_file, their_file = root / "ours.txt", self.scratch / "theirs.txt"
        our_file.write_text(text)
        their_file.write_text(text)

        def edits() -> Iterator[tuple[str, str]]:
            numbers = (step * 7919 % self.size for step in itertools.count(1))
            return ((f"line {number:07}: the quick", f"line {number:07}: the slow") for number in numbers)

        our_edits, their_edits = ([{"old": old, "new": new}] for old, new in edits()), edits()
        with closing(self.ours(root, MAX_WRITE_SIZE_BYTES=str(2 * len(text)))) as ours:
            race(
                *(f"One edit in {self.size:,} lines", "a synced rewrite", 1.2, 100),
                lambda: ours.call("search_and_replace", "[change-", filepath="ours.txt", edits=next(our_edits)),
                lambda: rewrite(their_file, *next(their_edits)),
            )
            self.memory["peak, editing"] = ours.memory_mib("VmHWM")
        assert our_file.read_bytes() == their_file.read_bytes()

    def search(self) -> None:
        with closing(self.ours(self.repository(self.size))) as ours:
            self.race_searches(ours, self.size, 30)
            self.memory["peak, searching"] = ours.memory_mib("VmHWM")

    def race_searches(self, ours: Client, size: int, rounds: int) -> None:
        root, number = self.repository(size), size * 5 // 8
        race(
            *(f"Find one name in {size:,} files", "`rg --files -g`", 0.2, rounds),
            lambda: ours.call("search_workspace", "Found 1 match", pattern=f"file{number}.py"),
            lambda: run("rg", "--files", "-g", f"file{number}.py", cwd=root),
        )
        race(
            *(f"Find one word in {size:,} files", "`rg`", 0.5, rounds),
            lambda: ours.call("search_content", f"file{number}.py:1:", pattern=f"function_{number}\\b"),
            lambda: run("rg", f"function_{number}\\b", cwd=root),
        )

    def first_command(self) -> None:
        root, states = self.repository(self.size), itertools.count()

        def with_no_history() -> float:
            state = self.scratch / f"first{next(states)}"
            with closing(self.ours(root, MCP_STATE_DIR=str(state))) as ours:
                taken = seconds(change_one_file(ours))
            shutil.rmtree(state)
            return taken

        sides = (with_no_history, lambda: seconds(lambda: run("git", "status", cwd=root)))
        report(f"The first command in {self.size:,} files", "`git status`", 3, 7, *sides)

    def command(self) -> None:
        few, name = self.size // 100, "A command that changes one of {:,} files".format
        with closing(self.with_history(self.size)) as ours, closing(self.with_history(few)) as small:
            root, change = self.repository(self.size), change_one_file(ours)
            race(name(self.size), "`git status`", 0.1, 40, change, lambda: run("git", "status", cwd=root))
            race(name(self.size), f"the same in {few:,}", 1.5, 300, change, change_one_file(small))
            race(
                *(name(few), "spawning `/bin/sh -c true`", 3, 500),
                change_one_file(small),
                lambda: subprocess.run(["/bin/sh", "-c", "true"], check=True),
            )
            self.memory["peak, with history"] = ours.memory_mib("VmHWM")

    def hooks(self) -> None:
        """Both hooks around one call of a client's own tool, without the call's write."""
        root, ids = self.repository(self.size), itertools.count()
        file = root / "package0/module0/file0.py"
        with closing(self.with_history(self.size)) as ours:

            def around(**call: str) -> float:
                call |= {"id": str(next(ids)), "cwd": str(root), "project": str(root)}
                taken = seconds(lambda: ours.call("client_hook", event="PreToolUse", **call))
                with file.open("a") as appended:
                    appended.write("\n")
                taken += seconds(lambda: ours.call("client_hook", event="PostToolUse", **call))
                return taken

            def status() -> float:
                return seconds(lambda: run("git", "status", cwd=root))

            for kind, call in (
                ("command", {"tool": "Bash", "command": "make"}),
                ("edit", {"tool": "Edit", "file_path": str(file)}),
            ):
                name = f"The hooks around a client's own {kind} in {self.size:,} files"
                report(name, "`git status`", 0.15, 40, partial(around, **call), status)
                ours.call("show_changes", f"{call['tool']}: ")

    def large(self) -> None:
        many = 10 * self.size
        with closing(self.with_history(many)) as ours, closing(self.with_history(self.size)) as usual:
            race(
                *(f"A command that changes one of {many:,} files", f"the same in {self.size:,}", 1.5, 300),
                *(change_one_file(ours), change_one_file(usual)),
            )
            self.race_searches(ours, many, 5)
            report_memory(f"Peak memory with {many:,} files", ours.memory_mib("VmHWM"), 120)


def main() -> None:
    parts = ["start", "read", "edit", "search", "first_command", "command", "hooks"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, help="instead of building the release binary")
    parser.add_argument("--peer", type=Path, help=f"instead of building {PEER}")
    parser.add_argument("--size", type=int, default=50_000, help="the lines and files (default: %(default)s)")
    parser.add_argument("--large", action="store_true", help="add the rows for ten times the files")
    parser.add_argument("--trees", type=Path, help="a folder that keeps the generated repositories for the next run")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    if missing := [program for program in ("git", "rg") if not shutil.which(program)]:
        parser.error(f"install {' and '.join(missing)} first")

    target = REPOSITORY / "target"
    if not options.binary:
        run("cargo", "build", "--release", "--locked", cwd=REPOSITORY)
    chosen = (options.only or parts) + (["large"] if options.large else [])
    if not options.peer and {"start", "read"} & set(chosen):
        run("cargo", "install", "--locked", "--root", target / "peer", PEER)
    binary = (options.binary or target / "release" / "agent-workspace-mcp").resolve()
    peer = (options.peer or target / "peer" / "bin" / "rust-mcp-filesystem").resolve()

    # Beside the build, since /tmp may be memory, where syncing costs nothing.
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target) as scratch:
        bench = Bench(binary, peer, Path(scratch), (options.trees or Path(scratch)).resolve(), options.size)
        print("| Work | Ours, ms | Against | Theirs, ms | Ratio | Target |\n|---|--:|---|--:|--:|---|")
        for part in chosen:
            getattr(bench, part)()
        print("", *bench.remarks, sep="\n")
        print("Resident memory, MiB:", json.dumps({name: round(size, 1) for name, size in bench.memory.items()}))


if __name__ == "__main__":
    main()
