//! `ctxfold run`.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::agents::Launch;
use crate::failure::Failure;
use crate::proxy_flags::{ProxyFlags, log_to};
use crate::signals::{Ending, Signals};
use crate::store_flag::Place;
use crate::terminal::tell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The provider's base URL [default: each one that the command would have used]
    #[arg(long, value_name = "URL", env = "CTXFOLD_UPSTREAM", hide_env_values = true)]
    upstream: Option<String>,

    /// Append the proxy's log here [default: standard error, or on a terminal run.log beside the store]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// The command, after --
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    flags: ProxyFlags,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let store = args.flags.store.place()?;
    start_log(args.log.as_deref(), &store)?;
    let failed = |why: io::Error| Failure::Failed(format!("cannot start the proxy: {why}"));
    let launch = Launch::new(&args.command, args.upstream.as_deref()).await?;
    let upstreams: BTreeSet<_> = launch.routes.iter().map(|route| route.upstream.clone()).collect();
    let upstreams = Vec::from_iter(upstreams);

    let (mut roots, mut uses) = (HashMap::new(), Vec::new());
    for (proxy, upstream) in args.flags.proxies(&upstreams).await?.into_iter().zip(upstreams) {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        roots.insert(upstream, format!("http://{}", listener.local_addr().map_err(failed)?));
        uses.push(proxy.watch_use());
        tokio::spawn(proxy.serve(listener, std::future::pending()));
    }
    let mut command = launch.command(|upstream| roots[upstream].clone());
    point_to_folds(&mut command, &store, roots.values().next());
    bypass_web_proxy(&mut command);

    let signals = Signals::new().map_err(failed)?;
    let at_program = |why| Failure::at(Path::new(&args.command[0]), why);
    let status = wait(command.spawn().map_err(at_program)?, signals).await.map_err(at_program)?;
    if launch.is_agent() && !uses.iter().any(|was_used| was_used()) {
        tell(format_args!(
            "warning: no request came through the proxy. If the agent did call a model, set its \
             base URL to that of `ctxfold serve`"
        ));
    }
    Ok(exit_code(status))
}

/// Log lines would tear a full-screen agent's display.
fn start_log(file: Option<&Path>, store: &Place) -> Result<(), Failure> {
    let beside_store = io::stderr().is_terminal().then(|| store.beside("run.log").ok()).flatten();
    let Some(path) = file.map(Into::into).or(beside_store) else {
        log_to(io::stderr);
        return Ok(());
    };
    let open = || {
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        File::options().create(true).append(true).open(&path)
    };
    log_to(open().map_err(|why| Failure::at(&path, why))?);
    Ok(())
}

/// For `ctxfold mcp`. An agent may print its environment, and the database's password opens every
/// caller's conversations, so for PostgreSQL the way to the folds is a proxy.
fn point_to_folds(command: &mut Command, store: &Place, proxy: Option<&String>) {
    match store {
        Place::File(path) => command
            .env("CTXFOLD_STORE", std::path::absolute(path).as_ref().unwrap_or(path))
            .env_remove("CTXFOLD_PROXY"),
        Place::Postgres { .. } => command
            .envs(proxy.map(|root| ("CTXFOLD_PROXY", root)))
            .env_remove("CTXFOLD_STORE")
            .env_remove("PGPASSWORD"),
    };
}

/// A company's web proxy cannot reach ours on loopback.
fn bypass_web_proxy(command: &mut Command) {
    let names = ["no_proxy", "NO_PROXY"];
    let listed =
        names.iter().find_map(|name| std::env::var(name).ok().filter(|hosts| !hosts.is_empty()));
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
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}
