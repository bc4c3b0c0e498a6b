//! Runs a copy of this program under a guard, and ends it in each way that a program can end.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    process::{Command, Stdio},
    time::Duration,
};

use agent_process::Guard;

const SECRET: &str = "dummy-secret-value";

fn main() {
    if env::args().any(|argument| argument == "guarded") {
        guarded();
    } else if cfg!(target_os = "linux") {
        for ending in ["return", "exit", "kill"] {
            nothing_outlives_the_program(ending);
        }
    }
}

/// Leaves behind a process with a new session, no parent and no environment, and prints its id.
fn guarded() {
    let _guard = Guard::install(|name| name == "TOKEN").unwrap();
    assert_eq!(env::var("TOKEN").unwrap(), SECRET);
    let script = "(env -i setsid sh -c 'echo $$; exec sleep 600 >/dev/null' </dev/null &)";
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
    let mut ending = String::new();
    std::io::stdin().read_to_string(&mut ending).unwrap();
    if ending == "exit" {
        std::process::exit(0);
    }
}

fn nothing_outlives_the_program(ending: &str) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("guarded").env_clear().envs([("PATH", "/usr/bin:/bin"), ("TOKEN", SECRET)]);
    let mut program = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut daemon = String::new();
    BufReader::new(program.stdout.take().unwrap()).read_line(&mut daemon).unwrap();
    let is_alive = || fs::read_to_string(format!("/proc/{}/stat", daemon.trim())).is_ok_and(|s| !s.contains(") Z "));
    assert!(!daemon.is_empty() && is_alive());
    assert!(!fs::read_to_string(format!("/proc/{}/environ", program.id())).unwrap_or_default().contains(SECRET));

    match ending {
        "kill" => program.kill().unwrap(),
        _ => program.stdin.take().unwrap().write_all(ending.as_bytes()).unwrap(),
    }
    assert_eq!(program.wait().unwrap().success(), ending != "kill");
    let has_ended = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        !is_alive()
    });
    assert!(has_ended, "a process outlived `{ending}`");
    assert!(bystander.wait().unwrap().success());
}
