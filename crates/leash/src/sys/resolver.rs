//! Name look-ups in a statically linked program.

/// Has a program that is statically linked with glibc look names up in `/etc/hosts` and DNS alone. In any other it does
/// nothing. Call it first in `main`, before there is another thread.
///
/// For any other service in `/etc/nsswitch.conf`, such as `resolve` or `myhostname`, glibc would load the machine's own
/// module with a second C library, which crashes unless the two versions are the same.
pub fn use_builtin_resolver() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: This is the declaration in <nss.h>, and both strings end in NUL and last for ever.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
