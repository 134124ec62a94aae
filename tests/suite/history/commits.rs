//! The run's commits in a diff, whose lines they hold, and what the person's own commits accept.

use serde_json::json;

use super::git::{git, host};
use crate::{
    commit::{edit, numbered, person, repository, shows},
    support::{Client, Reply},
};

fn show_run(client: &mut Client) -> Reply {
    client.call("show_changes", json!({"since": "review"})).ok()
}

#[test]
fn the_runs_commits_are_named_on_any_branch_loose_or_packed_and_no_others() {
    let scene = repository();
    host(
        &scene.root,
        "for n in 1 2 3 4; do echo $n >> a.txt; git commit -qam older; done; git tag -am v v1; git reset -q --hard HEAD~",
    );
    host(
        &scene.root,
        "git clone -q . up; echo up > .git/info/exclude; git remote add up up; git -C up commit -q --allow-empty -m theirs",
    );
    host(&scene.root, "GIT_COMMITTER_DATE=2001-01-01T00:00:00 git -C up commit -q --amend --allow-empty -m theirs");
    let mut client = scene.serve();
    git(&mut client, "git switch -qc old v1; git branch back HEAD~2; git switch -q main; git pull -q up main");
    git(&mut client, "git switch -qc fix; mkdir src; echo x > src/x.py; git add .; git commit -qm typo");
    git(&mut client, "sed -i 1d a.txt; git commit -qa --amend -m 'Mend the total'; git switch -q main");
    for packing in
        ["true", "git repack -qadf", "git -c repack.useDeltaBaseOffset=false repack -qadf; git pack-refs --all"]
    {
        host(&scene.root, packing);
        show_run(&mut client).says("\n1 commit by calls:\n").says(" Mend the total (branch fix): a.txt, src/x.py");
    }
    person(&scene, &["diff", "--since", "review"]).ok().says("Mend the total");
    client.call("show_changes", json!({"since": "review", "paths": ["b.txt"]})).ok().omits("Mend");
    host(&scene.root, "git branch -qD fix");
    show_run(&mut client).omits("Mend");
}

#[test]
fn a_commit_that_takes_in_the_persons_lines_is_told_so() {
    let scene = repository();
    let mut client = scene.serve();
    client.edit("a.txt", "line 30\n", "agent\n").ok();
    git(&mut client, "echo n > n.txt; git mv b.txt c.txt; git add n.txt; git commit -qm one n.txt b.txt c.txt")
        .omits("no call wrote");
    git(&mut client, "git commit -qam two").omits("no call wrote");
    git(&mut client, "git switch -qc x; echo 'line 2' >> a.txt; git commit -qam x; git switch -q main")
        .omits("no call wrote");
    edit(&scene, "a.txt", "line 1\n", "mine\n");
    host(&scene.root, "echo private > notes.md; rm c.txt");
    git(&mut client, "echo more >> n.txt; git commit -qm three n.txt").omits("no call wrote");
    let swept = git(&mut client, "echo more | tee -a n.txt >> a.txt; git add -A; git commit -qm four");
    swept.says("no call wrote, so they are the user's own work: a.txt, c.txt, notes.md;");
}

#[test]
fn a_drop_says_which_commit_still_holds_it() {
    let scene = repository();
    let mut client = scene.serve();
    let committed = client.edit("a.txt", "line 30\n", "agent\n").ok().id("change");
    git(&mut client, "git commit -qam work");
    let later = client.edit("a.txt", "line 50\n", "later\n").ok().id("change");
    person(&scene, &["undo", &later]).ok().omits("still holds");
    person(&scene, &["undo", &committed])
        .ok()
        .says("still holds what was taken back in a.txt; `agent-workspace-mcp commit`");
    show_run(&mut client).says("still holds what was dropped in a.txt");
}

#[test]
fn what_the_person_has_committed_survives_the_next_runs_undo() {
    let scene = repository();
    host(
        &scene.root,
        "mkdir app old; echo 1 > app/m.py; echo o > old/o; echo '*.log' > .gitignore; git add .; git commit -qm app; echo l > app/x.log",
    );
    let mut client = scene.serve();
    client.edit("a.txt", "line 30\n", "first\n").ok();
    git(&mut client, "mkdir -p pkg/sub; echo f > pkg/sub/f.py; rm -r b.txt old; mv app backend; git add -A");
    host(&scene.root, "git commit -qm feature");
    // History hears of the commit only after this edit.
    client.edit("a.txt", "first\n", "second\n").ok();
    show_run(&mut client).says("(1 change)\n1 modified").says("-first\n+second");
    client.sh("echo 2 > backend/m.py").done();
    person(&scene, &["undo", "--since", "review"]).ok().omits("Not ");
    shows(&scene, "git status --porcelain; ls . backend", ".:\na.txt\nbackend\npkg\n\nbackend:\nm.py\nx.log\n");
}

#[test]
fn of_a_file_that_is_committed_in_part_the_rest_stays_under_review() {
    for line_ends in ["true", "git config core.autocrlf true; rm a.txt; git checkout -q a.txt"] {
        let scene = repository();
        host(&scene.root, line_ends);
        edit(&scene, "a.txt", "line 55", "mine");
        let mut client = scene.serve();
        client.edit("a.txt", "line 40\n", "unwanted\n").ok();
        client.edit("a.txt", "line 10\n", "typo\n").ok();
        client.edit("a.txt", "typo\n", "wanted\n").ok();
        host(&scene.root, "printf 'y\\nn\\nn\\n' | git add -p; git commit -qm part");
        show_run(&mut client).says("+unwanted").omits("+wanted");
        person(&scene, &["undo", "--since", "review"]).ok();
        shows(&scene, "tr -d '\\r' < a.txt", &numbered().replace("line 10\n", "wanted\n").replace("line 55", "mine"));
    }
}

#[test]
fn taking_a_commit_off_or_committing_something_else_accepts_nothing() {
    let scene = repository();
    let mut client = scene.serve();
    git(&mut client, "echo c > b.txt; git commit -qam work");
    client.edit("a.txt", "line 30\n", "agent\n").ok();
    host(&scene.root, "git reset -q HEAD~");
    show_run(&mut client).says("+c").says("+agent");
    host(&scene.root, "sed -i 's/^line 1$/mine/' a.txt; printf 'y\\nn\\n' | git add -p a.txt; git commit -qm mine");
    show_run(&mut client).says("+c").says("+agent").omits("+mine");
}
