//! Builds the parts from a resolved `Config`, and joins them into an `Agent`.

use std::sync::Arc;

use agent_core::{Approver, Model, PermissionPolicy, Tool, off_thread};
use agent_tools::Tasks;

use crate::{
    Agent, Controls, Inventory, SetupError, Shared,
    agent::EventWatcher,
    config::Config,
    engine::EngineFactory,
    flag_settings::FlagSettings,
    recording::{RecordReplay, RecordingConfig},
    sandbox::{Commands, RefusedHosts},
    sessions::{ForkGuard, Mirror},
    situation::Situation,
    tools::ToolDependencies,
};

/// The parts that a Rust caller gives to the `Builder`.
#[derive(Clone, Default)]
pub(crate) struct CallerParts {
    pub model: Option<Arc<dyn Model>>,
    pub tools: Vec<Arc<dyn Tool>>,
    pub approver: Option<Arc<dyn Approver>>,
    #[cfg(feature = "mcp")]
    pub mcp: crate::mcp::McpCallbacks,
    pub mirror: Option<Mirror>,
    pub shared: Shared,
}

pub(crate) async fn assemble(config: Config, caller: CallerParts) -> Result<Agent, SetupError> {
    let mut notices = config.notices();
    let (project, limits, launcher) = (config.project, config.limits, config.launcher);

    // The model. No request is sent yet.
    let client = caller.shared.client(config.network).await?;
    let substitute = config.recording.as_ref().and_then(RecordingConfig::offline_model).or(caller.model);
    let attempts = config.models.selection.attempts.clone();
    let models = config.models.build(&client, substitute, &caller.shared, limits)?;
    #[cfg(feature = "telemetry")]
    let telemetry = crate::telemetry::start(config.telemetry, &client, models.urls);
    #[cfg(feature = "telemetry")]
    let trace = telemetry.as_ref().and_then(agent_telemetry::Telemetry::trace);
    #[cfg(not(feature = "telemetry"))]
    let trace = None;

    // The session.
    let mut session = config.session.open(caller.mirror).await?;
    let fork = ForkGuard::new(&session);
    let (outputs, was_tracked) = (session.outputs.clone(), session.has_tracked_changes());
    notices.append(&mut session.notices);

    // Where commands run. `--setup` comes first, since what follows reads the tree that it leaves.
    let saved_outputs = Some(outputs.folder().to_owned());
    let mut commands =
        Commands::start(&launcher.subshell(), config.sandbox, config.setup, saved_outputs, &client, limits).await?;
    commands.set_up().await?;
    notices.append(&mut commands.take_notices());
    let sandboxed = commands.launcher().clone();

    // What permits and checks the model's work.
    let tasks = Tasks::new();
    let (sandboxed, situation, policy, hooks, checks, mut notices) = off_thread({
        let (project, launcher, outputs) = (project.clone(), launcher.clone(), outputs.clone());
        let (hook_settings, env_file, tasks) = (config.hooks.clone(), config.env_file.clone(), tasks.clone());
        move || {
            let situation = config.situation.map(|situation| situation.build(&sandboxed));
            let scratch = situation.as_ref().and_then(Situation::scratch_folder);
            let (permissions, checks) =
                (config.permissions.with_scratch_folder(scratch.clone()), config.checks.leaving_out(scratch));
            let policy = permissions.build(outputs.folder(), sandboxed.sandbox(), &mut notices)?;
            let hooks = hook_settings.build(&project, &policy, launcher.clone(), &mut notices)?;
            let hooks = Arc::new(hooks.env_files(env_file.build(&sandboxed)));
            project.create_data_folders(&mut notices);
            let checks = checks.build(&launcher, &sandboxed, outputs, was_tracked, tasks, hooks.clone())?;
            Ok::<_, SetupError>((sandboxed, situation, policy, hooks, checks, notices))
        }
    })
    .await?;
    notices.extend(config.env_file.load(&sandboxed).await);

    let checks = checks.with_attempts(attempts, models.share);

    // The MCP servers.
    #[cfg(feature = "mcp")]
    let mcp = config.mcp.start(&client, &session, caller.mcp, limits).await?;
    #[cfg(feature = "mcp")]
    let (servers, approver) = (Some(mcp.tool_servers()), caller.approver.or(mcp.approver()?));
    #[cfg(not(feature = "mcp"))]
    let (servers, approver) = (None, caller.approver);

    // This is the last step that can fail, because it replaces an earlier recording.
    let scratch = situation.as_ref().and_then(Situation::scratch_folder);
    let recording = config.recording.map(|recording| recording.with_scratch_folder(scratch));
    let recording = RecordReplay::open(recording, models.model, outputs.folder()).await?;
    let side_model = recording.side_model();
    fork.keep();

    // The tools and the main conversation's engine.
    let dependencies = ToolDependencies {
        launcher: &sandboxed,
        client: &client,
        policy: &policy,
        model: &side_model,
        outputs: &outputs,
        tasks: &tasks,
    };
    let inventory = Inventory::new(&project, &models.catalog, models.credential_source, config.compaction.automatic);
    let secrets = config.engine.secrets.clone();
    let home = config.engine.home.clone();
    let factory = EngineFactory {
        toolbox: config.tools.build(&dependencies, caller.tools),
        context: config.context.build(sandboxed.clone(), policy.read_filter()),
        compactor: Arc::new(config.compaction.build(outputs)),
        config: config.engine,
        hook_settings: config.hooks,
        catalog: models.catalog,
        ledger: models.ledger,
        budget: models.budget,
        situation,
        journal: session.journal.clone(),
        recording: recording.clone(),
        project: project.clone(),
        tasks: tasks.clone(),
        launcher: sandboxed,
        #[cfg(feature = "mcp")]
        mcp: mcp.starter,
        servers,
        approver,
        limits,
        trace,
    };
    let flag_settings = Arc::new(FlagSettings::new(policy.clone(), config.managed_keys));
    let engine = factory.into_main_engine(policy, hooks.clone(), session, checks, notices);

    Ok(Agent {
        controls: Controls {
            handle: engine.handle(),
            inventory: Arc::new(inventory),
            #[cfg(feature = "mcp")]
            mcp: mcp.servers,
            #[cfg(feature = "mcp")]
            dynamic_mcp: mcp.dynamic,
            model: side_model.clone(),
            flag_settings,
            tasks,
            hooks,
            secrets,
        },
        watcher: EventWatcher {
            #[cfg(feature = "telemetry")]
            telemetry,
            jobs_due: false,
            refused_hosts: RefusedHosts::of(&commands),
        },
        after_turn: config.after_turn.build(side_model, limits),
        initial_prompt: project.main_agent.as_ref().and_then(|agent| agent.initial_prompt.clone()),
        home,
        engine,
        launcher,
        _commands: commands,
        recording,
    })
}
