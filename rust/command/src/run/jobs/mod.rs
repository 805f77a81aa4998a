//! Telling build tools their *share*: the number of jobs that `--jobs` was granted.
//!
//! The share only bounds work. A number that the caller has set is lowered to it and never raised, and a tool that is
//! serial by default is made parallel only when it is the program itself. docs/builds.md has the rule for each tool.

mod config;
mod make_flags;
mod share;
mod syntax;
mod tools;

use std::env;
use std::ffi::OsString;

use self::make_flags::MakeFlags;
pub use self::share::Share;
use self::syntax::word_from;
use self::tools::Tool;

const PLACEHOLDER: &[u8] = b"{jobs}";
/// Setting one of these would override a project's configuration or make a serial tool parallel.
const ONLY_LOWERED: [&str; 4] =
    ["RUST_TEST_THREADS", "NEXTEST_TEST_THREADS", "CMAKE_BUILD_PARALLEL_LEVEL", "CTEST_PARALLEL_LEVEL"];
/// make takes options from the first two. Cargo looks for a jobserver in all but the second.
const MAKE_FLAGS: [&str; 4] = ["MAKEFLAGS", "GNUMAKEFLAGS", "CARGO_MAKEFLAGS", "MFLAGS"];

pub type Variables = Vec<(&'static str, OsString)>;

/// Changes the program's arguments in `words`, and returns the variables to set for it.
pub fn tell(words: &mut Vec<OsString>, share: Share) -> Variables {
    words.iter_mut().skip(1).for_each(|word| fill_placeholder(word, share));
    let mut variables = inherited_by_all(share);
    if let Some(tool) = Tool::run_by(words) {
        variables.extend(tool.tell(words, share));
    }
    variables
}

fn fill_placeholder(word: &mut OsString, share: Share) {
    let before = word.as_encoded_bytes().strip_suffix(PLACEHOLDER);
    if let Some(before) = before.filter(|before| before.is_empty() || before.ends_with(b"=")) {
        *word = word_from([before, share.jobs.to_string().as_bytes()].concat());
    }
}

/// What holds for any program, and so for every tool that it starts.
fn inherited_by_all(share: Share) -> Variables {
    let number = |jobs: u32| OsString::from(jobs.to_string());
    let mut variables = vec![("SPAWNGATE_JOBS", number(share.jobs))];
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
    let text = flags.to_string_lossy();
    // Of two values for one flag, Go takes the last.
    let asked = text.split_whitespace().rev().find_map(|word| {
        share.parse(word.trim_matches(['"', '\'']).trim_start_matches('-').strip_prefix("p=")?)
    });
    if asked.is_none_or(|jobs| jobs > share.jobs) {
        let jobs = share.or_lower(asked.or(share.in_variable("GOMAXPROCS")));
        flags.push(format!("{}-p={jobs}", if flags.is_empty() { "" } else { " " }));
    }
    flags
}
