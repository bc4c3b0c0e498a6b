//! What a job with slow tests costs, on a simulated clock.

use std::time::Duration;

use agent_core::ToolOutput;
use agent_runtime::{Builder, Environment};
use agent_testkit::{FnTool, ScriptedModel, say, think};
use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;

use crate::{
    bills::{SIZES, output},
    program::{MODEL, TASK},
    table::Findings,
};

const STEPS: u64 = 40;
const WAIT: Duration = Duration::from_secs(7 * 60);
/// The most that the job may cost, as a share of its bill with a cache that is left to expire, as in 0.1.0.
const MAX_SHARE: f64 = 0.6;

pub(crate) fn measure() -> Result<Findings> {
    let (kept, expired) = (bill(true)?, bill(false)?);
    let result = format!("${kept:.3}, and ${expired:.3} if the cache is left to expire: {:.2} times", kept / expired);
    ensure!(kept <= expired * MAX_SHARE, "the job with waits costs {result}, and the limit is {MAX_SHARE}");
    Ok(vec![("Simulated bill, 40 steps of which every eighth takes 7 minutes".to_owned(), result)])
}

fn bill(keeps_cache: bool) -> Result<f64> {
    let step = |number| {
        let thinking = format!("Part {number}.{}", " The cause may lie in this one.".repeat(20));
        think(thinking).say("Next part.").call("Step", json!({"number": number}))
    };
    let model = ScriptedModel::new((1..=STEPS).map(step).chain([say("Done.")]));
    let model = if keeps_cache { model.with_cache_refreshes() } else { model };
    let tool = FnTool::new_async("Step", |input, _| async move {
        let number = input["number"].as_u64().unwrap_or_default();
        if number.is_multiple_of(8) {
            tokio::time::sleep(WAIT).await;
        }
        ToolOutput::text(output(SIZES[number as usize * 7 % SIZES.len()], &mut Rng::with_seed(number)))
    });

    let folder = tempfile::tempdir()?;
    let mut builder = Builder::new(folder.path(), Environment::default()).model(model.clone()).tool(tool);
    let options = builder.options_mut();
    (options.model, options.allowed_tools) = (Some(MODEL.to_owned()), vec!["Step".to_owned()]);
    options.no_session_persistence = true;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let result = runtime.block_on(async { anyhow::Ok(builder.build().await?.ask(TASK).await) })?;
    ensure!(result.is_success() && u64::from(result.rounds) == STEPS + 1, "the job did not finish: {result:?}");
    ensure!(result.cost.total() == Some(model.bill()), "the reported cost is not the bill");
    Ok(model.bill().dollars())
}
