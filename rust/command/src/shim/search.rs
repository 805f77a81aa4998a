//! Finding the tool that a shim stands in for.
//!
//! Other wrappers look their own name up on `PATH` too. One before us has had its turn, so the search begins after our
//! folder. One after us finds us again, and must then be passed over. But a tool that calls itself must not, so a shim
//! leaves a note in the environment by which it can tell the same call coming back.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use crate::jobs::other_arguments;

const NOTE_VARIABLE: &str = "SPAWNGATE_SHIM";
/// A wrapper that changes the arguments and starts a new process looks like a tool that calls itself, but no tool does
/// that so often in one place.
const SAME_CALL_AFTER: u64 = 8;
/// Wrappers with no tool behind them would otherwise find each other for ever.
const MOST_VISITS: u64 = 24;

pub struct Found {
    pub file: PathBuf,
    /// The call has been through a shim already.
    pub is_wrapped: bool,
    pub note: (&'static str, OsString),
}

/// All but the last are hashes.
struct Note {
    /// The tool, the working directory, and how often make has called itself or started again.
    place: u64,
    process: u64,
    arguments: u64,
    /// The program that was chosen.
    file: u64,
    visits: u64,
}

pub fn find(tool: &str, words: &[OsString]) -> Option<Found> {
    let place = hash(&(tool, env::current_dir().ok(), ["MAKELEVEL", "MAKE_RESTARTS"].map(env::var_os)));
    let (process, arguments) = (hash(&process::id()), hash(&other_arguments(words)));
    let earlier = Note::read().filter(|note| note.place == place);
    let visits = earlier.as_ref().map_or(1, |note| note.visits.saturating_add(1));
    let wrapper =
        earlier.filter(|it| it.process == process || it.arguments == arguments || visits > SAME_CALL_AFTER);
    let candidates = candidates(tool);
    let tried = wrapper.as_ref().and_then(|note| candidates.iter().position(|file| hash(file) == note.file));
    let next = tried.and_then(|position| candidates.get(position + 1));
    let file = next.or(candidates.first()).filter(|_| visits <= MOST_VISITS)?.clone();
    let note = Note { place, process, arguments, file: hash(&file), visits };
    Some(Found { file, is_wrapped: next.is_some(), note: (NOTE_VARIABLE, note.text().into()) })
}

/// Those after the first shim, and then those before it, in case the shim was started by its path.
fn candidates(tool: &str) -> Vec<PathBuf> {
    let (mut files, mut seen, mut first_shim) = (Vec::new(), Vec::new(), None);
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        // An empty entry stands for the working directory.
        let file = Path::new(".").join(folder).join(tool).with_extension(env::consts::EXE_EXTENSION);
        let Some(real) = is_executable(&file).then(|| fs::canonicalize(&file).ok()).flatten() else {
            continue;
        };
        if is_shim(&real) {
            first_shim.get_or_insert(files.len());
        } else if !seen.contains(&real) {
            seen.push(real);
            files.push(file);
        }
    }
    files.rotate_left(first_shim.unwrap_or(0));
    files
}

/// A shim is a link to the executable of any installation, or else a copy of this one.
fn is_shim(real: &Path) -> bool {
    real.file_name().is_some_and(|name| name == "spawngate" || name == "_spawngate")
        || env::current_exe().and_then(fs::canonicalize).is_ok_and(|own| own == real)
}

#[cfg(unix)]
fn is_executable(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    fs::metadata(file).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

#[cfg(windows)]
fn is_executable(file: &Path) -> bool {
    file.is_file()
}

impl Note {
    fn read() -> Option<Self> {
        let numbers: Option<Vec<_>> =
            env::var(NOTE_VARIABLE).ok()?.split('-').map(|it| u64::from_str_radix(it, 16).ok()).collect();
        let [place, process, arguments, file, visits] = numbers?[..] else { return None };
        Some(Self { place, process, arguments, file, visits })
    }

    fn text(&self) -> String {
        [self.place, self.process, self.arguments, self.file, self.visits]
            .map(|it| format!("{it:x}"))
            .join("-")
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
