//! The `agent` program: flags to options, signals, progress and the exit code.

mod args;
mod batch;
mod demo;
mod exit;
mod failure;
mod generate;
mod github;
mod host;
mod inspect;
mod logging;
mod progress;
mod prompt;
mod review;
mod run;
mod sandbox;
mod shutdown;
mod stderr;
mod verify;

use agent_process::Guard;
use agent_runtime::SetupError;
use args::{Cli, Command, InputFormat};

fn main() {
    let cli = Cli::read();
    let guard = Guard::install(|name| name.to_str().is_some_and(agent_runtime::holds_secret));
    if let Err(error) = &guard {
        stderr::print(&format!(
            "cannot track this run's child processes ({error}): one that detaches itself may outlive the run, and so \
             may any of them if the run is killed"
        ));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = match &runtime {
        Ok(runtime) => runtime.block_on(dispatch(cli)),
        Err(error) => Err(SetupError::new("cannot start", error)),
    };
    let code = outcome.unwrap_or_else(|error| {
        stderr::print(&error.to_string());
        exit::of_setup_error(&error)
    });
    // Drops the tasks, and with them any child, without waiting for a thread that is blocked on stdin or stdout.
    if let Ok(runtime) = runtime {
        runtime.shutdown_background();
    }
    drop(guard);
    std::process::exit(code.into());
}

async fn dispatch(cli: Cli) -> Result<u8, SetupError> {
    if let Some(what) = cli.generate.filter(|_| !cli.version) {
        return Ok(generate::print(what));
    }
    match cli.command {
        _ if cli.version => inspect::version(),
        Some(Command::Sessions { session_dir, json }) => inspect::sessions(session_dir, json).await,
        Some(Command::Verify(args)) => verify::run(*args).await,
        Some(Command::Report(args)) => inspect::report(args).await,
        Some(Command::Batch(args)) => batch::dispatch(*args).await,
        Some(Command::Review(args)) => review::run(*args).await,
        Some(Command::Sandbox(args)) => sandbox::run(*args).await,
        Some(Command::Demo) => demo::run().await,
        Some(Command::Config { check: true, engine }) => inspect::check(engine.into_options()?).await,
        Some(Command::Config { engine, .. }) => inspect::config(engine.into_options()?).await,
        None if cli.io.host.input_format == InputFormat::StreamJson => {
            host::serve(cli.prompt, &cli.io, cli.engine.into_options()?).await
        }
        None => run::run(cli.prompt, &cli.io, cli.engine.into_options()?).await,
    }
}
