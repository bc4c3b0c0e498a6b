//! Measures what tracking adds to a round: `cargo run --release -p agent-patch --example round_cost -- 1000 100000`.

#![allow(clippy::print_stdout)]

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use agent_patch::Snapshots;
use agent_process::Launcher;

const ROUNDS: usize = 21;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = || std::env::vars_os().filter(|(name, _)| name == "PATH");
    for count in std::env::args().skip(1) {
        let (count, scratch) = (count.parse::<usize>()?, tempfile::tempdir()?);
        let tree = scratch.path().canonicalize()?.join("tree");
        let file = |number: usize| tree.join(format!("{}/{}/{number}.txt", number / 1000, number / 20));
        let text = |version: usize| format!("{}version {version}\n", "a line of source code\n".repeat(90));
        for number in 0..count {
            fs::create_dir_all(file(number).parent().ok_or("no folder")?)?;
            fs::write(file(number), text(number % 1000))?;
        }
        let commit =
            "git init -q; sleep 1; git add -A; git -c user.name=a -c user.email=a@b.c -c gc.auto=0 commit -qm files";
        Command::new("sh").args(["-ec", commit]).env_clear().envs(path()).current_dir(&tree).status()?;

        let started = Instant::now();
        let snapshots = Snapshots::open(&tree, &scratch.path().join("private"), &[], Launcher::new(path())).await?;
        println!("{count} files: start {:.1?}", started.elapsed());
        let cases: [(&str, &dyn Fn(usize) -> _); 3] = [
            ("first edit of a file", &file),
            ("later edit", &|_| file(0)),
            ("new file", &|round| file(round).with_extension("new")),
        ];
        for (case, target) in cases {
            let mut times = Vec::new();
            for round in 0..ROUNDS {
                fs::write(target(round), text(count + round + case.len() * 100))?;
                std::thread::sleep(Duration::from_millis(25));
                let started = Instant::now();
                snapshots.take().await?;
                times.push(started.elapsed());
            }
            times.sort();
            println!("  {case}: median {:.1?}, least {:.1?}", times[ROUNDS / 2], times[0]);
        }
    }
    Ok(())
}
