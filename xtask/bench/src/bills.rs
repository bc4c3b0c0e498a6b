//! What a job would cost, by the API's prices and cache rules, and what the model still sees for that money.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use agent_testkit::think;
use anyhow::Result;
use fastrand::Rng;

use crate::{
    measure::Job,
    program::{Program, TASK},
    scratch::Scratch,
    table::{Figure, Unit},
};

/// Sizes of outputs in bytes, each as likely as the others. Most are small and a few are large, as in real work.
pub(crate) const SIZES: [usize; 10] = [400, 900, 1_400, 2_000, 2_700, 3_500, 4_600, 6_400, 9_500, 20_000];
const WORDS: [&str; 12] =
    ["row", "column", "import", "skip", "header", "value", "quote", "field", "reader", "batch", "error", "count"];

pub(crate) fn both(program: &Program) -> Result<Vec<Figure>> {
    let ((short, _), (long, whole)) = (bill(program, 20)?, bill(program, 300)?);
    Ok(vec![
        Figure::new("Simulated bill, 20 steps", Unit::Dollars, short),
        Figure::new("Simulated bill, 300 steps", Unit::Dollars, long),
        Figure::new("Of its requests, those with the task and the last 10 outputs whole", Unit::Share, whole),
    ])
}

/// Dollars, and the share of requests that held the task and the newest ten outputs word for word.
fn bill(program: &Program, steps: usize) -> Result<(f64, f64)> {
    let (scratch, mut random) = (Scratch::new(&[("README.md", "# Importer\n")])?, Rng::with_seed(1));
    let (mut outputs, mut replies) = (Vec::new(), Vec::new());
    fs::create_dir(scratch.project.join("parts"))?;
    for step in 0..steps {
        outputs.push(output(SIZES[random.usize(..SIZES.len())], &mut random));
        fs::write(scratch.project.join(format!("parts/{step}.txt")), format!("{}\n", outputs[step]))?;
        let reply = think(format!("Part {step}.{}", " The cause may lie in this one.".repeat(20))).say("Next part.");
        replies.push(program.shell(reply, &format!("cat parts/{step}.txt")));
    }
    let whole = Arc::new(Mutex::new(0));
    let counter = whole.clone();
    let job = Job::watched(replies, move |step, request| {
        let newest = outputs.iter().take(step).skip(step.saturating_sub(10)).map(String::as_str);
        *counter.lock().expect("no holder panics") += u32::from(newest.chain([TASK]).all(|it| request.contains(it)));
    });
    let measured = job.run(&mut program.command(&scratch, &job.server)?)?;
    let whole = f64::from(*whole.lock().expect("no holder panics"));
    Ok((job.server.bill().dollars(), whole / measured.requests.len() as f64))
}

/// Lines of words that no tidying can shorten.
pub(crate) fn output(bytes: usize, random: &mut Rng) -> String {
    let mut line = || Vec::from_iter((0..10).map(|_| WORDS[random.usize(..WORDS.len())])).join(" ");
    Vec::from_iter((0..bytes.div_ceil(64)).map(|_| line())).join("\n")
}
