//! Two histories of one project, one watching and one scanning, must record the same for every command.

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::{super::storage::in_session, *};
use crate::tree::{Entry, differ};

/// Far more than the recent files, which are looked at whatever the watcher says.
const OLD_FILES: usize = 120;

fn random_file(random: &mut Rng, root: &Path) -> io::Result<PathBuf> {
    let is_filled_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    let files: Vec<_> = picture(root).into_keys().map(|path| root.join(path)).filter(is_filled_file).collect();
    random.choice(files).ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn write_through_a_mapping(path: &Path) -> io::Result<()> {
    let file = fs::File::options().read(true).write(true).open(path)?;
    file.lock()?;
    // SAFETY: the mapping is new, and covers the one byte that is changed before it is removed.
    unsafe {
        let mapping = mmap(std::ptr::null_mut(), 1, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0)?;
        *mapping.cast::<u8>() ^= 1;
        munmap(mapping, 1)?;
    }
    // A child that another test is starting may hold the file for a moment. The lock goes when it is closed.
    fs::File::open(path)?.lock()
}

/// What is hard for a watcher, besides the usual operations.
fn operate_unkindly(random: &mut Rng, project: &Project, watching: &History) -> io::Result<()> {
    let (root, outside) = (&project.root, project.base.path().join("outside"));
    let (file, unique) = (random_file(random, root)?, random.u64(..).to_string());
    match random.u8(..16) {
        0 => watching.workspace.watcher().force_overflow(),
        1 | 2 => write_through_a_mapping(&file)?,
        3 => fs::hard_link(file, random_path(random, root))?,
        4 => vacate(&outside).and_then(|()| fs::hard_link(file, &outside))?,
        5 if outside.is_file() => fs::write(outside, unique)?,
        6 => {
            let link = random.choice([root, project.base.path()]).unwrap().join("brief");
            fs::hard_link(file, &link).and_then(|()| fs::write(&link, unique)).and(fs::remove_file(&link))?;
        }
        7 => (0..4).for_each(|depth| project.put(&format!("{unique}/{}file", "in/".repeat(depth)), &unique)),
        8 => {
            let marker = file.with_file_name(random.choice(["CACHEDIR.TAG", "pyvenv.cfg"]).unwrap());
            fs::remove_file(&marker).or_else(|_| fs::write(&marker, ""))?;
        }
        _ => operate(random, root)?,
    }
    Ok(())
}

fn known_states(history: &History) -> BTreeMap<RelPath, Entry> {
    in_session(history, |session| {
        Ok(session.store.index.tree(&RelPath::default()).map(|(path, entry)| (path, entry.state.clone())).collect())
    })
}

fn run(seed: u64) {
    let (project, mut random) = (Project::new(), Rng::with_seed(seed));
    (0..OLD_FILES).for_each(|at| project.put(&format!("old{}/in{}/{at}", at % 4, at % 3), at.to_string()));
    let other_state = project.base.path().join("other state");
    let settings = [
        ("WORKSPACE_ROOT", project.root.to_str().unwrap()),
        ("MCP_STATE_DIR", other_state.to_str().unwrap()),
        ("MCP_MAX_WATCHES", "0"),
    ];
    let settings = Arc::new(Settings::from_pairs(&settings).unwrap());
    let workspace = Arc::new(Workspace::open(&settings).unwrap());
    let scanning = History::new(workspace, settings, HistoryUser::Server).unwrap();
    let watching = project.history(&[]);
    for round in 0..12 {
        let work = || (0..random.usize(1..4)).for_each(|_| drop(operate_unkindly(&mut random, &project, &watching)));
        let mut inner_notes = String::new();
        let outer_notes = command(&scanning, || inner_notes = command(&watching, work));
        let (watched, scanned) = (known_states(&watching), known_states(&scanning));
        for path in watched.keys().chain(scanned.keys()) {
            let (ours, theirs) = (watched.get(path), scanned.get(path));
            assert!(!differ(ours, theirs), "seed {seed}, round {round}: {path} is {ours:?}, not {theirs:?}");
        }
        let without_id = |notes: &str| notes.split_once(": ").map(|(_, rest)| rest.to_owned());
        assert_eq!(without_id(&inner_notes), without_id(&outer_notes), "seed {seed}, round {round}");
    }
    allow_cleaning_up(&project);
}

#[test]
fn watching_and_scanning_record_the_same() {
    seeds().for_each(run);
}
