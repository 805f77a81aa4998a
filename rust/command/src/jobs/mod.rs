//! Telling build tools their *share*: the number of jobs that `--jobs` was granted.
//!
//! The share only bounds work. A number that the caller has set is lowered to it and never raised, and a tool that is
//! serial by default is made parallel only when it is the program itself. docs/shares.md has the rule for each tool.

mod call;
mod config;
mod make_flags;
mod share;
mod syntax;
mod tools;

use std::env;
use std::ffi::OsString;

pub use self::call::Call;
use self::make_flags::MakeFlags;
pub use self::share::Share;
use self::syntax::word_from;
pub use self::tools::{Tool, name_of};

pub const JOBS_VARIABLE: &str = "SPAWNGATE_JOBS";
/// In which a build names its jobserver to the builds inside it. It is empty inside a fixed share.
pub const JOBSERVER_VARIABLE: &str = "SPAWNGATE_JOBSERVER";
const PLACEHOLDER: &[u8] = b"{jobs}";
/// Setting one of these would override a project's configuration or make a serial tool parallel.
const ONLY_LOWERED: [&str; 4] =
    ["RUST_TEST_THREADS", "NEXTEST_TEST_THREADS", "CMAKE_BUILD_PARALLEL_LEVEL", "CTEST_PARALLEL_LEVEL"];
/// make takes options from the first two. Cargo looks for a jobserver in all but the second.
const MAKE_FLAGS: [&str; 4] = ["MAKEFLAGS", "GNUMAKEFLAGS", "CARGO_MAKEFLAGS", "MFLAGS"];

pub type Variables = Vec<(&'static str, OsString)>;

/// Who has called the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Run,
    /// The tools that its program starts have shims of their own, and a variable that is meant for one of them could
    /// change what a Makefile does. So only the program is told.
    Shim,
}

/// Changes the program's arguments in `words`, and returns the variables to set for it.
pub fn tell(words: &mut Vec<OsString>, share: Share, caller: Caller) -> Variables {
    for word in words.iter_mut().skip(1).filter(|_| caller == Caller::Run) {
        if let Some(before) = before_placeholder(word) {
            *word = word_from([before, share.jobs.to_string().as_bytes()].concat());
        }
    }
    let (mut variables, tool) = (inherited_by_all(share), Tool::run_by(words, share));
    variables.retain(|(name, _)| caller == Caller::Run || tool.is_some_and(|tool| is_read_by(tool, name)));
    variables.extend(tool.and_then(|tool| tool.tell(words, share)));
    variables.push((JOBS_VARIABLE, share.jobs.to_string().into()));
    variables
}

/// The same for make or cargo, if it gets a jobserver at these `descriptors` that is unlikely to grow beyond `most`.
#[cfg(unix)]
pub fn tell_of_jobserver(
    words: &mut Vec<OsString>,
    (tool, descriptors, most): (Tool, &str, u32),
    share: Share,
    caller: Caller,
) -> Variables {
    // Given a number, make would leave the jobserver, and cargo would warn.
    tool.arguments(words, share).remove(words);
    let mut variables = if caller == Caller::Run { inherited_by_all(share) } else { Vec::new() };
    // `MAKEFLAGS` would make every make below cargo parallel.
    let name = if tool == Tool::Make { "MAKEFLAGS" } else { "CARGO_MAKEFLAGS" };
    variables.push((name, MakeFlags::read(name, share).with_jobserver(descriptors, most).text()));
    variables.push((JOBS_VARIABLE, share.jobs.to_string().into()));
    variables
}

/// The arguments that are the same whatever a tool is told.
pub fn other_arguments(words: &[OsString]) -> Vec<OsString> {
    let (share, mut others) = (Share { jobs: 1, cores: 1 }, words.to_vec());
    Tool::run_by(words, share).inspect(|tool| tool.arguments(words, share).remove(&mut others));
    others.split_off(1)
}

pub fn has_placeholder(words: &[OsString]) -> bool {
    words.iter().skip(1).any(|word| before_placeholder(word).is_some())
}

fn before_placeholder(word: &OsString) -> Option<&[u8]> {
    word.as_encoded_bytes()
        .strip_suffix(PLACEHOLDER)
        .filter(|before| before.is_empty() || before.ends_with(b"="))
}

fn is_read_by(tool: Tool, variable: &str) -> bool {
    match tool {
        Tool::Make => ["MAKEFLAGS", "GNUMAKEFLAGS"].contains(&variable),
        Tool::Cargo(_) => variable == "CARGO_BUILD_JOBS",
        Tool::Go => variable == "GOFLAGS",
        Tool::Pytest => variable == "PYTEST_XDIST_AUTO_NUM_WORKERS",
        Tool::Ninja | Tool::CmakeBuild | Tool::Ctest => false,
    }
}

/// What holds for any program, and so for every tool that it starts.
fn inherited_by_all(share: Share) -> Variables {
    let number = |jobs: u32| OsString::from(jobs.to_string());
    let mut variables = Vec::new();
    // These tools use every core by default, so they need a number even if the caller has set none.
    let defaults: [(_, &dyn Fn() -> Option<u32>); 2] =
        [("CARGO_BUILD_JOBS", &|| config::cargo_jobs(share)), ("PYTEST_XDIST_AUTO_NUM_WORKERS", &|| None)];
    for (name, configured) in defaults {
        if env::var_os(name).is_none_or(|value| value.is_empty()) {
            variables.push((name, number(share.or_lower(configured()))));
        }
    }
    let counts = defaults.map(|(name, _)| name).into_iter().chain(ONLY_LOWERED);
    let too_high = counts.filter(|name| share.in_variable(name).is_some_and(|jobs| jobs > share.jobs));
    variables.extend(too_high.map(|name| (name, number(share.jobs))));
    variables.extend(MAKE_FLAGS.into_iter().filter_map(|name| {
        let flags = MakeFlags::read(name, share);
        flags.was_lowered.then(|| (name, flags.text()))
    }));
    variables.push(("GOFLAGS", go_flags(share)));
    variables
}

/// `GOMAXPROCS` is the default of `-p`. It is left alone, since it also binds the programs that Go runs.
fn go_flags(share: Share) -> OsString {
    let mut flags = config::go_flags();
    let asked = config::go_jobs(&flags, share);
    if asked.is_none_or(|jobs| jobs > share.jobs) {
        let jobs = share.or_lower(asked.or(share.in_variable("GOMAXPROCS")));
        flags.push(format!("{}-p={jobs}", if flags.is_empty() { "" } else { " " }));
    }
    flags
}
