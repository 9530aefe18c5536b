//! Keeping a long-running proxy's resident size near what it uses.

/// Has large buffers given back to the system when they are freed.
///
/// glibc does that at first, but raises its threshold to the largest buffer freed so far. Request
/// bodies, each a little larger than the last, then leave holes of twice the memory in use.
pub(crate) fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "there is no safe interface to this setting")]
    // SAFETY: `mallopt` takes no pointers, and locks the allocator while it stores the number.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
