//! Settings in the configuration files of cargo and Go, which a variable of ours would override.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::de::{DeTable, DeValue};

use super::share::Share;

/// Cargo rejects a cycle of includes. This keeps one from holding us up first.
const MOST_CARGO_FILES: u32 = 256;

/// `build.jobs` as cargo would find it from the working directory.
pub fn cargo_jobs(share: Share) -> Option<u32> {
    let working = env::current_dir().ok()?;
    let home = path_in("CARGO_HOME").or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut files_left = MOST_CARGO_FILES;
    working.ancestors().map(|folder| folder.join(".cargo")).chain(home).find_map(|folder| {
        let file =
            ["config", "config.toml"].map(|name| folder.join(name)).into_iter().find(|it| it.is_file())?;
        cargo_jobs_in(&file, share, &mut files_left)
    })
}

/// A file's own value beats those of the files that it includes, of which the last wins.
fn cargo_jobs_in(file: &Path, share: Share, files_left: &mut u32) -> Option<u32> {
    *files_left = files_left.checked_sub(1)?;
    let text = read(file)?;
    let config = DeValue::Table(DeTable::parse(&text).ok()?.into_inner());
    if let Some(jobs) = config.get("build").and_then(|build| build.get_ref().get("jobs")) {
        return match jobs.get_ref() {
            DeValue::Integer(it) => {
                i64::from_str_radix(it.as_str(), it.radix()).ok().map(|it| share.resolve(it))
            }
            other => share.parse(other.as_str()?),
        };
    }
    config.get("include")?.get_ref().as_array()?.iter().rev().find_map(|included| {
        let path = included.get_ref().get("path").unwrap_or(included).get_ref().as_str()?;
        cargo_jobs_in(&file.parent()?.join(path), share, files_left)
    })
}

/// The variable `GOFLAGS`, or else what `go env -w` has saved. Go ignores the saved flags once the variable is set.
pub fn go_flags() -> OsString {
    let saved = || {
        let text = read(&path_in("GOENV").or_else(|| Some(user_config_folder()?.join("go/env")))?)?;
        text.lines().rev().find_map(|line| line.strip_prefix("GOFLAGS=")).map(OsString::from)
    };
    env::var_os("GOFLAGS").filter(|flags| !flags.is_empty()).or_else(saved).unwrap_or_default()
}

/// As Go's `os.UserConfigDir`.
fn user_config_folder() -> Option<PathBuf> {
    match env::consts::OS {
        "windows" => path_in("AppData"),
        "macos" => Some(path_in("HOME")?.join("Library/Application Support")),
        _ => path_in("XDG_CONFIG_HOME").or_else(|| Some(path_in("HOME")?.join(".config"))),
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Only a regular file, since a FIFO would block.
fn read(file: &Path) -> Option<String> {
    fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()
}
