"""Times the review page's first screen, in Chromium, with 1,000 changed files and one diff of 100,000 lines.

Then it times that again with 10,000 commands on record, of which every tenth changed a file.

    python3 tests/bench/review.py --binary target/release/agent-workspace-mcp

Needs chromium and the playwright package. Each round starts a new `review`, so nothing is cached.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from stdio_client import Client

FILES, LARGE_LINES, COMMANDS, ROUNDS = 1000, 100_000, 10_000, 5
FIRST_SCREEN = "First screen, with its diffs (target: 1,000)"
CHANGE = "find src -name '*.py' -exec sed -i 's/return 7$/return 8/' {} + && sed -i 's/old/new/' large.txt"


def fill(root: Path) -> None:
    source = "".join(f"def f{number}(value):\n    return {number}\n\n" for number in range(30))
    for number in range(FILES):
        path = root / "src" / f"part{number // 25:02}" / f"module{number:04}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n{source}")
    (root / "large.txt").write_text("".join(f"old line {number}\n" for number in range(LARGE_LINES // 2)))


def one_round(browser: Browser, binary: str, env: dict[str, str], agent: Client) -> dict[str, float]:
    with subprocess.Popen([binary, "review", "--no-open"], env=env, stdout=subprocess.PIPE, text=True) as review:
        assert review.stdout
        address, tab = review.stdout.readline().strip(), browser.new_page()
        started = time.perf_counter()
        tab.goto(address, wait_until="commit")
        tab.wait_for_function("() => document.querySelector('#files td.code')")
        first_screen = time.perf_counter() - started
        tab.wait_for_function(f"() => document.querySelectorAll('#files .file').length > {FILES}")
        all_listed = time.perf_counter() - started
        started = time.perf_counter()
        tab.evaluate("document.querySelector('[data-path=\"large.txt\"] [data-do=fold]').click()")
        tab.wait_for_function("() => document.querySelector('[data-path=\"large.txt\"] td.code')")
        large_diff = time.perf_counter() - started
        tab.reload(wait_until="commit")
        started = time.perf_counter()
        agent.call("run_bash", "[Exit code: 0]", command="true")
        command = time.perf_counter() - started
        tab.close()
        review.terminate()
    return {
        FIRST_SCREEN: first_screen,
        "Every file listed": all_listed,
        "Unfolding the large diff": large_diff,
        "The agent's command, while the page loads": command,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/agent-workspace-mcp")
    binary = str(Path(parser.parse_args().binary).resolve())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base, sync_playwright() as playwright:
        fill(root := Path(base, "project"))
        env = os.environ | {"WORKSPACE_ROOT": str(root), "MCP_STATE_DIR": f"{base}/state"}
        with closing(Client([binary], env)) as agent:
            agent.call("run_bash", f"{FILES + 1} modified", command=CHANGE)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            rounds = [one_round(browser, binary, env, agent) for _ in range(ROUNDS)]
            for number in range(COMMANDS):
                target = " > notes.txt" if number % 10 == 0 else ""
                agent.call(
                    "run_bash", "[Exit code: 0]", command=f"printf 'test_%s passed\\n' {number} {{1..99}}{target}"
                )
            for each in rounds:
                each[f"First screen, with {COMMANDS:,} commands on record"] = one_round(browser, binary, env, agent)[
                    FIRST_SCREEN
                ]
    for work in rounds[0]:
        print(f"{work:48}{1000 * statistics.median(each[work] for each in rounds):7.0f} ms")


if __name__ == "__main__":
    main()
