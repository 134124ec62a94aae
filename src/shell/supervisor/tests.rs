//! Real commands under a real supervisor, and the log and the questions that come of them.
#![allow(clippy::disallowed_methods, reason = "tests set the scene by path")]

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{
    fs::Stat,
    settings::Settings,
    shell::{Job, Launch, Program, Shell},
    workspace::Workspace,
    writers::log::{Intent, LogRecord, Place, Seal, Verdict, WriteGate, WriteTracking},
};

/// A supervisor is this same binary, which here is the tests'. So it branches off before their `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn supervise() {
        if super::run_if_supervisor().is_some() {
            std::process::exit(0);
        }
    }
    supervise
};

const PATIENCE: Duration = Duration::from_secs(120);

struct Gate {
    asked: Mutex<Vec<String>>,
    decide: Box<dyn Fn(&Intent) -> Verdict + Send + Sync>,
}

impl std::fmt::Debug for Gate {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Gate")
    }
}

impl WriteGate for Gate {
    fn before_write(&self, intent: &Intent) -> Verdict {
        self.asked.lock().push(format!("{:?} {}", intent.action, intent.place.path));
        (self.decide)(intent)
    }
}

struct Scene {
    base: TempDir,
    root: PathBuf,
    shell: Shell,
    gate: Arc<Gate>,
}

impl Scene {
    /// A workspace with these files of the person's.
    fn new(files: &[&str]) -> Self {
        Self::with_gate(files, |_| Verdict::Proceed)
    }

    fn with_gate(files: &[&str], decide: impl Fn(&Intent) -> Verdict + Send + Sync + 'static) -> Self {
        let base = tempfile::tempdir_in(Path::new("/var/tmp").canonicalize().unwrap()).unwrap();
        let [root, state] = ["ws", "state"].map(|name| base.path().join(name));
        fs::create_dir(&root).unwrap();
        for file in files.iter().map(|name| root.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "mine\n").unwrap();
        }
        let paths = [("WORKSPACE_ROOT", root.to_str().unwrap()), ("MCP_STATE_DIR", state.to_str().unwrap())];
        let settings = Arc::new(Settings::from_pairs(&paths).unwrap());
        let workspace = Arc::new(Workspace::open(&settings).unwrap());
        let shell = Shell::new(settings, workspace).unwrap();
        assert_eq!(shell.write_log_problem(), None);
        Self { base, root, shell, gate: Arc::new(Gate { asked: Mutex::default(), decide: Box::new(decide) }) }
    }

    fn start_with_log(&self, command: &str, log: &Path) -> Arc<Job> {
        let log = fs::File::options().append(true).create(true).open(log).unwrap();
        let writes = Some(WriteTracking { log, gate: self.gate.clone(), guarded: None });
        self.shell.start(Launch { writes, ..Launch::new(Program::Shell(command.to_owned()), PATIENCE) }).unwrap()
    }

    fn start(&self, command: &str) -> Arc<Job> {
        self.start_with_log(command, &self.base.path().join("log"))
    }

    async fn run(&self, command: &str) {
        assert_eq!(ended(&self.start(command)).await, 0, "{command}");
    }

    async fn python(&self, code: &str) {
        self.run(&format!("python3 - <<'END'\nimport ctypes, mmap, os, socket, time\n{code}\nEND")).await;
    }

    fn records(&self) -> Vec<LogRecord> {
        let bytes = fs::read(self.base.path().join("log")).unwrap();
        let (mut rest, mut records) = (&*bytes, Vec::new());
        while let Some((length, after)) = rest.split_first_chunk() {
            let Some((body, after)) = after.split_at_checked(u32::from_le_bytes(*length) as usize) else { break };
            records.push(postcard::from_bytes(body).unwrap());
            rest = after;
        }
        records
    }

    /// The paths that were begun, sorted. Each must have been left as it is now.
    fn written(&self) -> String {
        let records = self.records();
        assert!(!records.contains(&LogRecord::Gap));
        let begun = records.iter().filter_map(|record| match record {
            LogRecord::Begun { place, .. } => Some(place.path.to_string()),
            _ => None,
        });
        let paths = Vec::from_iter(begun.collect::<std::collections::BTreeSet<_>>());
        for path in &paths {
            assert_eq!(self.left(path), Some(self.seal(path)), "{path}");
        }
        paths.join(" ")
    }

    /// How `path` was left, unless it is still begun.
    fn left(&self, path: &str) -> Option<Option<Seal>> {
        self.records().into_iter().rev().find_map(|record| match record {
            LogRecord::Left { place, state } if place.path.as_path() == Path::new(path) => Some(Some(state)),
            LogRecord::Begun { place, .. } if place.path.as_path() == Path::new(path) => Some(None),
            _ => None,
        })?
    }

    fn seal(&self, path: &str) -> Option<Seal> {
        rustix::fs::lstat(self.root.join(path)).ok().map(|stat| Seal::of(&Stat::from(stat)))
    }

    fn asked(&self) -> String {
        std::mem::take(&mut *self.gate.asked.lock()).join(", ")
    }

    async fn until_there_is(&self, path: &str) {
        eventually(|| self.root.join(path).exists()).await;
    }

    async fn until_still_open(&self) {
        eventually(|| self.records().iter().any(|record| matches!(record, LogRecord::StillOpen { .. }))).await;
    }
}

async fn ended(job: &Job) -> i32 {
    job.until(|state| state.ended.is_some()).await;
    job.state().exit_code.unwrap()
}

async fn eventually(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

#[tokio::test]
async fn every_kind_of_write_is_logged_and_nothing_else() {
    let scene = Scene::new(&["append", "cut", "gone", "mode", "old", "read", "times"]);
    scene
        .run(
            "echo x >> append; : > cut; rm gone; chmod 600 mode; mv old new; touch times; mkdir -p d d; mkfifo fifo
             ln read hard; ln -s read soft; cat read > /dev/null; rm -f missing; echo x > ~/home; rm $(mktemp)",
        )
        .await;
    assert_eq!(scene.written(), "append cut d fifo gone hard mode new old read soft times");
    let asked = "Overwrite append, Overwrite cut, Remove gone, SetAttributes mode, Move old, Overwrite times";
    assert_eq!(scene.asked(), asked);
}

#[tokio::test]
async fn links_on_the_way_are_resolved() {
    let scene = Scene::new(&["d/a", "d/b", "d/c", "d/e/f"]);
    for (link, target) in [("folder", "d/e"), ("file", "d/a"), ("dangling", "d/new")] {
        std::os::unix::fs::symlink(target, scene.root.join(link)).unwrap();
    }
    scene
        .run(
            "echo > file; echo > dangling; echo > folder/../b; exec 3< d/c; echo > /dev/fd/3
             ln -s $PWD/d/e ~/in; echo > ~/in/f; echo > /proc/self/cwd/top; echo > /dev/stdout",
        )
        .await;
    assert_eq!(scene.written(), "d/a d/b d/c d/e/f d/new top");
}

#[tokio::test]
async fn the_less_usual_calls_are_followed() {
    let scene = Scene::new(&["by-descriptor", "cut", "d/a", "one", "other", "owner"]);
    let code = "libc = ctypes.CDLL(None, use_errno=True)
folder = os.open('d', os.O_PATH)
how = lambda flags, resolve: (ctypes.c_uint64 * 3)(flags, 0o644 if flags else 0, resolve)
assert libc.syscall(437, folder, b'/rooted', how(os.O_CREAT | os.O_WRONLY, 0x10), ctypes.c_size_t(24)) > 0
assert libc.syscall(437, folder, b'a', how(0, 0), ctypes.c_size_t(24)) > 0
os.fchmod(os.open('by-descriptor', os.O_RDONLY), 0o600)
os.truncate('cut', 1)
os.chown('owner', -1, -1)
unnamed = os.open('.', os.O_TMPFILE | os.O_WRONLY)
os.link(f'/proc/self/fd/{unnamed}', 'named', src_dir_fd=folder)
time.sleep(0.05)
os.write(unnamed, b'late')
socket.socket(socket.AF_UNIX).bind('socket')
assert libc.renameat2(-100, b'one', -100, b'other', 2) == 0
assert libc.syscall(425, 1, bytes(120)) == -1";
    scene.python(code).await;
    assert_eq!(scene.written(), "by-descriptor cut d/rooted named one other owner socket");
}

#[tokio::test]
async fn a_process_that_asks_not_to_be_dumpable_is_still_followed() {
    let scene = Scene::new(&[]);
    scene.python("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\nos.mkdir('made')").await;
    assert_eq!(scene.written(), "made");
    assert!(!scene.records().contains(&LogRecord::Gap));
}

#[tokio::test]
async fn a_write_through_a_hard_link_outside_leaves_a_gap() {
    let scene = Scene::new(&["f"]);
    scene.run("ln f ~/link").await;
    assert_eq!(scene.written(), "f");
    scene.run("echo x > ~/link").await;
    assert!(scene.records().contains(&LogRecord::Gap));
}

#[tokio::test]
async fn a_write_is_sealed_before_the_commands_next_one_shows() {
    let scene = Scene::new(&["f"]);
    let job = scene.start("echo a >> f; touch begun; sleep 600");
    scene.until_there_is("begun").await;
    let as_written = scene.seal("f");
    assert_eq!(scene.left("f"), Some(as_written));
    fs::File::options().append(true).open(scene.root.join("f")).unwrap().write_all(b"person\n").unwrap();
    job.cancel().await;
    assert_eq!(scene.left("f"), Some(as_written));
}

#[tokio::test]
async fn a_write_is_sealed_though_its_thread_only_waits_or_computes() {
    for afterwards in ["read line < fifo", "while :; do :; done"] {
        let scene = Scene::new(&[]);
        let job = scene.start(&format!("mkfifo fifo; echo a > f; {afterwards}"));
        eventually(|| scene.left("f").is_some()).await;
        assert!(job.is_running() && scene.written() == "f fifo");
        job.cancel().await;
    }
}

#[tokio::test]
async fn a_file_is_not_sealed_while_it_is_open_or_mapped() {
    let mapped = "f = os.open('f', os.O_RDWR); libc = ctypes.CDLL(None); libc.mmap(None, 4, 3, 1, f, 0); os.close(f)";
    // No lease can be had on a file that cannot be read.
    let unreadable = "f = os.open('f', os.O_WRONLY); os.chmod('f', 0o200)";
    for opening in ["f = open('f', 'a')", mapped, unreadable] {
        let scene = Scene::new(&["f"]);
        let job =
            scene.start(&format!("python3 -c \"import ctypes, os; {opening}; os.mkdir('d'); os.system('sleep 600')\""));
        eventually(|| scene.left("d").is_some()).await;
        scene.until_still_open().await;
        assert_eq!(scene.left("f"), None, "{opening}");
        job.cancel().await;
        assert_eq!(scene.written(), "d f");
    }
}

#[tokio::test]
async fn an_open_file_is_followed_through_the_rename_of_its_folder() {
    let scene = Scene::new(&[]);
    scene.run("mkdir a; exec 3> a/log; mv a b; sleep 0.05; echo late >&3").await;
    assert_eq!(scene.written(), "a a/log b b/log");
    let moved = |record: &LogRecord| matches!(record, LogRecord::MovesFolder { from: Some(_), to: Some(_) });
    assert_eq!(scene.records().into_iter().filter(moved).count(), 1);
}

#[tokio::test]
async fn what_the_person_puts_in_place_of_an_open_file_is_not_the_commands() {
    let scene = Scene::new(&["theirs"]);
    let job = scene.start("exec 3> f; until [ -s f ]; do sleep 0.01; done; rm f");
    scene.until_still_open().await;
    let theirs = scene.seal("theirs");
    fs::rename(scene.root.join("theirs"), scene.root.join("f")).unwrap();
    assert_eq!(ended(&job).await, 0);
    assert_eq!(scene.asked(), "Remove f");
    assert!(!scene.records().iter().any(|record| matches!(record, LogRecord::Left { state, .. } if *state == theirs)));
}

#[tokio::test]
async fn the_gate_is_asked_until_the_content_is_the_commands_own() {
    let scene = Scene::new(&["a", "b", "c", "d", "e"]);
    scene.run("echo 1 > new; sleep 0.02; echo 2 > new; mkdir t; mv new t; mv t u; chmod 600 u/new; rm -r u").await;
    assert_eq!(scene.asked(), "");
    scene.run("echo 1 > a; sleep 0.02; echo 2 > a; rm a").await;
    assert_eq!(scene.asked(), "Overwrite a");
    scene.run("mv b x; rm x; chmod 600 c; rm c; ln d y; rm d; echo > y").await;
    assert_eq!(scene.asked(), "Move b, Remove x, SetAttributes c, Remove c, Remove d, Overwrite y");
    scene.run("mkdir t; mv e t; mv t ~").await;
    assert_eq!(scene.asked(), "Move e, Remove t");
}

#[tokio::test]
async fn a_verdict_refuses_a_call_or_exempts_a_process() {
    let scene =
        Scene::with_gate(&["big", "built/a", "built/b", "built/c"], |intent| match intent.place.path.parent() {
            Some(path) if !path.is_root() => Verdict::ProceedWithin(Place { path, ..intent.place.clone() }),
            _ => Verdict::Refuse,
        });
    scene.run("rm built/a built/b; rm built/c; rm big 2>&1 | grep -q 'No space left'").await;
    assert_eq!(scene.asked(), "Remove built/a, Remove built/c, Remove big");
    assert_eq!(scene.written(), "built/a built/b built/c");
    assert!(scene.seal("big").is_some());
}

#[tokio::test]
async fn other_calls_and_a_stop_are_served_while_the_gate_copies() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let scene = Scene::with_gate(&["big"], move |_| {
        let _ = released.lock().recv_timeout(PATIENCE);
        Verdict::Proceed
    });
    let job = scene.start("rm big & until [ -e go ]; do sleep 0.01; done; touch meanwhile; wait");
    eventually(|| !scene.gate.asked.lock().is_empty()).await;
    fs::write(scene.root.join("go"), "").unwrap();
    scene.until_there_is("meanwhile").await;
    job.cancel().await;
    drop(release);
    assert!(scene.seal("big").is_some());
    assert_eq!((job.state().exit_code, scene.written()), (Some(143), "meanwhile".to_owned()));
}

#[tokio::test]
async fn a_log_that_cannot_be_written_fails_no_command() {
    let scene = Scene::new(&[]);
    let job = scene.start_with_log("echo x > f", Path::new("/dev/full"));
    assert_eq!(ended(&job).await, 0);
    assert!(scene.seal("f").is_some() && job.state().write_log_failed);
}
