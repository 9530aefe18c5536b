//! Keeping a proxy of `run` to the user who started it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::Path;

use ctxfold::internal::open_private;
use ctxfold_proxy::Owner;
use ring::rand::{SystemRandom, generate};

use crate::failure::Failure;
use crate::store_flag::Place;

/// If the prefix will be `on_command_line`, where other accounts can see it, they are kept out by
/// their user id as well.
pub(crate) fn owner(store: &Place, on_command_line: bool) -> Result<Owner, Failure> {
    let id = match store {
        // Only its owner can open the file.
        Place::File(_) => String::new(),
        Place::Postgres { .. } => {
            let path = store.beside("user-id")?;
            lasting_id(&path).map_err(|why| Failure::at(&path, why))?
        }
    };
    let admits = if on_command_line { is_same_user } else { |_, _| true };
    Ok(Owner {
        id,
        prefix: format!("/run-{}", random_hex()),
        admits,
        origin: Default::default(),
        agent: None,
    })
}

/// Users' names are not unique across the machines that share a database, so each gets a random id.
fn lasting_id(path: &Path) -> io::Result<String> {
    let mut file = open_private(File::options().read(true).append(true).create(true), path)?;
    file.lock()?;
    let mut id = String::new();
    if file.read_to_string(&mut id)? == 0 {
        id = random_hex();
        file.write_all(id.as_bytes())?;
    }
    Ok(id.trim().into())
}

pub(crate) fn random_hex() -> String {
    let bytes = generate(&SystemRandom::new()).expect("the operating system gives random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes.expose()))
}

#[cfg(target_os = "linux")]
fn is_same_user(peer: SocketAddr, own: SocketAddr) -> bool {
    let user_at = |address: SocketAddr| {
        let mut sockets = [procfs::net::tcp, procfs::net::tcp6]
            .into_iter()
            .flat_map(|list| list().unwrap_or_default());
        let plain = |at: SocketAddr| SocketAddr::new(at.ip().to_canonical(), at.port());
        let found = sockets.find(|socket| {
            plain(socket.local_address) == address
                && (address == own || plain(socket.remote_address) == own)
        });
        found.map(|socket| socket.uid)
    };
    // The list can skip a socket while others come and go. Some sandboxes list none, not even ours.
    match user_at(peer).or_else(|| user_at(peer)) {
        Some(user) => user == rustix::process::geteuid().as_raw(),
        None => user_at(own).is_none(),
    }
}

/// Only Linux tells whose a TCP socket is.
#[cfg(not(target_os = "linux"))]
fn is_same_user(_peer: SocketAddr, _own: SocketAddr) -> bool {
    true
}
