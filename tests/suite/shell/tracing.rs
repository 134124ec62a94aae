//! Commands are traced, and behave as if they were not.

use std::process::Command;

use serde_json::json;

use crate::support::{BINARY, Scene};

fn build(scene: &Scene, source: &str, flags: &[&str]) {
    scene.put("a.c", source);
    assert!(Command::new("cc").args(flags).arg("a.c").current_dir(&scene.root).status().unwrap().success());
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport ctypes, os, signal, subprocess, time\n{code}\nEND")
}

#[test]
fn signals_interrupt_only_the_calls_that_they_would_anyway() {
    let scene = Scene::new();
    build(&scene, include_str!("programs/signals.c"), &[]);
    let reply = scene.serve().sh("./a.out").done().says("failures: 0\nFIFO interrupted: 1\nwait interrupted: 1\n");
    if cfg!(target_arch = "x86_64") {
        reply.says("ignored signal: 0\n");
    }
}

#[test]
fn a_parent_sees_its_child_stop_go_on_and_die() {
    let code = "child = subprocess.Popen(['sh', '-c', 'while :; do echo >> ticks; sleep 0.01; done']).pid
while not os.path.exists('ticks'): time.sleep(0.01)
os.kill(child, signal.SIGSTOP)
assert os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]) == signal.SIGSTOP
size = os.path.getsize('ticks')
time.sleep(0.1)
assert os.path.getsize('ticks') == size
os.kill(child, signal.SIGCONT)
assert os.WIFCONTINUED(os.waitpid(child, os.WCONTINUED)[1])
while os.path.getsize('ticks') == size: time.sleep(0.01)
os.kill(child, signal.SIGUSR1)
assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGUSR1";
    Scene::new().serve().sh(&python(code)).done();
}

#[test]
fn a_command_can_trace_its_own_processes() {
    let code = "ptrace = ctypes.CDLL(None).ptrace
TRACEME, ATTACH = 0, 16
for request in TRACEME, ATTACH:
    child = os.fork()
    if child == 0:
        if request == TRACEME and ptrace(TRACEME, 0, 0, 0) == 0: os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(600)
    assert request == TRACEME or ptrace(ATTACH, child, 0, 0) == 0
    assert os.WIFSTOPPED(os.waitpid(child, 0)[1])
    assert f'TracerPid:\\t{os.getpid()}\\n' in open(f'/proc/{child}/status').read()
    os.kill(child, signal.SIGKILL)
assert ptrace(ATTACH, os.getpid(), 0, 0) == -1";
    Scene::new().serve().sh(&python(code)).done();
}

#[test]
fn a_leak_checker_works() {
    let scene = Scene::new();
    let source = "#include <stdlib.h>\nint main(void) { void *volatile p = malloc(77); p = 0; }\n";
    build(&scene, source, &["-fsanitize=address"]);
    scene.serve().sh("./a.out").says("77 byte");
}

#[test]
fn the_log_can_be_switched_off_and_doctor_says_what_follows() {
    let scene = Scene::new();
    let untraced = "grep -q 'TracerPid:.0$' /proc/self/status";
    scene.serve().sh(untraced).says("[Exit code: 1]");
    scene.serve_with(&[("MCP_WRITE_LOG", "off")]).sh(untraced).done();
    let doctor = |settings| String::from_utf8(scene.command(settings).arg("doctor").output().unwrap().stdout).unwrap();
    assert!(doctor(&[]).contains("  in force      writers"));
    assert!(doctor(&[("MCP_WRITE_LOG", "off")]).contains("not known: MCP_WRITE_LOG is off. So a command has all"));
}

#[test]
fn a_server_that_a_command_started_does_without_the_log() {
    let scene = Scene::new();
    let folder = std::path::Path::new(BINARY).parent().unwrap().to_str().unwrap();
    let inner = format!("MCP_STATE_DIR=$HOME/state {BINARY}");
    let command = format!("{inner} doctor; {inner} call run_bash '{}'", json!({"command": "touch ran"}));
    scene.serve_with(&[("MCP_ALLOW_READ", folder)]).sh(&command).done().says("as when a command has started it");
    assert!(scene.has("ran"));
}
