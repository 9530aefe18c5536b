//! What a long-running proxy takes from the system: memory and open files.

/// With glibc's, the heap fragments: it grew by 20 to 50 bytes a step while no more was in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has freed pages given back to the system at once. Request bodies, each a little larger than the
/// last, otherwise raise the peak by a quarter.
pub(crate) fn return_freed_pages() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}

/// Each call takes two sockets, and shells and systemd allow 1,024 files unless asked for more.
pub(crate) fn allow_many_connections() {
    if let Err(why) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {why}");
    }
}
