//! A store that is damaged, full, newer or forged, and scans that run out of time.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::*;
use crate::{
    fs::Dir,
    history::{
        model::change,
        scan::{Author, Scan},
        session::Session,
    },
    tree::{Entry, RelPath},
};

pub(super) fn packs(project: &Project) -> Vec<PathBuf> {
    let all = fs::read_dir(&project.store).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("pack-")).collect()
}

/// Sets the clock forward, so that the files written so far are trusted by their stamps and not read again.
pub(super) fn later(history: History) -> History {
    history.clock.advance(Duration::from_secs(10));
    history
}

/// Changes one byte of `content` where the store keeps it.
fn rot(project: &Project, content: &[u8]) {
    let pack = &packs(project)[0];
    let mut bytes = fs::read(pack).unwrap();
    let at = memchr::memmem::find(&bytes, content).unwrap();
    bytes[at] ^= 1;
    fs::write(pack, bytes).unwrap();
}

#[test]
fn a_damaged_copy_is_named_and_never_written() {
    let (project, old) = (Project::new(), noise(1, 200_000));
    let history = project.history(&[]);
    project.put("rotten", &old);
    project.put("sound", "old");
    let id = snapshot(&history);
    project.put("rotten", "new");
    project.put("sound", "new");
    rot(&project, &old[100_000..100_100]);
    let report = restore(&history, &id);
    assert!(report.contains("rotten (its copy in the store is missing or damaged)"), "{report}");
    assert_eq!((project.read("rotten"), project.read("sound")), (b"new".to_vec(), b"old".to_vec()));
    assert_eq!(picture(&project.root).len(), 3, "no temporary file is left");
}

#[test]
fn a_file_whose_copy_is_damaged_is_copied_again_before_it_is_overwritten() {
    let (project, precious) = (Project::new(), noise(2, 500));
    let history = project.history(&[]);
    let id = snapshot(&history);
    project.put("precious", &precious);
    snapshot(&history);
    rot(&project, &precious);
    assert!(restore(&history, &id).starts_with("Restored"));
    assert!(!project.root.join("precious").exists());
    undo(&project.history(&[]), None).unwrap();
    assert_eq!(project.read("precious"), precious);
}

#[test]
fn bytes_that_a_power_cut_took_do_not_pass_for_copies() {
    for cut in [true, false] {
        let project = Project::new();
        project.put("small", noise(3, 500));
        project.put("large", noise(4, 200_000));
        command(&later(project.history(&[])), || {});
        let pack = &packs(&project)[0];
        fs::write(pack, vec![0; if cut { 100 } else { fs::read(pack).unwrap().len() }]).unwrap();
        let (history, before) = (project.history(&[]), picture(&project.root));
        let id = snapshot(&history);
        fs::remove_file(project.root.join("small")).unwrap();
        fs::remove_file(project.root.join("large")).unwrap();
        restore(&history, &id);
        assert!(picture(&project.root) == before);
    }
}

#[test]
fn a_newer_store_is_refused_untouched_and_the_call_goes_on() {
    let project = Project::new();
    snapshot(&project.history(&[]));
    fs::write(project.store.join("format"), "4\n").unwrap();
    let (history, before) = (project.history(&[]), picture(&project.store));
    assert!(
        matches!(history.create_snapshot("", &Default::default()), Err(HistoryError::Newer(format)) if format == "4")
    );
    let notes = command(&history, || project.put("a", "a"));
    assert!(notes.starts_with("not recorded") && notes.contains("format \"4\""), "{notes}");
    let edit = FileEdit { path: Path::new("b"), before: None, after: b"b" };
    let (written, notes) =
        history.edits(&CallInfo::new("write_file", "b"), &[edit], || write(project.root.join("b"), "b"));
    assert!(written.is_ok() && texts(&notes)[0].starts_with("not recorded"));
    assert!(picture(&project.store) == before);
}

#[test]
fn a_full_store_drops_the_oldest_changes_and_never_a_snapshot() {
    let project = Project::new();
    let history = project.history(&[("MCP_HISTORY_MAX_BYTES", "1000000")]);
    project.put("data", noise(0, 100_000));
    let named = snapshot(&history);
    let mut ids = Vec::new();
    for version in 1..=30 {
        let notes = command(&history, || project.put("data", noise(version, 100_000)));
        assert!(notes.lines().next().unwrap().ends_with("1 modified: data"), "{notes}");
        assert!(project.store_size() <= 1_000_000);
        ids.push(id_in(&notes, "change"));
        history.accept(None).unwrap();
    }
    assert!(matches!(undo(&history, Some(&ids[0])), Err(HistoryError::NoSuchChange(_))));
    for version in [29, 28, 27] {
        undo(&history, None).unwrap();
        assert!(project.read("data") == noise(version, 100_000));
    }
    restore(&history, &named);
    assert!(project.read("data") == noise(0, 100_000));
}

#[test]
fn a_file_that_cannot_fit_is_named_and_costs_no_change_its_place() {
    let project = Project::new();
    let history = project.history(&[("MCP_HISTORY_MAX_BYTES", "300000")]);
    project.put("source", "old");
    let edit = id_in(&command(&history, || project.put("source", "new")), "change");
    command(&history, || project.put("nearly all the room", noise(9, 250_000)));
    command(&history, || fs::remove_file(project.root.join("nearly all the room")).unwrap());
    let notes = command(&history, || project.put("huge", noise(1, 900_000)));
    assert!(notes.contains("not covered: huge (the history store is full)"), "{notes}");
    assert!(project.store_size() < 260_000, "what was copied of it is freed");
    assert!(
        matches!(history.create_snapshot("", &Default::default()), Err(HistoryError::NoRoomFor(names)) if names.to_string() == "huge")
    );
    assert!(undo(&history, None).unwrap().contains("huge (not covered") && project.root.join("huge").exists());
    undo(&history, Some(&edit)).unwrap();
    assert_eq!(project.read("source"), b"old");
}

#[test]
fn records_alone_do_not_outgrow_the_limit() {
    let project = Project::new();
    let history = project.history(&[("MCP_HISTORY_MAX_BYTES", "20000")]);
    for round in 0..150 {
        command(&history, || project.put("file", [round % 2]));
        assert!(project.store_size() <= 20_000);
    }
    undo(&history, None).unwrap();
    assert_eq!(project.read("file"), [0]);
}

#[test]
fn deleting_a_snapshot_makes_room_for_what_had_none() {
    let project = Project::new();
    let history = project.history(&[("MCP_HISTORY_MAX_BYTES", "500000"), ("MCP_HISTORY", "manual")]);
    project.put("data", noise(1, 300_000));
    let first = snapshot(&history);
    project.put("data", noise(2, 300_000));
    assert!(matches!(history.create_snapshot("", &Default::default()), Err(HistoryError::NoRoomFor(_))));
    history.delete_snapshot(&first).unwrap();
    let second = snapshot(&history);
    fs::remove_file(project.root.join("data")).unwrap();
    restore(&history, &second);
    assert!(project.read("data") == noise(2, 300_000));
}

#[test]
fn an_unchanged_tree_is_stored_once() {
    let project = Project::new();
    (0..1500).for_each(|at| project.put(&format!("{}/{at}", at % 2), noise(at, 100)));
    snapshot(&later(project.history(&[])));
    let size = project.store_size();
    snapshot(&later(project.history(&[])));
    assert!(project.store_size() - size < 200);
    assert_eq!(packs(&project).len(), 1);
}

#[test]
fn a_scan_that_runs_out_of_time_loses_and_invents_nothing() {
    let project = Project::new();
    let history = project.history(&[]);
    let late = || {
        let look = |session: &mut Session| scan::run(session, &Scan::of_all(Author::Unknown, Some(Instant::now())));
        assert!(history.wait_for_session(&mut Vec::new(), look).unwrap().is_partial);
    };
    project.put("folder/old", "old");
    late();
    assert_eq!(command(&history, || {}), "");
    project.put("new", "new");
    late();
    let changes = history.list(&PathSelection::default(), 9).unwrap().changes;
    assert_eq!(
        changes.iter().map(|(change, _)| render::notices::summary(&change.summary)).collect::<Vec<_>>(),
        ["1 added: new"]
    );
}

#[test]
fn a_forged_change_writes_nowhere_that_it_should_not() {
    let project = Project::new();
    let history = project.history(&[]);
    project.put(".git/config", "real");
    std::os::unix::fs::symlink("..", project.root.join("out")).unwrap();
    let forge = |session: &mut Session| {
        let content = Ok(session.store.objects.put(b"forged", u64::MAX)?);
        let before = Some(Entry::File { mode: 0o644, mtime: (0, 0), size: 6, content });
        let mut paths = ["../escaped", "out/escaped", ".git/hook", "new/.GIT/hook", "/escaped", "."]
            .map(|it| RelPath::from(Path::new(it)));
        paths.sort();
        let diffs = paths.map(|path| crate::tree::Diff { path, before: before.clone(), after: None });
        session.store.add_change(
            change::Origin::of(&CallInfo::new("forged", "")),
            change::ChangeSet { diffs: diffs.to_vec(), ..Default::default() },
        )
    };
    history.wait_for_session(&mut Vec::new(), forge).unwrap();
    undo(&history, None).unwrap();
    let forged: Vec<_> = picture(project.base.path()).into_iter().filter(|(_, entry)| entry.1 == b"forged").collect();
    assert_eq!(forged, []);
}

#[test]
fn undo_waits_for_an_edit_that_holds_the_folder() {
    let project = Project::new();
    let history = project.history(&[]);
    project.put("a", "old");
    command(&history, || project.put("a", "new"));
    let folder = Dir::open_ambient(&project.root).unwrap().lock(Duration::ZERO).unwrap();
    thread::scope(|scope| {
        let undoing = scope.spawn(|| undo(&history, None).unwrap());
        // An undo announces itself once it has its plan.
        while history.writers().running_calls().is_empty() && !undoing.is_finished() {
            thread::yield_now();
        }
        let edit = FileEdit { path: Path::new("a"), before: Some(b"new"), after: b"newer" };
        let (_, notes) = history.edits(&CallInfo::new("edit", "a"), &[edit], || write(project.root.join("a"), "newer"));
        assert!(texts(&notes)[0].ends_with("1 modified: a"), "{notes:?}");
        drop(folder);
        let report = undoing.join().unwrap();
        assert!(report.contains("a (it has changed since)"), "{report}");
        assert_eq!(project.read("a"), b"newer");
    });
}

#[test]
fn copies_that_are_cut_under_a_running_server_are_reported_and_made_again() {
    let project = Project::new();
    let history = later(project.history(&[]));
    project.put("precious", "work");
    command(&history, || {});
    assert!(history.take_loss_notice().is_none());
    packs(&project).iter().for_each(|pack| fs::write(pack, "").unwrap());
    let id = snapshot(&history);
    assert!(matches!(history.take_loss_notice(), Some(Notice::StorePartlyLost)));
    assert!(history.take_loss_notice().is_none());
    fs::remove_file(project.root.join("precious")).unwrap();
    restore(&history, &id);
    assert_eq!(project.read("precious"), b"work");
}

#[test]
fn looking_at_a_full_store_does_not_drop_the_change_to_be_undone() {
    let (project, all) = (Project::new(), &PathSelection::default());
    let server = || project.history(&[("MCP_HISTORY_MAX_BYTES", "1000000")]);
    let empty = snapshot(&server());
    project.put("old", noise(1, 600_000));
    command(&server(), || {
        fs::remove_file(project.root.join("old")).unwrap();
        project.put("new", noise(2, 600_000));
    });
    server().list(all, 9).unwrap();
    server().diff(&empty, all).unwrap();
    server().restore(&empty, &RevertRequest { dry_run: true, ..RevertRequest::new("restore", all) }).unwrap();
    undo(&server(), None).unwrap();
    assert!(project.read("old") == noise(1, 600_000));
}

#[test]
fn a_scan_that_is_overdue_still_gives_the_command_its_change() {
    let project = Project::new();
    let history = project.history(&[]);
    project.put("folder/a", "old");
    let running = Running::begin(&history);
    fs::remove_file(project.root.join("folder/a")).unwrap();
    let notes = running.scan(Running::END, Duration::ZERO);
    assert!(notes.ends_with("1 deleted: folder/a"), "{notes}");
}

#[test]
fn a_cancelled_snapshot_undo_or_diff_stops_and_writes_nothing() {
    let project = Project::new();
    let history = project.history(&[]);
    let empty = snapshot(&history);
    command(&history, || project.put("made", "words"));
    let all = &PathSelection::default();
    let request = RevertRequest::new("undo", all);
    request.cancel.cancel();
    assert!(matches!(history.create_snapshot("", &request.cancel), Err(HistoryError::Cancelled)));
    assert!(matches!(history.diff_unless_cancelled(&empty, all, &request.cancel), Err(HistoryError::Cancelled)));
    assert!(matches!(history.undo(None, &request), Err(HistoryError::Cancelled)));
    assert!(matches!(history.restore(&empty, &request), Err(HistoryError::Cancelled)));
    assert!(project.root.join("made").exists() && history.snapshots().unwrap().len() == 1);
}
