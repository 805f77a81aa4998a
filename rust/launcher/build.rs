//! Decides whether the launcher goes without the C library. Loading glibc takes longer than all the rest of its work.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(no_libc)");
    let targets = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];
    let is_known = env::var("TARGET").is_ok_and(|target| targets.contains(&target.as_str()));
    if is_known && cfg!(feature = "no-libc") {
        println!("cargo::rustc-cfg=no_libc");
        for argument in ["-nostartfiles", "-nostdlib", "-static", "-no-pie", "-Wl,--strip-all"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
