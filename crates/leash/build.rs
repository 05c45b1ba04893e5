//! Stops the build for another system with one sentence, before the compiler can bury it under others.

fn main() {
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    if target("OS") != "linux" || !["x86_64", "aarch64"].contains(&target("ARCH").as_str()) {
        println!(
            "cargo::error=Leash confines commands with Linux's Landlock and seccomp, \
             so it builds only for Linux on x86-64 or aarch64."
        );
    }
}
