//! What the tools' configuration says about their number of jobs.

use std::ffi::{OsStr, OsString};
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

/// The same from `--config`, whose value is a file or a line of one.
pub fn cargo_jobs_in_arguments(words: &[OsString], share: Share) -> Option<u32> {
    values_of(words, &["--config"]).rev().find_map(|value| {
        let (file, mut files_left) = (Path::new(value), MOST_CARGO_FILES);
        cargo_jobs_of(&read(file).unwrap_or(value.into()), file, share, &mut files_left)
    })
}

fn cargo_jobs_in(file: &Path, share: Share, files_left: &mut u32) -> Option<u32> {
    *files_left = files_left.checked_sub(1)?;
    cargo_jobs_of(&read(file)?, file, share, files_left)
}

/// A file's own value beats those of the files that it includes, of which the last wins.
fn cargo_jobs_of(text: &str, file: &Path, share: Share, files_left: &mut u32) -> Option<u32> {
    let config = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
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

/// The `-p` among those flags. Of two values for one flag, Go takes the last.
pub fn go_jobs(flags: &OsStr, share: Share) -> Option<u32> {
    flags.to_string_lossy().split_whitespace().rev().find_map(|word| {
        share.parse(word.trim_matches(['"', '\'']).trim_start_matches('-').strip_prefix("p=")?)
    })
}

/// Whether make's first Makefile, not counting its includes, adds a `-j` to `MAKEFLAGS`.
pub fn makefile_sets_jobs(words: &[OsString]) -> bool {
    let folder: PathBuf = values_of(words, &["-C", "--directory"]).collect();
    let mut named = values_of(words, &["-f", "--file"]).chain(["GNUmakefile", "makefile", "Makefile"]);
    let text = named.find_map(|name| read(&folder.join(name))).unwrap_or_default();
    let sets_jobs = |value: &str| {
        value.split_whitespace().any(|word| word.starts_with("-j") || word.starts_with("--jobs"))
    };
    let mut definitions = text.lines().filter_map(|line| line.split('#').next()?.split_once('='));
    definitions.any(|(name, value)| name.contains("MAKEFLAGS") && sets_jobs(value))
}

/// Those of the option that has these `names`, in their order.
fn values_of<'a>(words: &'a [OsString], names: &'a [&str]) -> impl DoubleEndedIterator<Item = &'a str> {
    let own = words.split(|word| word == "--").next().unwrap_or_default();
    own.windows(2).filter_map(move |pair| match (pair[0].to_str()?, pair[1].to_str()?) {
        (name, value) if names.contains(&name) => Some(value),
        (_, word) => {
            let joined = names.iter().find_map(|name| word.strip_prefix(name)).filter(|it| !it.is_empty())?;
            Some(joined.strip_prefix('=').unwrap_or(joined))
        }
    })
}

pub fn is_built_by_ninja(cmake_folder: &Path) -> bool {
    read(&cmake_folder.join("CMakeCache.txt"))
        .is_some_and(|cache| cache.contains("\nCMAKE_GENERATOR:INTERNAL=Ninja"))
}

/// The text of the nearest `addopts`. In each of these formats, a value goes on for as long as its lines are indented.
pub fn pytest_options() -> Option<String> {
    let working = env::current_dir().ok()?;
    let names = [
        "pytest.toml",
        ".pytest.toml",
        "pytest.ini",
        ".pytest.ini",
        "pyproject.toml",
        "tox.ini",
        "setup.cfg",
    ];
    working.ancestors().flat_map(|folder| names.map(|name| folder.join(name))).find_map(|file| {
        let text = read(&file)?;
        let mut lines = (text.lines().filter_map(|line| line.split('#').next()))
            .skip_while(|line| !line.trim_start().starts_with("addopts"));
        let first = lines.next()?;
        let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
        Some([first].into_iter().chain(rest).collect::<Vec<_>>().join(" "))
    })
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
