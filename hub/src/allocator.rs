//! Settings of the C library's allocator.

/// Makes glibc give memory back. Left alone, it keeps a heap for each thread, and after one large
/// list it serves all later buffers of that size from a heap that never shrinks.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "no safe wrapper has mallopt")]
pub fn keep_small() {
    for (setting, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 128 << 10)] {
        // SAFETY: it takes two integers, and is called before there is a second thread.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Other C libraries need nothing.
#[cfg(not(target_env = "gnu"))]
pub fn keep_small() {}
