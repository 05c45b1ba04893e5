//! The keeper's code, with no standard library and no allocator. `cargo xtask ci keeper` builds this, and fails if the
//! result needs any symbol but the compiler's own memory functions: a panic, or a call into the C library.

#![no_std]
#![allow(dead_code)]
#![allow(clippy::needless_borrow, reason = "references stand in for the owned types")]

#[path = "../../crates/leash/src/core"]
mod core {
    pub(crate) mod sys {
        type CString = &'static core::ffi::CStr;
        type Vec<T> = &'static [T];

        pub(crate) mod child;
        pub(crate) use child::raw;

        #[unsafe(no_mangle)]
        extern "C" fn keeper(launch: &child::plan::Launch) -> ! {
            child::keeper::run(launch)
        }
    }
}

#[panic_handler]
fn panic(_: &::core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn the_keeper_can_panic() -> !;
    }
    the_keeper_can_panic()
}
