//! Which of the run's commits give way, and on which branch the new one goes.

use super::{commit, edit, numbered, person, refusal, repository, shows};
use crate::{
    history::git::{git, host, picture},
    support::Scene,
};

const LOG: &str = "git log --format=%s; git status --porcelain";

/// The remote lies in the project, where commands can write.
fn with_remote() -> Scene {
    let scene = repository();
    host(
        &scene.root,
        "git clone -q --bare . up.git; echo up.git > .git/info/exclude; git remote add up up.git; git fetch -q up",
    );
    scene
}

#[test]
fn a_pushed_commit_stays_and_what_was_dropped_of_it_is_taken_out_on_top() {
    let scene = with_remote();
    let mut client = scene.serve();
    git(
        &mut client,
        "echo x > debug.py; sed -i 's/^line 30$/typo/' a.txt; git add .; git commit -qm pushed; git push -q up main",
    );
    git(&mut client, "sed -i s/typo/agent/ a.txt; git commit -qam second");
    edit(&scene, "a.txt", "line 1\n", "mine\n");
    person(&scene, &["undo", "--since", "review", "--path", "debug.py"])
        .ok()
        .says("still holds what was taken back in debug.py");
    commit(&scene).ok().says("replaces the run's 1 commit").says("(pushed)");
    shows(&scene, LOG, "Feature\npushed\nfirst\n M a.txt\n");
    shows(
        &scene,
        "git show --format= --numstat; git -C up.git log -1 --format=%s",
        "1\t1\ta.txt\n0\t1\tdebug.py\npushed\n",
    );
}

#[test]
fn a_commit_of_the_persons_stays_even_if_the_agent_has_rewritten_it() {
    for (rewrite, log) in [
        ("echo x > x.txt; git add .; git commit -q --amend --no-edit", "Feature\nmine\nfirst\n"),
        ("git rebase -q other", "Feature\nmine\nother\nfirst\n"),
        ("git merge -q --no-edit other", "Feature\nMerge branch 'other'\nmine\nfirst\n"),
        ("git reset -q --hard other", "Feature\nother\nfirst\n"),
    ] {
        let scene = repository();
        host(&scene.root, "git switch -qc other; echo o > o.txt; git add .; git commit -qm other; git switch -q main");
        host(&scene.root, "echo m > m.txt; git add .; git commit -qm mine");
        let mut client = scene.serve();
        git(&mut client, rewrite);
        git(&mut client, "echo c > b.txt; echo changed > o.txt; git add .; git commit -qm work");
        commit(&scene).ok();
        shows(&scene, "git log --first-parent --format=%s; git status --porcelain", log);
        shows(&scene, "git show --format= --name-only", "b.txt\no.txt\n");
    }
}

#[test]
fn what_the_person_has_built_on_stays() {
    let scene = repository();
    let mut client = scene.serve();
    git(&mut client, "sed -i 's/^line 30$/typo/' a.txt; git commit -qam one");
    host(&scene.root, "sed -i 's/^line 1$/mine/' a.txt; git commit -qam mine; sed -i 's/^mine$/reworded/' a.txt");
    git(&mut client, "sed -i s/typo/agent/ a.txt; git commit -qam two");
    commit(&scene).ok();
    shows(&scene, LOG, "Feature\nmine\none\nfirst\n M a.txt\n");
    shows(&scene, "git show HEAD:a.txt", &numbered().replace("line 1\n", "mine\n").replace("line 30\n", "agent\n"));
}

#[test]
fn a_new_branch_takes_the_work_off_the_old_one() {
    let scene = repository();
    git(&mut scene.serve(), "echo c > b.txt; git commit -qam one; git rm -q --cached a.txt; git commit -qm two");
    let before = picture(&scene.root);
    person(&scene, &["commit", "--branch", "feature/x"]).ok().says("to feature/x");
    shows(&scene, "git branch --format='%(HEAD) %(refname:short) %(subject)'", "* feature/x one\n  main first\n");
    shows(&scene, "git log -1 --format=%b; git status --porcelain", "two\n\n?? a.txt\n");
    person(&scene, &["undo"]).ok();
    assert_eq!(picture(&scene.root), before);
}

#[test]
fn work_on_another_branch_is_committed_once_the_person_has_switched_to_it() {
    let scene = repository();
    let mut client = scene.serve();
    git(
        &mut client,
        "git switch -qc fix; echo c > b.txt; echo n > n.txt; git add .; git commit -qm work; git switch -q main",
    );
    refusal(&scene, &[]).says("commits are on fix");
    host(&scene.root, "git switch -q fix; echo mine >> a.txt");
    commit(&scene).ok().says("2 files to fix");
    shows(&scene, LOG, "Feature\nfirst\n M a.txt\n");
}

#[test]
fn if_all_was_dropped_the_runs_commits_just_go() {
    let scene = repository();
    git(&mut scene.serve(), "echo x > debug.py; git add .; git commit -qm work");
    person(&scene, &["undo", "--since", "review", "--path", "debug.py"]).ok();
    commit(&scene).ok().says("Nothing was kept");
    shows(&scene, LOG, "first\n");
}

#[test]
fn a_first_commit_and_one_on_a_detached_head_are_replaced_too() {
    let scene = Scene::new();
    scene.put("mine.txt", "mine\n");
    let mut client = scene.serve();
    git(&mut client, "git init -qb main; echo a > a.txt; git add .; git commit -qm start");
    commit(&scene).ok();
    shows(&scene, LOG, "Feature\n?? mine.txt\n");
    git(&mut client, "git switch -q --detach; echo b > a.txt; git add .; git commit -qm work");
    person(&scene, &["commit"]).ok().says("detached");
    shows(&scene, LOG, "work\nFeature\n?? mine.txt\n");
}
