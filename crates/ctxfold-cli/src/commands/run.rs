//! `ctxfold run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::failure::Failure;
use crate::proxy_flags::{ProxyFlags, log_to};
use crate::signals::{Ending, Signals};

/// The variables that clients take their base URL from, with the path that each expects and the
/// provider that it stands for when unset.
const VARIABLES: [(&str, &str, Option<&str>); 5] = [
    ("OPENAI_BASE_URL", "/v1", Some("https://api.openai.com/v1")),
    ("ANTHROPIC_BASE_URL", "", Some("https://api.anthropic.com")),
    ("OPENAI_API_BASE", "/v1", None),
    ("KIMI_BASE_URL", "/v1", None),
    ("KIMI_MODEL_BASE_URL", "/v1", None),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The provider's base URL [default: what each base URL variable says now, else its vendor's]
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
    let store = args.flags.store.path()?;
    start_log(args.log.as_deref(), &store)?;
    let failed = |why: io::Error| Failure::Failed(format!("cannot start the proxy: {why}"));
    let routes = routes(args.upstream.as_deref());
    let mut upstreams: Vec<String> = routes.iter().map(|(.., upstream)| upstream.clone()).collect();
    upstreams.sort();
    upstreams.dedup();

    let mut command = Command::new(&args.command[0]);
    command
        .args(&args.command[1..])
        .env("CTXFOLD_STORE", std::path::absolute(&store).unwrap_or(store));
    for (proxy, upstream) in args.flags.proxies(&upstreams).await?.into_iter().zip(&upstreams) {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        for (variable, path, _) in routes.iter().filter(|(.., own)| own == upstream) {
            command.env(variable, format!("http://{address}{path}"));
        }
        tokio::spawn(proxy.serve(listener, std::future::pending()));
    }
    bypass_web_proxy(&mut command);

    let signals = Signals::new().map_err(failed)?;
    let at_program = |why| Failure::at(Path::new(&args.command[0]), why);
    let status = wait(command.spawn().map_err(at_program)?, signals).await.map_err(at_program)?;
    Ok(exit_code(status))
}

/// Each variable to set, with its path and the upstream behind it.
fn routes(given: Option<&str>) -> Vec<(&'static str, &'static str, String)> {
    let current = |variable| std::env::var(variable).ok().filter(|url| !url.trim().is_empty());
    let route = |(variable, path, vendor): (&'static str, &'static str, Option<&str>)| {
        match (given, current(variable)) {
            (Some(url), _) => Some((variable, path, url.into())),
            (None, Some(url)) => {
                Some((variable, if has_unversioned_path(&url) { "" } else { path }, url))
            }
            // Clients prefer the newer name, so setting it would turn them to the vendor.
            _ if variable == "OPENAI_BASE_URL" && current("OPENAI_API_BASE").is_some() => None,
            _ => Some((variable, path, vendor?.into())),
        }
    };
    VARIABLES.into_iter().filter_map(route).collect()
}

/// A client adds no `/v1` to such a URL, so none may be added for it.
fn has_unversioned_path(url: &str) -> bool {
    let mut segments = url.trim_end_matches('/').split('/').skip(3).peekable();
    segments.peek().is_some()
        && !segments.any(|segment| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]))
}

/// Log lines would tear a full-screen agent's display.
fn start_log(file: Option<&Path>, store: &Path) -> Result<(), Failure> {
    let beside_store = io::stderr().is_terminal().then(|| store.with_file_name("run.log"));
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
