//! Strips the module's debug information on Linux. A profile cannot name a system, and the root's Cargo.toml says why macOS is left out.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| env::var(name).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("DEBUG", "false") {
        println!("cargo::rustc-link-arg=-Wl,--strip-debug");
    }
}
