//! What scans find, whose they take it to be, and that watching finds the same.

use super::{
    faults::later,
    storage::{changes, in_session},
    *,
};
use crate::{fs::Dir, history::walk::MANY_FINDINGS, tree::Hash};

/// The note on the change, without its id.
fn summary(history: &History, work: impl FnOnce()) -> String {
    let notes = command(history, work);
    notes.lines().next().and_then(|note| note.split_once(": ")).map_or("", |(_, rest)| rest).to_owned()
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.root.join(from), project.root.join(to)).unwrap();
}

#[test]
fn a_move_is_one_move_and_reads_no_file() {
    let project = Project::new();
    (0..50).for_each(|at| project.put(&format!("app/src/{at}"), noise(at, 100)));
    project.put("app/node_modules/x", "");
    project.put("app/large", noise(0, 2000));
    let history = later(project.history(&[("MCP_HISTORY_MAX_FILE_BYTES", "1000")]));
    snapshot(&history);
    let files_read = history.progress();
    assert_eq!(summary(&history, || rename(&project, "app", "backend")), "1 moved: app -> backend");
    assert_eq!(history.progress(), files_read);
    let both = summary(&history, || {
        fs::create_dir(project.root.join("deep")).unwrap();
        rename(&project, "backend", "deep/end");
        project.put("deep/end/src/7", "edited");
    });
    assert_eq!(both, "1 moved: backend -> deep/end; 1 modified: deep/end/src/7");
    let single = summary(&history, || {
        rename(&project, "deep/end/large", "large");
        rename(&project, "deep/end/node_modules", "node_modules");
    });
    assert_eq!(single, "2 moved: deep/end/large -> large, deep/end/node_modules -> node_modules");
}

#[test]
fn moves_that_two_scans_saw_are_chained_and_a_new_entry_is_no_move() {
    let project = Project::new();
    let history = project.history(&[]);
    project.put("a/file", "content");
    let chained = summary(&history, || {
        rename(&project, "a", "b");
        history.list(&PathSelection::default(), 9).unwrap();
        rename(&project, "b", "c");
    });
    assert_eq!(chained, "1 moved: a -> c");
    let replaced = summary(&history, || {
        fs::remove_dir_all(project.root.join("c")).unwrap();
        project.put("d/other", "something else");
        fs::File::open(project.root.join("d")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    });
    assert_eq!(replaced, "1 added, 1 deleted: c/file, d/other");
}

#[test]
fn a_virtual_environment_among_sources_hides_only_its_packages() {
    let project = Project::new();
    let history = project.history(&[]);
    let make_environment = |folder: &str| {
        for name in ["pyvenv.cfg", "bin/activate", "lib/python3.13/site-packages/pip.py"] {
            project.put(&format!("{folder}/{name}"), "");
        }
    };
    project.put("api/app.py", "x = 1");
    assert_eq!(summary(&history, || make_environment("env")), "");
    let made = summary(&history, || make_environment("api"));
    assert!(made.contains("api/pyvenv.cfg") && !made.contains("pip.py") && !made.contains("app.py"), "{made}");
    assert_eq!(summary(&history, || project.put("api/app.py", "x = 22")), "1 modified: api/app.py");
    undo(&history, None).unwrap();
    assert_eq!(project.read("api/app.py"), b"x = 1");
    let deleted = summary(&history, || fs::remove_dir_all(project.root.join("env")).unwrap());
    assert_eq!(deleted, "not covered: env (rebuildable folder)");
}

#[test]
fn a_deleted_folder_goes_whole_to_one_of_two_commands() {
    let project = Project::new();
    let history = project.history(&[]);
    ["lib/util.py", "lib/main.py"].iter().for_each(|name| project.put(name, ""));
    let [user, remover] = [(); 2].map(|()| Running::begin(&history));
    fs::remove_dir_all(project.root.join("lib")).unwrap();
    let notes = remover.scan(Running::END, MAX_WAIT);
    assert!(notes.ends_with("2 deleted: lib/main.py, lib/util.py"), "{notes}");
    user.scan(Running::END, MAX_WAIT);
    assert_eq!(changes(&history).len(), 1);
}

#[test]
fn what_changed_after_the_last_job_ended_is_not_the_jobs() {
    let project = Project::new();
    let history = project.history(&[]);
    let job = Running::begin(&history);
    job.writer.become_job("job-1");
    project.put("out/built", "");
    job.scan(CommandStage { is_in_call: false, ..Running::END }, MAX_WAIT);
    project.put("out/mine", "");
    command(&history, || {});
    let found: Vec<_> = changes(&history).iter().map(|it| (it.origin.jobs.len(), it.summary.names.joined())).collect();
    assert_eq!(found, [(1, "out/built".to_owned()), (0, "out/mine".to_owned())]);
}

#[test]
fn an_edit_of_a_hard_linked_file_takes_its_other_names_and_nothing_else() {
    let project = Project::new();
    let history = project.history(&[]);
    project.put("one", "old");
    fs::hard_link(project.root.join("one"), project.root.join("two")).unwrap();
    let edit = FileEdit { path: Path::new("one"), before: Some(b"old"), after: b"newer" };
    let (_, notices) = history.edits(&CallInfo::new("edit", "one"), &[edit], || {
        project.put("of a job", "");
        write(project.root.join("one"), "newer")
    });
    assert!(texts(&notices)[0].ends_with("2 modified: one, two"), "{notices:?}");
}

#[test]
fn an_edit_of_several_files_that_is_killed_half_way_is_undone_exactly() {
    let project = Project::new();
    let history = project.history(&[]);
    ["a", "b"].iter().for_each(|name| project.put(name, "old"));
    snapshot(&history);
    let writes = ["a", "b"].map(|name| (Path::new(name).into(), Hash::of(b"newer"))).to_vec();
    let announcement =
        Announcement::new(CallInfo::new("search_and_replace", "a and 1 more"), WriterKind::SelfRecording);
    drop(history.writers().announce(Announcement { writes, ..announcement }));
    project.put("a", "newer");
    project.put("b", "the person's");
    undo(&project.history(&[]), None).unwrap();
    assert_eq!((project.read("a"), project.read("b")), (b"old".to_vec(), b"the person's".to_vec()));
}

#[test]
fn a_killed_writes_temporary_file_is_removed_and_a_live_ones_is_not() {
    let project = Project::new();
    let names = ["d/.mcp-tmp-0123456789abcdef", "d/.mcp-tmp-notes"];
    names.iter().for_each(|name| project.put(name, ""));
    let history = later(project.history(&[]));
    let writing = Dir::open_ambient(&project.root.join("d")).unwrap().lock(Duration::ZERO).unwrap();
    snapshot(&history);
    assert_eq!(names.map(|name| project.root.join(name).exists()), [true, true]);
    drop(writing);
    snapshot(&history);
    assert_eq!(names.map(|name| project.root.join(name).exists()), [false, true]);
}

#[test]
fn a_first_scan_in_several_rounds_covers_every_file_and_invents_no_change() {
    let project = Project::new();
    let files = 3 * MANY_FINDINGS as u64;
    (0..files).for_each(|at| project.put(&format!("{}/{}/{at}", at % 3, at % 20), at.to_string()));
    let history = later(project.history(&[]));
    assert_eq!(command(&history, || {}), "");
    assert_eq!((history.progress(), changes(&history).len()), (files, 0));
    assert_eq!(history.create_snapshot("", &Default::default()).unwrap().0.files, files);
}

/// Enough files that the old ones are not among the recent, which every scan looks at.
#[cfg(target_os = "linux")]
fn watched_project(settings: &[(&'static str, &str)]) -> (Project, History) {
    let project = Project::new();
    for name in ["old", "linked", "deep/old"] {
        project.put(name, "old");
        fs::File::open(project.root.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    fs::hard_link(project.root.join("linked"), project.base.path().join("outside")).unwrap();
    (0..40).for_each(|at| project.put(&format!("recent/{at}"), "recent"));
    let history = project.history(settings);
    command(&history, || {});
    (project, history)
}

#[test]
#[cfg(target_os = "linux")]
fn watching_finds_what_scanning_finds_through_links_mappings_and_overflows() {
    use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

    for settings in [&[][..], &[("MCP_MAX_WATCHES", "0")], &[("MCP_MAX_WATCHES", "2")]] {
        let (project, history) = watched_project(settings);
        let outside = |name| project.base.path().join(name);
        assert_eq!(
            summary(&history, || fs::write(outside("outside"), "through a link").unwrap()),
            "1 modified: linked"
        );
        for (file, link) in [("old", outside("new link")), ("deep/old", project.root.join("brief link"))] {
            let found = summary(&history, || {
                fs::hard_link(project.root.join(file), &link).unwrap();
                fs::write(&link, "through a link that is gone").unwrap();
                fs::remove_file(&link).unwrap();
            });
            assert_eq!(found, format!("1 modified: {file}"));
        }
        let file = fs::File::options().read(true).write(true).open(project.root.join("deep/old")).unwrap();
        // SAFETY: a new shared mapping of one byte of a longer file, which nothing else here refers to.
        let mapping = unsafe { mmap(std::ptr::null_mut(), 1, ProtFlags::WRITE, MapFlags::SHARED, &file, 0) }.unwrap();
        // SAFETY: the byte is mapped and writable.
        let written = summary(&history, || unsafe { mapping.cast::<u8>().write(b'T') });
        assert_eq!(written, "1 modified: deep/old");
        // SAFETY: it is not used again.
        unsafe { munmap(mapping, 1) }.unwrap();
        let overflowed = summary(&history, || {
            project.put("new/in/file", "");
            history.workspace.watcher().force_overflow();
        });
        assert_eq!(overflowed, "1 added: new/in/file");
        let narrow = std::os::unix::fs::PermissionsExt::from_mode(0o701);
        assert_eq!(summary(&history, || fs::set_permissions(&project.root, narrow).unwrap()), "1 modified: .");
        let known = changes(&history).len();
        snapshot(&history);
        assert_eq!(changes(&history).len(), known, "a whole scan finds nothing more");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_watched_scan_looks_only_where_something_happened() {
    let (project, history) = watched_project(&[]);
    let path = RelPath::from(Path::new("deep/old"));
    // A whole scan would correct this entry.
    in_session(&history, |session| session.store.record(store::JournalRecord::Seen(path.clone(), None)));
    assert_eq!(summary(&history, || project.put("new", "")), "1 added: new");
    assert!(in_session(&history, |session| Ok(session.store.index.get(&path).is_none())));
}
