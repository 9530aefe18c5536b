//! A connection URL, as libpq reads one. No error here repeats any of it that could be a password.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use super::{describe, tls};
use crate::StoreError;

const DEFAULT_POOL_SIZE: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With the default of two hours, a connection to a server that has gone would be kept that long.
const SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: rustls::ClientConfig,
    pub(super) pool_size: usize,
    /// The servers and the database, for messages.
    pub(super) place: String,
}

/// Checks a URL without connecting, and gives a name for it that is safe to show.
pub fn postgres_place(url: &str) -> Result<String, StoreError> {
    Address::parse(url).map(|address| address.place)
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, StoreError> {
        Self::read(url.trim())
            .map_err(|why| StoreError::Other(format!("the store's URL is wrong: {why}")))
    }

    fn read(url: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("it must start with postgres://".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // Otherwise the rest of the password would be taken for a host's name, and shown.
        if base.matches('@').count() > 1 || query.contains('@') {
            return Err("in a user name, password or parameter, write @ as %40 and ? as %3F".into());
        }
        // And a parameter that has lost its `?` would be shown as the database's name.
        let after_login = base.rsplit('@').next().unwrap_or(base);
        if after_login.contains('=') || base.contains("password=") {
            return Err("parameters must follow a ?; in a database's name, write = as %3D".into());
        }
        let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        if pairs.iter().any(|pair| pair.find("password=").is_some_and(|at| at > 0)) {
            return Err("parameters must be joined by &".into());
        }
        let mut take = |name: &str| {
            let taken = pairs.extract_if(.., |pair| pair.split('=').next() == Some(name)).last()?;
            Some(percent_decode_str(taken.split_once('=')?.1).decode_utf8_lossy().into_owned())
        };
        let mode = take("sslmode").or_else(|| variable("PGSSLMODE"));
        let roots = take("sslrootcert").or_else(|| variable("PGSSLROOTCERT"));
        let pool_size = take("pool_size").map_or(Some(DEFAULT_POOL_SIZE), |size| size.parse().ok());
        let pool_size = pool_size.filter(|size| (2..=1000).contains(size));
        let pool_size = pool_size.ok_or("pool_size must be a number from 2 to 1000")?;

        let mut config: Config = format!("{base}?{}", pairs.join("&")).parse().map_err(|why| {
            match query.contains("password=") {
                true => "a parameter is unknown or invalid; in a password, write & as %26".into(),
                false => describe(&why),
            }
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host".into());
        }
        let (mode, tls) = tls::settings(mode.as_deref(), roots.as_deref(), is_local(&config))?;
        config.ssl_mode(mode);
        fill_in(&mut config, query);
        Ok(Self { place: place(&config), config, tls, pool_size })
    }
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn fill_in(config: &mut Config, query: &str) {
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
        config.user(user);
    }
    // Otherwise a standby that is listed first would be chosen again and again.
    if config.get_hosts().len() > 1 && !query.contains("target_session_attrs=") {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    if config.get_application_name().is_none() {
        config.application_name("ctxfold");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE);
    }
    if !query.contains("keepalives_idle=") {
        config.keepalives_idle(SILENCE);
    }
}

fn place(config: &Config) -> String {
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    let mut hosts: Vec<String> = config.get_hosts().iter().map(name).collect();
    if hosts.is_empty() {
        hosts.extend(config.get_hostaddrs().iter().map(ToString::to_string));
    }
    for (host, port) in hosts.iter_mut().zip(config.get_ports().iter().cycle()) {
        *host += &format!(":{port}");
    }
    format!("postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or(""))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_shown_however_it_is_written() {
        for password in ["xyzzy", "xyzzy@xyzzy", "xyzzy/xyzzy", "xyzzy?xyzzy=1", "x&xyzzy=1", "%zz"]
        {
            for url in [
                format!("postgres://me:{password}@db.test/app"),
                format!("postgres://me:{}/app", password.replace('@', "")),
                format!("postgresql://db.test/app?user=me&password={password}"),
                format!("postgres://me@db.test/app&password={password}"),
                format!("postgres://db.test;password={password}"),
                format!("postgres://me@db.test/app?sslmode=require?password={password}"),
                format!("postgres://me@db.test/app?sslrootcert=ca.pem;password={password}"),
                format!("mysql://me:{password}@db.test/app"),
            ] {
                let shown = postgres_place(&url).unwrap_or_else(|why| why.to_string());
                assert!(!shown.contains("xyzzy"), "{url}: {shown}");
            }
        }
    }

    #[test]
    fn our_parameters_are_read_beside_the_drivers() {
        let url = "postgres://me:p%40ss@a,b:6432/app?pool_size=3&sslmode=disable&connect_timeout=4";
        let Address { config, pool_size, place, .. } = Address::parse(url).unwrap();
        assert_eq!((pool_size, &*place), (3, "postgres://a:5432,b:6432/app"));
        assert_eq!(config.get_password(), Some(&b"p@ss"[..]));
        assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        assert_eq!(config.get_connect_timeout(), Some(&Duration::from_secs(4)));
    }

    #[test]
    fn only_a_server_on_this_machine_may_go_without_tls_unasked() {
        use tokio_postgres::config::SslMode::{Disable, Prefer, Require};
        for (rest, expected) in [
            ("localhost/app", Prefer),
            ("127.0.0.1,[::1]/app", Prefer),
            ("%2Frun%2Fpostgresql/app", Prefer),
            ("db.test/app", Require),
            ("localhost,192.0.2.1/app", Require),
            ("localhost/app?hostaddr=192.0.2.1", Require),
            ("db.test/app?sslmode=disable", Disable),
        ] {
            let address = Address::parse(&format!("postgres://{rest}")).unwrap();
            assert_eq!(address.config.get_ssl_mode(), expected, "{rest}");
        }
    }

    #[test]
    fn what_is_wrong_is_named() {
        for (rest, cause) in [
            ("/app", "no host"),
            ("h/app?sslmode=strict", "verify-full"),
            ("h/app?sslmode=require&sslrootcert=system", "verify-full"),
            ("h/app?sslrootcert=/no/such.pem", "/no/such.pem"),
            ("h/app?pool_size=0", "pool_size"),
            ("h/app?sslcert=a.pem", "sslcert"),
        ] {
            let why = postgres_place(&format!("postgres://{rest}")).unwrap_err().to_string();
            assert!(why.contains(cause), "{why}");
        }
    }
}
