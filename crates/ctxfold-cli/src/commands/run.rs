//! `ctxfold run`.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use ctxfold::internal::{Origin, open_private, tighten};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tracing_appender::non_blocking::WorkerGuard;

use crate::agents::{Api, Launch, RecallServer, Takeover, UNDER_RUN};
use crate::failure::Failure;
use crate::logging::log_to;
use crate::owner::owner;
use crate::proxy_flags::ProxyFlags;
use crate::savings::{self, Published, Savings};
use crate::settings::parse_switch;
use crate::signals::{Ending, Signals};
use crate::store_flag::Place;
use crate::terminal::tell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Send one API's requests, with their key, to this base URL. The others go where they would have
    #[arg(long, value_name = "URL", env = "CTXFOLD_UPSTREAM", hide_env_values = true)]
    upstream: Option<String>,

    /// The API that --upstream takes over [default: the one that a known agent uses, else openai]
    #[arg(long, value_name = "API", env = "CTXFOLD_UPSTREAM_API", requires = "upstream")]
    upstream_api: Option<Api>,

    /// Append the proxy's log here [default: standard error, or on a terminal run.log beside the store]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// Do not give a known agent the recall tool
    #[arg(long, env = "CTXFOLD_NO_RECALL", value_parser = parse_switch)]
    no_recall: bool,

    /// The command, after --
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    flags: ProxyFlags,
}

pub(crate) async fn run(args: Args, program: Option<&Path>) -> Result<u8, Failure> {
    let store = args.flags.store.place()?;
    let _log = start_log(args.log.as_deref(), &store)?;
    let failed = |why: io::Error| Failure::Failed(format!("cannot start the proxy: {why}"));
    let takeover = args.upstream.as_deref().map(|url| Takeover { url, api: args.upstream_api });
    let launch = Launch::new(&args.command, takeover).await?;
    let upstreams: BTreeSet<_> = launch.routes.iter().map(|route| route.upstream.clone()).collect();
    let upstreams = Vec::from_iter(upstreams);

    let mut owner = owner(&store, launch.has_urls_on_command_line())?;
    owner.agent = Some(launch.running.clone());
    let folder =
        std::env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok());
    owner.origin = Origin { agent: Some(launch.name()), folder };
    let proxies = args.flags.proxies(&upstreams, Some(&owner)).await?;
    let savings = Arc::new(Savings::watch(
        &proxies,
        owner.origin.clone(),
        None,
        args.flags.store.for_other_command()?,
    ));
    let published = Published::start(&store, {
        let savings = Arc::clone(&savings);
        move || savings()
    });
    let folds = proxies.iter().any(|proxy| !proxy.config().proxy.shadow);
    let can_recall = launch.takes_recall
        && !args.no_recall
        && proxies.iter().any(|proxy| proxy.config().proxy.keep_messages);
    let (mut roots, mut uses, mut warnings) = (HashMap::new(), Vec::new(), Vec::new());
    for (proxy, upstream) in proxies.into_iter().zip(upstreams) {
        for route in launch.routes.iter().filter(|route| route.upstream == upstream) {
            let source = route.source.as_ref().map(|file| format!(", as {} says", file.display()));
            let (place, url, source) = (&route.place, proxy.upstream(), source.unwrap_or_default());
            tell(format_args!("ctxfold: {place} leads through ctxfold to {url}{source}"));
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        roots.insert(upstream, format!("http://{address}{}", owner.prefix));
        uses.push(proxy.watch_use());
        warnings.push(proxy.watch_warning());
        tokio::spawn(proxy.serve(listener, std::future::pending()));
    }
    tell_what_is_left_alone(&launch);
    if let Some(why) = &launch.running.caveat {
        tell(format_args!("ctxfold: the agent's own compaction may come first, because {why}."));
    }
    if roots.is_empty() {
        tell("ctxfold: nothing will be compacted. Name the command's provider with --upstream.");
    }
    let way = way_to_folds(&store, roots.values().next());
    let recall = can_recall.then(|| recall_server(program?, way.clone())).flatten();
    let (mut command, _files) =
        launch.command(|upstream| roots[upstream].clone(), recall.as_ref())?;
    command.env_remove("CTXFOLD_STORE").env_remove("CTXFOLD_PROXY").envs(way);
    if let Place::Postgres { .. } = store {
        command.env_remove("PGPASSWORD");
    }
    command.envs(published.as_ref().map(|own| (savings::VARIABLE, &own.path)));
    command.envs(folds.then_some((UNDER_RUN, "1")));
    bypass_web_proxy(&mut command, &launch);
    // A `run` that the command starts may be for another provider's key.
    command.env_remove("CTXFOLD_UPSTREAM").env_remove("CTXFOLD_UPSTREAM_API");

    let signals = Signals::new().map_err(failed)?;
    let at_program = |why| Failure::at(Path::new(&args.command[0]), why);
    let child = command.spawn().map_err(at_program)?;
    // Only now, so that the command keeps the limit that it would have had.
    crate::resources::allow_many_connections();
    let status = wait(child, signals).await.map_err(at_program)?;
    if uses.iter().any(|was_used| was_used()) {
        tell(format_args!("ctxfold: {}", savings().receipt()));
    } else if !launch.is_agent() {
        tell("ctxfold: no request came through the proxy, so nothing was folded.");
    } else {
        // A full-screen agent hides what was said at the start.
        tell_what_is_left_alone(&launch);
        tell(format_args!(
            "warning: no request came through the proxy. If the agent did call a model, set its \
             base URL to that of `ctxfold serve`"
        ));
    }
    warnings.iter().filter_map(|last| last()).for_each(|why| tell(format_args!("warning: {why}.")));
    Ok(exit_code(status))
}

fn tell_what_is_left_alone(launch: &Launch) {
    for (place, why) in &launch.left_alone {
        tell(format_args!("ctxfold: {place} is left alone, because {why}."));
    }
}

/// Log lines would tear a full-screen agent's display.
fn start_log(file: Option<&Path>, store: &Place) -> Result<WorkerGuard, Failure> {
    let beside_store = io::stderr().is_terminal().then(|| store.beside("run.log").ok()).flatten();
    let Some(path) = file.map(Into::into).or(beside_store) else {
        return Ok(log_to(io::stderr()));
    };
    let file = open_private(File::options().create(true).append(true), &path);
    let file = file.and_then(|file| tighten(&path).map(|()| file));
    Ok(log_to(file.map_err(|why| Failure::at(&path, why))?))
}

/// The variable for `ctxfold mcp`. An agent may print its environment, and the database's password opens
/// every caller's conversations, so for PostgreSQL the way to the folds is a proxy.
fn way_to_folds(store: &Place, proxy: Option<&String>) -> Option<(&'static str, OsString)> {
    Some(match store {
        Place::File(path) => {
            ("CTXFOLD_STORE", std::path::absolute(path).unwrap_or(path.clone()).into())
        }
        Place::Postgres { .. } => ("CTXFOLD_PROXY", proxy?.into()),
    })
}

/// `None` if a path is not text, which no agent's settings could hold.
fn recall_server(program: &Path, way: Option<(&'static str, OsString)>) -> Option<RecallServer> {
    let (name, value) = way?;
    Some(RecallServer {
        program: program.to_str()?.into(),
        variables: [(name, value.into_string().ok()?)].into(),
    })
}

/// A company's web proxy cannot reach ours on loopback.
fn bypass_web_proxy(command: &mut Command, launch: &Launch) {
    let names = ["no_proxy", "NO_PROXY"];
    let listed = names.iter().find_map(|name| launch.env_files.variable(name));
    if listed.as_deref() != Some("*") {
        let hosts = listed.map_or("127.0.0.1".into(), |hosts| format!("{hosts},127.0.0.1"));
        command.envs(names.map(|name| (name, &hosts)));
    }
}

async fn wait(mut child: Child, mut signals: Signals) -> io::Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return status,
            ending = signals.next() => pass_on(ending, &child),
        }
    }
}

/// A terminal's Ctrl-C reaches the command by itself, and agents take a second to mean "quit".
#[cfg(unix)]
fn pass_on(ending: Ending, child: &Child) {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = match ending {
        Ending::Interrupt if File::open("/dev/tty").is_ok() => return,
        Ending::Interrupt => Signal::INT,
        Ending::Terminate => Signal::TERM,
    };
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, signal);
    }
}

#[cfg(not(unix))]
fn pass_on(_ending: Ending, _child: &Child) {}

/// As shells do, a command that a signal ended gives 128 and the signal's number.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
