//! How the launcher is linked. Loading glibc takes longer than the launcher's own work, so glibc is left out on the
//! targets for which `src/c/system_calls.rs` and `src/runtime.rs` can stand in for it.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(no_libc)");
    // The root's Cargo.toml says why a profile cannot do this.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-bins=-Wl,--strip-all");
    }
    let targets = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];
    let is_known = env::var("TARGET").is_ok_and(|target| targets.contains(&target.as_str()));
    if is_known && cfg!(feature = "no-libc") {
        println!("cargo::rustc-cfg=no_libc");
        for argument in ["-nostartfiles", "-nostdlib", "-static", "-no-pie"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
