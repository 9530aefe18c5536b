//! Keeping a long-running proxy's resident size near what it uses.

/// With glibc's, the heap fragments: it grew by 20 to 50 bytes a step while no more was in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has freed pages given back to the system at once. Request bodies, each a little larger than the
/// last, otherwise raise the peak by a quarter.
pub(crate) fn return_freed_pages() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}
