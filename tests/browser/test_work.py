"""The state of the work, comments, and calling a person back. Every test runs in a tab and in an MCP App's frame."""

import pytest
from playwright.sync_api import expect

LINES = "".join(f"line {number}\n" for number in range(1, 200))
MARKUP = '<img src=x onerror="document.title=1">'
in_a_tab = pytest.mark.parametrize("review", ["browser"], indirect=True)


def test_the_top_says_whether_the_tests_passed_and_whether_that_still_holds(project, review):
    project.put(".gitignore", "*.log\n")
    project.put("test.sh", "echo collected; grep -q right a.txt && echo 11 passed || { echo 2 failed; exit 1; }\n")
    project.sh("echo wrong > a.txt")
    project.sh("sh test.sh")
    for command in ["cat test.sh", "ls", "pwd", "date > run.log"]:
        project.sh(command)
    page = review()
    tests = page.view.locator("#work .run", has_text="sh test.sh")
    expect(tests).to_contain_text("exit 1")
    expect(tests).to_contain_text("no file changed since")
    page.press("Output of sh test.sh")
    expect(tests.locator("pre")).to_have_text("collected\n2 failed")

    project.call("write_file", filepath="a.txt", content="right\n", create_only=False)
    expect(tests).to_contain_text("a.txt changed since")
    project.sh("sh test.sh")
    expect(tests).to_contain_text("11 passed")
    expect(tests).to_contain_text("no file changed since")
    page.press("Drop a.txt", toast="Dropped")
    expect(tests).to_contain_text("a.txt changed since")
    page.press("Undo that", toast="Undid")
    expect(tests).to_contain_text("no file changed since")


def test_the_timeline_has_every_command_and_follows_a_job(project, review):
    project.sh(f"echo '{MARKUP}'; exit 2")
    for number in range(160):
        project.sh(f"true {number}")
    started = project.call("run_bash", command="echo listening; read line; echo bye", background=True)
    page = review()
    page.view.get_by_role("tab", name="Timeline").click()
    job = page.view.locator(".call", has_text="read line")
    expect(job.locator(".badge")).to_have_text("running")
    job.get_by_role("button", name="Output of").click()
    expect(job.locator("pre")).to_have_text("listening")
    project.call("send_job_input", job_id=started.split()[1].rstrip(":"), text="\n")
    expect(job.locator(".badge")).to_have_text("exit 0")
    expect(job.locator("pre")).to_have_text("listening\nbye")

    page.press("Show older ones")
    expect(page.view.locator(".call")).to_have_count(162)
    first = page.view.locator(".call").last
    first.get_by_role("button", name="Output of").click()
    expect(first.locator("pre")).to_have_text(MARKUP)
    assert page.view.locator("img").count() == 0


def test_comments_wait_are_sent_once_and_stay_text(project, review):
    project.put("a.txt", LINES)
    project.sh("sed -i 's/^line 10$/ten/; s/^line 150$/many/' a.txt")
    page = review()
    field = page.view.get_by_role("textbox", name="Tell the agent")
    page.press("Comment on hunk 2 of 2")
    field.press_sequentially("say dy ")
    project.sh("echo meanwhile > b.txt")
    expect(page.file("b.txt")).to_be_visible()
    field.press_sequentially(MARKUP)
    page.press("Send", toast="with its next result")
    beside = page.file("a.txt").locator("tr[data-line='150'] + tr")
    expect(beside).to_contain_text(f"say dy {MARKUP}")
    expect(beside).to_contain_text("waiting")

    page.file("a.txt").locator("tr[data-line='8'] td.n").first.click()
    field.fill("Why\nthis?")
    field.press("Control+Enter")
    expect(field).to_be_hidden()
    page.press("Comment on the whole")
    field.fill("Good otherwise")
    page.press("Send")
    expect(page.view.locator("#comments .badge")).to_have_text(["waiting"] * 3)

    assert project.call("list_directory").splitlines()[-3:] == [
        f"[user: comment on a.txt:150: say dy {MARKUP}]",
        r"[user: comment on a.txt:8: Why\nthis?]",
        "[user: comment: Good otherwise]",
    ]
    expect(page.view.locator("#comments .badge")).to_have_text(["sent"] * 3)
    assert "[user:" not in project.call("list_directory") and page.view.locator("img").count() == 0


@pytest.mark.parametrize("review", ["app"], indirect=True)
def test_a_host_that_takes_messages_gets_the_comment_and_a_refusal_loses_nothing(project, review):
    project.sh("echo x > a.txt")
    page = review(takes_messages=True)
    for text, toast in [("Shorter", "Sent to the chat"), ("refuse this", "with its next result")]:
        page.press("Comment on a.txt")
        page.view.get_by_role("textbox", name="Tell the agent").fill(text)
        page.press("Send", toast=toast)
    message = {"role": "user", "content": [{"type": "text", "text": 'About "a.txt": Shorter'}]}
    assert page.tab.evaluate("messages") == [message]
    expect(page.view.locator("#comments .badge")).to_have_text(["sent", "waiting"])
    result = project.call("list_directory")
    assert "refuse this" in result and "Shorter" not in result


def test_the_agent_hears_of_a_drop_and_an_approval(project, review):
    project.sh("echo x > demo.py; echo true > .envrc")
    page = review()
    page.press("Drop demo.py", toast="Dropped")
    page.press("Approve", toast="Approved")
    result = project.call("list_directory")
    assert "demo.py (removed)" in result and "[user: approved the change to" in result


@in_a_tab
def test_a_tab_out_of_sight_counts_what_waits_and_notifies_once(project, review):
    project.sh("echo true > .envrc")
    page = review()
    expect(page.tab).to_have_title("(1) project · Review")
    page.tab.context.grant_permissions(["notifications"])
    page.view.evaluate("""() => {
        document.hasFocus = () => false;
        window.shown = [];
        window.Notification = class extends Notification {
            constructor(title, options) { super(title, options); shown.push([title, options.body]); }
        };
    }""")
    page.freeze()
    project.sh("curl -s http://files.test/")
    expect(page.tab).to_have_title("(2) project · Review")
    project.sh("curl -s http://files.test/")
    page.press("Approve", toast="Approved")
    expect(page.tab).to_have_title("(1) project · Review")
    assert page.view.evaluate("shown") == [["project waits for you", "A command was refused files.test:80"]]
