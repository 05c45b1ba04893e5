//! The processors that leash is built for, and how to build for another than this machine's.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{BUILD, Metadata, at_root, binary, cargo, output};
use crate::install;

/// The oldest Rust that leash supports, and the newest whose library conda-forge has for both processors.
const CROSS_RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Arch {
    pub(crate) name: &'static str,
    pub(crate) debian: &'static str,
    pub(crate) npm: &'static str,
}

pub(crate) const X86_64: Arch = Arch { name: "x86_64", debian: "amd64", npm: "x64" };
pub(crate) const AARCH64: Arch = Arch { name: "aarch64", debian: "arm64", npm: "arm64" };
pub(crate) const HOST: Arch = if cfg!(target_arch = "aarch64") { AARCH64 } else { X86_64 };

impl Arch {
    fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name)
    }

    /// Has cargo or maturin build for it. Where the pinned toolchain lacks its library, conda-forge's compiler is used.
    pub(crate) fn aim(self, build: &mut Command) -> Result<&mut Command> {
        let target = self.target();
        if self != HOST {
            let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
            build.env(linker, format!("{}-linux-gnu-gcc", self.name));
        }
        if !std::fs::exists(output(at_root("rustc", "--print target-libdir --target").arg(&target))?)? {
            let packages = ["rust".into(), format!("rust-std-{target}"), format!("rust-std-{}", HOST.target())];
            let packages = packages.map(|name| format!("{name}={CROSS_RUST}"));
            let bin = install::conda(&Metadata::load()?, self.name, &packages.each_ref().map(|it| &**it))
                .with_context(|| format!("run `rustup target add {target}`, or install micromamba"))?;
            build.env("RUSTC", bin.join("rustc"));
        }
        Ok(build.arg("--target").arg(target))
    }
}

/// Builds `leash-cli` as it is shipped.
pub(crate) fn shipped_binary(arch: Arch) -> Result<PathBuf> {
    binary(as_shipped(&mut cargo(BUILD), arch)?)
}

/// Has cargo or maturin build optimised and static.
pub(crate) fn as_shipped(build: &mut Command, arch: Arch) -> Result<&mut Command> {
    // With a named target, the flag spares procedural macros, which cannot be static.
    arch.aim(build)?.args(["--profile", "dist"]);
    build.env("RUSTFLAGS", std::env::var("RUSTFLAGS").unwrap_or_default() + " -C target-feature=+crt-static");
    Ok(build.arg("--target-dir").arg(Metadata::load()?.target_directory.join("static")))
}
