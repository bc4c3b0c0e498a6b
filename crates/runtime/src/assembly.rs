//! From a resolved configuration to an agent.

use std::{sync::Arc, time::Instant};

use agent_compaction::Compaction;
use agent_core::{OutputStore, PermissionPolicy, Tool, ToolSource, turn::ChangeTracker};
use agent_cost_tracker::Ledger;
use agent_permissions::Policy;
use agent_process::Launcher;
use agent_query_loop::{QueryEngine, Settings};
use agent_session::Start;
use agent_tools::{FileTools, Tasks};

use crate::{
    Agent, Controls, Inventory, PluginInfo, SetupError,
    after_turn::AfterTurn,
    agent::Watcher,
    builder::Extensions,
    built_in_tools, checks,
    config::Config,
    error::About,
    github::GithubStep,
    hooks,
    mcp::{self, Declared, Mcp, Starter},
    models::{Connector, Lineup, Stack},
    permissions,
    project::{Given, Project},
    protect::Protect,
    recording::{self, Tape},
    sandbox,
    sessions::{Session, UnusedFork},
    toolbox::{Selection, Toolbox},
    working_tree::LocalTree,
    workshop::{Role, Workshop},
};

/// Runs work that touches the file system off the async runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(
    config: &Arc<Config>,
    work: impl FnOnce(&Config) -> Result<T, SetupError> + Send + 'static,
) -> Result<T, SetupError> {
    let config = config.clone();
    tokio::task::spawn_blocking(move || work(&config)).await.about("the set-up")?
}

pub(crate) async fn discover_project(config: &Arc<Config>) -> Result<Project, SetupError> {
    let (given, folders) =
        blocking(config, |config| Ok((Given::read(config)?, permissions::added_folders(config)?))).await?;
    Project::discover(config, given, &folders).await
}

pub(crate) async fn assemble(
    config: Arc<Config>,
    extensions: Extensions,
    started: Instant,
) -> Result<Agent, SetupError> {
    let deadline = config.options.timeout.and_then(|timeout| started.checked_add(timeout));
    let project = Arc::new(discover_project(&config).await?);
    let mut settings = config.loop_settings(project.persona.as_ref())?;
    let answer_tool = blocking(&config, built_in_tools::structured_output).await?;

    let lineup = Lineup::of(&config, project.persona.as_ref())?;
    let shared = extensions.shared.clone().unwrap_or_default();
    let (client, catalog, ledger) = (shared.client(&config).await?, lineup.catalog(&config), Ledger::default());
    let secrets = config.secrets.clone();
    let mut telemetry = crate::telemetry::start(&config, &client, &lineup)?;
    let launcher = Launcher::new(config.child_environment(&lineup.providers()));
    let (providers, credential_source) = match recording::provider(&config).or(extensions.provider.clone()) {
        Some(provider) => (provider, "none"),
        None => {
            let connector = Connector { config: &config, client: &client, catalog: &catalog, launcher: &launcher };
            lineup.route(&connector).map(|(router, connection)| (router, connection.credential))?
        }
    };
    let budget = shared.budget_within(config.options.max_budget);
    let stack = Stack { catalog: catalog.clone(), ledger: ledger.clone(), budget, gate: shared.gate, deadline };
    let model = stack.around(providers, &lineup, &config)?;

    crate::sessions::check_dropped_turn(&config).await?;
    let mut session = Session::open(&config, extensions.mirror.clone()).await?;
    let fork = UnusedFork::of(&session);
    let (found, outputs) = (project.clone(), session.outputs.clone());
    let (unconfined, earlier) = (launcher.clone(), session.history.state());
    let has_work = !earlier.work.is_empty() || earlier.baseline.is_some();
    let (sandbox, policy, (hooks, hook_notices), declared, tracking) = blocking(&config, move |config| {
        let sandbox = sandbox::build(config, outputs.folder())?;
        let policy = permissions::policy(config, &found, outputs.folder(), sandbox.as_ref())?;
        let declared = Declared::read(config, &found, &unconfined)?;
        let tracker = checks::tracker(config, &unconfined, sandbox.as_ref(), outputs, policy.mode(), has_work)?;
        let tracker = tracker.map(|tracker| Arc::new(tracker) as Arc<dyn ChangeTracker>);
        let protect = Protect::new(config, tracker.clone())?;
        let hooks = hooks::runner(config, &found, &policy, unconfined)?;
        Ok((sandbox, policy, hooks, declared, (tracker, protect)))
    })
    .await?;
    let mcp_starter = Starter::new(&launcher, &client, session.outputs.clone(), session.id, &extensions);
    let mcp = Mcp::start(&config, declared, &mcp_starter)?;
    mcp.await_required(deadline).await?;
    let source = mcp.extension().map(|servers| servers as Arc<dyn ToolSource>);
    let confined = sandbox.map_or_else(|| launcher.clone(), |sandbox| launcher.sandboxed(sandbox));
    session.notices.extend(sandbox::withheld_notice(&launcher, &confined));

    let (tasks, hooks) = (Tasks::new(), Arc::new(hooks));
    let mut built_in = built_in_tools::shell(&config, &confined, session.outputs.clone(), &tasks)?;
    built_in.extend(built_in_tools::web_fetch(&client, &policy));
    let approver = extensions.approver.or(mcp.approver(&config)?);
    settings.reopen_questions = approver.is_some() && session.journal.is_some();
    let compactor = Arc::new(compaction(&config, session.outputs.clone())?);
    // The last step that can fail, since it replaces an earlier recording.
    let tape = Tape::open(&config, model, session.outputs.folder()).await?;
    let model = tape.aside();
    fork.keep();
    built_in.extend(built_in_tools::web_search(&config, &model, &lineup));

    let files = FileTools::new();
    let workshop = Arc::new(Workshop {
        context: project.context(&config, confined.clone(), policy.read_filter()),
        compactor,
        toolbox: Toolbox { files, built_in, callers: extensions.tools, source },
        mcp: mcp.extension(),
        mcp_starter,
        hooks: hooks.clone(),
        approver,
        journal: session.journal.clone(),
        tasks: tasks.clone(),
        tape: tape.clone(),
        config,
        project,
        catalog,
        model,
        ledger,
        confined,
        deadline,
    });
    let small_model = lineup.small_model(&workshop.config);
    session.notices.extend(policy.notices().iter().cloned().chain(hook_notices).chain(mcp.notices));
    session.notices.extend(telemetry.iter_mut().flat_map(|telemetry| telemetry.notices.drain(..)));
    let engine = main_engine(&workshop, settings, policy, session, answer_tool, tracking, &small_model);
    let inventory = Arc::new(inventory(&workshop, credential_source));
    let step = GithubStep::of(&workshop.config.environment).filter(|_| workshop.config.options.github_step);
    let initial_prompt = workshop.project.persona.as_ref().and_then(|agent| agent.initial_prompt.clone());
    Ok(Agent {
        controls: Controls {
            handle: engine.handle(),
            inventory,
            tasks,
            hooks,
            #[cfg(feature = "mcp")]
            mcp: mcp.servers,
            secrets,
            model: workshop.model.clone(),
        },
        after_turn: AfterTurn::new(workshop, small_model),
        watcher: Watcher::new(telemetry, step),
        launcher,
        engine,
        tape,
        initial_prompt,
    })
}

fn compaction(config: &Config, store: Arc<dyn OutputStore>) -> Result<Compaction, SetupError> {
    let compaction = Compaction::default()
        .store(store)
        .automatic(!config.environment.is_on("DISABLE_AUTO_COMPACT"))
        .economy(!config.options.full_context);
    Ok(match config.environment.parse("BASH_MAX_OUTPUT_LENGTH")? {
        Some(characters) => compaction.result_limit(characters),
        None => compaction,
    })
}

fn main_engine(
    workshop: &Arc<Workshop>,
    settings: Settings,
    policy: Policy,
    session: Session,
    answer_tool: Option<Arc<dyn Tool>>,
    (tracker, protect): (Option<Arc<dyn ChangeTracker>>, Option<Protect>),
    small_model: &str,
) -> QueryEngine {
    let Workshop { config, project, .. } = &**workshop;
    let tools = Selection::of(config).narrowed(project.persona.as_ref().and_then(mcp::tools_of).as_deref());
    let tape = workshop.tape.clone();
    let role = Role {
        model: tape.conversation(None),
        settings,
        policy,
        tools,
        hooks: workshop.hooks.clone(),
        own_servers: None,
        depth: 0,
        handle: Arc::default(),
    };
    let mut engine = workshop
        .engine(&role, workshop.context.clone(), answer_tool)
        .session_id(session.id)
        .review_end(move |end| tape.end_turn(end))
        .working_tree(Arc::new(LocalTree::new(workshop)))
        .partial_events(config.options.partial_events);
    if !matches!(session.start, Start::New) {
        config.secrets.expect_unknown_masks();
    }
    engine = match session.start {
        Start::New => engine,
        Start::Forked => engine.fork(session.history),
        _ => engine.resume(session.history),
    };
    if let Some(journal) = session.journal {
        engine = engine.journal(journal);
    }
    for check in checks::final_checks(workshop, protect) {
        engine = engine.final_check(check);
    }
    if let Some(tracker) = tracker {
        engine = engine.change_tracker(tracker);
    }
    if config.options.patch.is_some() {
        engine = engine.time_after_deadline(checks::PATCH_TIME);
    }
    if config.opted_in(|settings| settings.tool_use_summaries) {
        engine = engine.tool_summaries(small_model);
    }
    let ignored = config.ignored.iter().filter(|ignored| ignored.worth_a_notice).map(ToString::to_string);
    let notices = ignored.chain(project.notices.iter().cloned()).chain(session.notices);
    let engine = notices.fold(engine, |engine, notice| engine.notice(notice)).build();
    role.handle.get_or_init(|| engine.handle());
    engine
}

fn inventory(workshop: &Workshop, credential_source: &str) -> Inventory {
    let Project { library, agents, output_style, .. } = &*workshop.project;
    Inventory {
        credential_source: credential_source.to_owned(),
        catalog: workshop.catalog.clone(),
        compacts_automatically: !workshop.config.environment.is_on("DISABLE_AUTO_COMPACT"),
        agents: agents.clone(),
        skills: library.skill_names().map(str::to_owned).collect(),
        plugins: library
            .plugins()
            .iter()
            .map(|plugin| PluginInfo { name: plugin.name.clone(), path: plugin.path.clone() })
            .collect(),
        output_style: output_style.clone(),
        output_styles: ["default"].into_iter().chain(library.output_style_names()).map(str::to_owned).collect(),
    }
}
