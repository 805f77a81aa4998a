//! Telling build tools how many jobs they were granted.
//!
//! They get numbers, and no jobserver: make 4.3 dies on the one kind that ninja takes, and cargo hoards tokens.

use std::env;
use std::ffi::{OsStr, OsString};

const COUNTS: [&str; 8] = [
    "SPAWNGATE_JOBS",
    "CARGO_BUILD_JOBS",
    "RUST_TEST_THREADS",
    "NEXTEST_TEST_THREADS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "CTEST_PARALLEL_LEVEL",
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
    "GOMAXPROCS",
];
/// Cargo looks for a jobserver in these too, and takes one over any number.
const OTHER_MAKE_FLAGS: [&str; 2] = ["CARGO_MAKEFLAGS", "MFLAGS"];

pub fn variables(jobs: u32) -> Vec<(&'static str, OsString)> {
    let with_jobs = |flags: OsString| make_flags(&flags, jobs);
    let counts = COUNTS.map(|name| (name, jobs.to_string().into()));
    let others = OTHER_MAKE_FLAGS.into_iter().filter_map(|name| Some((name, with_jobs(env::var_os(name)?))));
    let make = ("MAKEFLAGS", with_jobs(env::var_os("MAKEFLAGS").unwrap_or_default()));
    counts.into_iter().chain([make]).chain(others).collect()
}

/// `flags` with `-jN` for whatever they said of jobs. After `--` come variables, and a backslash keeps a space in a word.
fn make_flags(flags: &OsStr, jobs: u32) -> OsString {
    let mut is_escaped = false;
    let words = flags.as_encoded_bytes().split(|byte| {
        let ends_word = byte.is_ascii_whitespace() && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        ends_word
    });
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let (options, variables) =
        words.split_at(words.iter().position(|it| *it == b"--").unwrap_or(words.len()));
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    let (mut kept, mut may_be_count) = (Vec::new(), false);
    for word in options {
        let sets_jobs = word.starts_with(b"--jobs") || word.strip_prefix(b"-j").is_some_and(is_number);
        if !(sets_jobs || (may_be_count && is_number(word))) {
            kept.push(*word);
        }
        may_be_count = *word == b"-j" || *word == b"--jobs";
    }
    text([&kept[..], &[format!("-j{jobs}").as_bytes()], variables].concat().join(&b' '))
}

#[cfg(unix)]
fn text(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

#[cfg(windows)]
fn text(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}
