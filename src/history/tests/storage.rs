//! What the store keeps: through later versions' additions, a lack of room, deletion and faults.

use ciborium::Value;

use super::{faults::packs, *};
use crate::history::{
    session::Session,
    store::{CollectRequest, StoredDocument, kind},
};

const ONE_MB: [(&str, &str); 1] = [("MCP_HISTORY_MAX_BYTES", "1000000")];

pub(super) fn in_session<T>(history: &History, work: impl FnOnce(&mut Session) -> Result<T>) -> T {
    history.wait_for_session(&mut Vec::new(), work).unwrap()
}

pub(super) fn changes(history: &History) -> Vec<Change> {
    in_session(history, |session| Ok(session.store.changes.to_vec()))
}

fn remove(project: &Project, history: &History, names: &[&str]) -> String {
    let notes = command(history, || names.iter().for_each(|name| fs::remove_file(project.root.join(name)).unwrap()));
    id_in(&notes, "change")
}

#[test]
fn what_a_later_version_added_survives_compaction_and_amendment() {
    let project = Project::new();
    let history = project.history(&[]);
    command(&history, || project.put("a", "a"));
    let change = changes(&history).remove(0);
    let objects = in_session(&history, |session| {
        let objects =
            [session.store.objects.put(b"of a field", u64::MAX)?, session.store.objects.put(b"of a kind", u64::MAX)?];
        let mut fields = Value::serialized(&change).unwrap().into_map().unwrap();
        fields.push(("reviewer".into(), "a field of the future".into()));
        session.store.record(
            StoredDocument::new(&Value::Map(fields), vec![objects[0]])?.into_record(kind::CHANGE, &change.id),
        )?;
        session
            .store
            .record(StoredDocument::new(&"a kind of the future", vec![objects[1]])?.into_record("label", "x"))?;
        Ok(objects)
    });
    in_session(&project.history(&[]), |session| {
        session.store.amend(change.origin.cause.as_ref().unwrap(), |change| change.exit_code = Some(3))?;
        session.store.collect(1 << 30, CollectRequest::default())
    });
    let journal = fs::read(project.store.join("journal")).unwrap();
    for text in ["a field of the future", "a kind of the future"] {
        assert_eq!(memchr::memmem::find_iter(&journal, text).count(), 1, "{text}");
    }
    assert_eq!(changes(&history), [Change { exit_code: Some(3), ..change }]);
    in_session(&history, |session| objects.into_iter().try_for_each(|hash| session.store.objects.verify(hash)));
}

#[test]
fn a_command_that_changes_nothing_never_costs_the_last_change() {
    let project = Project::new();
    let history = project.history(&ONE_MB);
    project.put("old", noise(1, 600_000));
    remove(&project, &history, &["old"]);
    project.put("new", noise(2, 600_000));
    assert_eq!(command(&history, || {}), "not covered: new (the history store is full)");
    undo(&history, None).unwrap();
    assert!(project.read("old") == noise(1, 600_000));
}

#[test]
fn churn_from_outside_goes_before_any_change_of_a_call_and_that_is_said() {
    let project = Project::new();
    let history = project.history(&ONE_MB);
    project.put("tiny", "precious");
    project.put("large", noise(0, 200_000));
    let ids = ["tiny", "large"].map(|name| remove(&project, &history, &[name]));
    command(&history, || project.put("newest", ""));
    let mut notes = String::new();
    for version in 1..20 {
        project.put("churn", noise(version, 150_000));
        notes += &command(&history, || {});
    }
    assert!(notes.contains("history is full") && notes.contains("made between calls") && !notes.contains("change-"));
    assert!(project.store_size() <= 1_000_000);
    for id in ids {
        undo(&history, Some(&id)).unwrap();
    }
    assert!(project.read("tiny") == b"precious" && project.read("large") == noise(0, 200_000));
}

#[test]
fn a_change_that_does_not_fit_keeps_its_small_files() {
    let project = Project::new();
    let history = project.history(&ONE_MB);
    project.put("source", "precious");
    project.put("data", noise(1, 600_000));
    let id = remove(&project, &history, &["data", "source"]);
    history.accept(None).unwrap();
    let notes = command(&history, || project.put("other", noise(2, 600_000)));
    assert!(notes.contains(&format!("some files of {id}")) && !notes.contains("not covered"), "{notes}");
    let report = undo(&history, Some(&id)).unwrap();
    assert!(report.contains("data (it was not covered: the history store is full)"), "{report}");
    assert_eq!(project.read("source"), b"precious");
}

#[test]
fn a_dropped_change_of_a_call_is_named_and_marked() {
    let project = Project::new();
    let history = project.history(&ONE_MB);
    project.put("data", noise(1, 600_000));
    let id = remove(&project, &history, &["data"]);
    let serial = changes(&history)[0].serial;
    history.accept(None).unwrap();
    let notes = command(&history, || project.put("other", noise(2, 600_000)));
    assert!(notes.ends_with(&format!("no longer be undone: {id}")), "{notes}");
    assert_eq!(in_session(&project.history(&ONE_MB), |session| Ok(session.store.marks.dropped_through)), serial);
}

#[test]
fn the_review_mark_never_moves_back_and_splits_a_running_command() {
    let project = Project::new();
    let history = project.history(&[]);
    command(&history, || {
        project.put("seen", "");
        history.list(&PathSelection::default(), 9).unwrap();
        in_session(&history, |session| session.store.accept(1).and_then(|()| session.store.accept(0)));
        project.put("unseen", "");
    });
    let parts: Vec<_> = changes(&history).iter().map(|it| (it.serial, it.summary.names.joined())).collect();
    assert_eq!(parts, [(1, "seen".to_owned()), (2, "unseen".to_owned())]);
    assert_eq!(in_session(&project.history(&[]), |session| Ok(session.store.marks.reviewed)), 1);
}

#[test]
fn a_running_server_writes_back_whatever_is_deleted_of_its_store() {
    let deletions: [fn(&Project); 4] = [
        |project| fs::remove_dir_all(project.store.parent().unwrap()).unwrap(),
        |project| fs::remove_file(project.store.join("journal")).unwrap(),
        |project| packs(project).iter().for_each(|pack| fs::remove_file(pack).unwrap()),
        |project| {
            fs::remove_dir_all(&project.store).unwrap();
            // Another process has made an empty store before the server looks.
            project.history(&[]).snapshots().unwrap();
        },
    ];
    for delete in deletions {
        let project = Project::new();
        let history = project.history(&ONE_MB);
        project.put("large", noise(1, 300_000));
        let notes = command(&history, || {
            delete(&project);
            fs::remove_file(project.root.join("large")).unwrap();
        });
        assert!(notes.ends_with("1 deleted: large"), "{notes}");
        assert!(matches!(history.take_loss_notice(), Some(Notice::StoreRescued)));
        drop(history);
        undo(&project.history(&ONE_MB), None).unwrap();
        assert!(project.read("large") == noise(1, 300_000));
    }
}

#[test]
fn a_history_that_was_begun_in_place_of_a_deleted_one_is_not_overwritten() {
    let project = Project::new();
    let history = project.history(&[]);
    snapshot(&history);
    fs::remove_dir_all(&project.store).unwrap();
    let other = snapshot(&project.history(&[]));
    assert_eq!(history.snapshots().unwrap().iter().map(|it| &it.id).collect::<Vec<_>>(), [&other]);
    assert!(matches!(history.take_loss_notice(), Some(Notice::StoreLost)));
}

#[test]
fn an_unrecorded_call_is_marked_and_gets_what_a_later_scan_finds() {
    let project = Project::new();
    let history = project.history(&[]);
    command(&history, || project.put("wanted", "work"));
    let (journal, aside) = (project.store.join("journal"), project.store.join("aside"));
    let notes = command(&history, || {
        fs::rename(&journal, &aside).unwrap();
        fs::create_dir(&journal).unwrap();
        project.put("mistake", "");
    });
    assert!(notes.starts_with("not recorded"), "{notes}");
    fs::remove_dir(&journal).unwrap();
    fs::rename(&aside, &journal).unwrap();
    assert_eq!(changes(&history)[1].origin.uncertainty, Some(Uncertainty::Unrecorded));
    let _ = undo(&history, None);
    assert!(project.root.join("wanted").exists());
    let marked = &changes(&history)[1];
    assert_eq!(
        (marked.origin.uncertainty, &*marked.summary.names.joined()),
        (Some(Uncertainty::Unrecorded), "mistake")
    );
}

#[test]
fn a_change_has_its_commands_exit_code() {
    let project = Project::new();
    let history = project.history(&[]);
    let running = Running::begin(&history);
    project.put("a", "");
    // Another scan sees all that it did, so its own finds nothing.
    history.list(&PathSelection::default(), 9).unwrap();
    running.scan(CommandStage { exit_code: Some(2), ..Running::END }, MAX_WAIT);
    assert_eq!(changes(&project.history(&[]))[0].exit_code, Some(2));
}
