"""From the review to a commit. Every test runs in a browser's tab and in an MCP App's frame."""

import subprocess

from playwright.sync_api import expect

LINES = "".join(f"line {number}\r\n" for number in range(200)).encode()


def git(project, *words):
    return subprocess.run(["git", *words], cwd=project.root, check=True, capture_output=True).stdout


def repository(project):
    project.put("app.txt", LINES)
    git(project, "init", "-qb", "main")
    for setting in (("user.name", "Test"), ("user.email", "test@example.com"), ("commit.gpgSign", "false")):
        git(project, "config", *setting)
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")


def test_after_two_drops_a_clean_commit_takes_two_clicks(project, review):
    repository(project)
    project.put("app.txt", b"mine\r\n" + LINES)
    project.put("notes.md", "private\n")
    edits = [{"old": "line 10\n", "new": "the feature\n"}, {"old": "line 150\n", "new": "print(debug)\n"}]
    project.call("search_and_replace", filepath="app.txt", edits=edits)
    told = project.sh("echo test > test.txt; echo demo > demo.txt; git add -A; git commit -qm 'Add the feature'")
    assert "no call wrote" in told
    page = review()
    expect(page.view.locator("#commits")).to_contain_text("Add the feature")
    page.press("Drop hunk 2 of 2", toast="still holds it")
    page.press("Drop demo.txt", toast="Dropped demo.txt.\nThe agent's commit")
    expect(page.view.locator("#commits")).to_contain_text("still holds what you dropped in app.txt, demo.txt")

    page.view.locator("#toast").get_by_role("button", name="Commit").click()
    form = page.view.get_by_role("dialog", name="Commit")
    expect(form.get_by_label("Message")).to_have_value("Add the feature")
    form.get_by_role("button", name="Commit").click()

    expect(page.view.locator("#toast")).to_contain_text("Committed 2 files to main")
    expect(page.view.get_by_text("Nothing to review")).to_be_visible()
    kept = LINES.replace(b"line 10\r", b"the feature\r")
    assert git(project, "log", "--format=%s") == b"Add the feature\nFirst\n"
    assert git(project, "ls-tree", "-r", "--name-only", "HEAD") == b"app.txt\ntest.txt\n"
    assert git(project, "show", "HEAD:app.txt", "HEAD:test.txt") == kept + b"test\n"
    assert git(project, "status", "--porcelain") == b" M app.txt\n?? notes.md\n"
    assert project.read("app.txt") == b"mine\r\n" + kept

    page.press("Undo that", toast="Undid")
    expect(page.file("test.txt")).to_be_visible()
    assert b"demo.txt" in git(project, "ls-tree", "-r", "HEAD")


def test_a_commit_on_another_branch_is_shown_with_its_diff(project, review):
    repository(project)
    project.sh("git switch -qc fix; echo fixed > b.txt; git add .; git commit -qm '<b>Mend</b>'; git switch -q main")
    page = review()
    commits = page.view.locator("#commits")
    expect(commits).to_contain_text("<b>Mend</b>")
    expect(commits).to_contain_text("branch fix · b.txt")
    expect(page.view.get_by_text("The files are as they were")).to_have_count(0)
    page.press("Diff of commit")
    expect(commits.locator("td.code.add")).to_have_text("fixed")


def test_a_refusal_shows_the_hooks_words_and_keeps_what_was_typed(project, review):
    repository(project)
    project.put(".git/hooks/commit-msg", "#!/bin/sh\ngrep -q '^fix:' \"$1\" || { echo Begin with fix:; exit 1; }\n")
    (project.root / ".git/hooks/commit-msg").chmod(0o755)
    project.sh("echo new > new.txt")
    page = review()
    form = page.view.get_by_role("dialog", name="Commit")
    page.press("Commit…")
    form.get_by_label("Message").fill("")
    form.get_by_label("Message").press_sequentially("days / keys")
    form.get_by_label("New branch").fill("work")
    form.get_by_label("New branch").press("Enter")
    expect(page.view.locator("#toast")).to_contain_text("Begin with fix:")
    expect(form).to_be_hidden()
    page.press("Commit…")
    expect(form.get_by_label("Message")).to_have_value("days / keys")
    form.get_by_label("Message").fill("fix: days")
    form.get_by_label("Message").press("Control+Enter")
    expect(page.view.locator("#toast")).to_contain_text("Committed 1 file to work")


def test_what_the_agent_does_behind_the_form_is_not_committed_unseen(project, review):
    repository(project)
    project.sh("echo new > new.txt")
    page = review()
    page.press("Commit…")
    form = page.view.get_by_role("dialog", name="Commit")
    expect(form).to_be_visible()
    project.sh("echo late > late.txt")
    expect(page.view.locator("#summary")).to_contain_text("2 files")
    form.get_by_role("button", name="Commit").click()
    expect(page.view.locator("#toast")).to_contain_text("newer than what was shown")
    assert git(project, "log", "--format=%s") == b"First\n"
