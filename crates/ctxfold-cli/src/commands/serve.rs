//! `ctxfold serve`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::retention_time;
use ctxfold_proxy::Proxy;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::logging::log_to;
use crate::proxy_flags::ProxyFlags;
use crate::savings::{Published, Savings};
use crate::signals::Signals;

/// How long replies under way may go on after a signal.
const DRAIN: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The provider's base URL, with or without /v1
    #[arg(long, value_name = "URL", env = "CTXFOLD_UPSTREAM", hide_env_values = true)]
    upstream: String,

    /// Send the requests for Anthropic's API here instead, so that one proxy serves two providers
    #[arg(long, value_name = "URL", env = "CTXFOLD_ANTHROPIC_UPSTREAM", hide_env_values = true)]
    anthropic_upstream: Option<String>,

    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "CTXFOLD_LISTEN", default_value = "127.0.0.1:8484")]
    listen: String,

    #[command(flatten)]
    flags: ProxyFlags,
}

pub(crate) async fn run(mut args: Args) -> Result<(), Failure> {
    let _log = log_to(io::stderr());
    crate::resources::allow_many_connections();
    let failed = |why: io::Error| {
        let message = format!("cannot serve on {}: {why}", args.listen);
        if why.kind() == io::ErrorKind::InvalidInput {
            Failure::Usage(message)
        } else {
            Failure::Failed(message)
        }
    };
    // Whoever listens on a name means to be reached by it.
    let name = args.listen.rsplit_once(':').map(|(name, _)| name).filter(|name| !name.is_empty());
    args.flags.allow_host.extend(name.map(Into::into));
    let upstreams = Vec::from_iter([args.upstream].into_iter().chain(args.anthropic_upstream));
    let proxies = args.flags.proxies(&upstreams, None).await?;
    let upstreams = Vec::from_iter(proxies.iter().map(Proxy::upstream));
    let proxy = proxies.into_iter().reduce(Proxy::with_anthropic).expect("there is an upstream");
    let mut signals = Signals::new().map_err(failed)?;
    let address = args
        .listen
        .trim_start_matches(':')
        .parse()
        .map_or(args.listen.clone(), |port: u16| format!("127.0.0.1:{port}"));
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    if let Some(upstream) = upstreams.iter().find(|upstream| leads_to(upstream, address)) {
        return Err(Failure::Usage(format!(
            "--upstream is {upstream}, which is this proxy: give the provider's URL"
        )));
    }
    let mode = &proxy.config().proxy;
    tracing::info!(
        store = args.flags.store.place()?.to_string(),
        shared = mode.shared,
        keep_messages = mode.keep_messages,
        retention_seconds = retention_time(mode.retention).map(|time| time.as_secs()),
        shadow = mode.shadow,
        "listening on http://{address} for {}",
        upstreams.join(" and, for Anthropic's API, ")
    );
    let (is_shadow, store_flag) = (mode.shadow, args.flags.store.for_other_command()?);
    let savings = Arc::new(Savings::watch(
        std::slice::from_ref(&proxy),
        Default::default(),
        Some(address.to_string()),
        store_flag,
    ));
    let _published = Published::start(&args.flags.store.place()?, {
        let savings = Arc::clone(&savings);
        move || savings()
    });

    let (stop, stopped) = oneshot::channel();
    let draining = async {
        signals.next().await;
        tracing::info!("finishing the replies under way; a second signal ends them");
        let _ = stop.send(());
        let _ = tokio::time::timeout(DRAIN, signals.next()).await;
    };
    let outcome = tokio::select! {
        () = proxy.serve(listener, async { stopped.await.unwrap_or(()) }) => Ok(()),
        () = draining => Err(Failure::Failed("stopped before every reply had ended".into())),
    };
    // That is all that shadow mode is for. The log, unlike standard error, never blocks.
    if is_shadow {
        savings().receipt().lines().for_each(|line| tracing::info!("{line}"));
    }
    outcome
}

/// A proxy that is its own upstream would call itself until it ran out of sockets.
fn leads_to(url: &str, own: SocketAddr) -> bool {
    let host = url.strip_prefix("http://").and_then(|rest| rest.split('/').next()).unwrap_or("");
    host.replace("localhost", "127.0.0.1").parse::<SocketAddr>().is_ok_and(|target| {
        target.port() == own.port()
            && (target.ip() == own.ip() || own.ip().is_unspecified() && target.ip().is_loopback())
    })
}
