//! What a call of a tool would do if it were left alone.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::config;
use super::make_flags::MakeFlags;
use super::share::{Share, UNLIMITED};
use super::syntax::Arguments;
use super::tools::{Subcommand, Tool, cleans_and_builds, has_preset};

/// With one of these a tool builds nothing.
const ONLY_PRINTS: [&str; 3] = ["--help", "--version", "-h"];

#[derive(Clone, Copy)]
pub struct Call {
    pub tool: Tool,
    /// The most jobs that its arguments, variables or configuration allow.
    pub asked: Option<u32>,
    /// Whether it would run several jobs at once, and no jobserver bounds those.
    pub is_parallel: bool,
    /// Whether it would take its tokens from a jobserver that its environment names.
    pub has_jobserver: bool,
}

impl Call {
    /// An inherited jobserver is known by its descriptors, so this must come before any file is kept open.
    pub fn read(words: &[OsString], cores: u32) -> Option<Self> {
        let share = Share { jobs: UNLIMITED, cores };
        let tool = Tool::run_by(words, share)?;
        let (arguments, make_flags) = (tool.arguments(words, share), MakeFlags::read("MAKEFLAGS", share));
        let has_jobserver = match tool {
            // Even a number on its command line does not take cargo out of a jobserver.
            Tool::Cargo(_) => MakeFlags::of_cargo(share).has_open_jobserver(),
            _ if arguments.asked().is_some() => false,
            Tool::Make => make_flags.has_jobserver && !make_flags.is_jobserver_withheld(),
            Tool::CmakeBuild => make_flags.has_jobserver,
            Tool::Ninja => make_flags.has_fifo_jobserver(),
            Tool::Ctest | Tool::Go | Tool::Pytest => false,
        };
        let asked = arguments.asked().or_else(|| set_elsewhere(tool, words, &arguments, &make_flags, share));
        let only_prints = arguments.options.iter().any(|word| ONLY_PRINTS.iter().any(|it| word == it));
        let is_parallel = !(has_jobserver || only_prints) && is_parallel(tool, words, &arguments, asked);
        Some(Self { tool, asked, is_parallel, has_jobserver })
    }

    /// A `-j` in a Makefile gives way to one on the command line, but takes make out of a jobserver.
    pub fn would_keep_to_a_jobserver(&self, words: &[OsString]) -> bool {
        matches!(self.tool, Tool::Cargo(_)) || (self.tool == Tool::Make && !config::makefile_sets_jobs(words))
    }
}

fn set_elsewhere(
    tool: Tool,
    words: &[OsString],
    arguments: &Arguments,
    make_flags: &MakeFlags,
    share: Share,
) -> Option<u32> {
    match tool {
        Tool::Make => (make_flags.jobs.or(MakeFlags::read("GNUMAKEFLAGS", share).jobs))
            .or(cleans_and_builds(arguments).then_some(1)),
        Tool::Ninja => None,
        Tool::CmakeBuild if has_preset(arguments) => None,
        Tool::CmakeBuild => share.in_variable("CMAKE_BUILD_PARALLEL_LEVEL").or(make_flags.jobs),
        Tool::Ctest => share.in_variable("CTEST_PARALLEL_LEVEL"),
        Tool::Cargo(_) => (config::cargo_jobs_in_arguments(words, share))
            .or(share.in_variable("CARGO_BUILD_JOBS"))
            .or_else(|| config::cargo_jobs(share)),
        Tool::Go => config::go_jobs(&config::go_flags(), share).or(share.in_variable("GOMAXPROCS")),
        Tool::Pytest => share.in_variable("PYTEST_XDIST_AUTO_NUM_WORKERS"),
    }
}

fn is_parallel(tool: Tool, words: &[OsString], arguments: &Arguments, asked: Option<u32>) -> bool {
    let by_default = match tool {
        _ if asked.is_some_and(|jobs| jobs <= 1) => return false,
        Tool::Cargo(subcommand) => return subcommand != Subcommand::Other,
        Tool::Ninja => return !words.iter().any(|word| word.as_encoded_bytes().starts_with(b"-t")),
        Tool::Pytest => return arguments.asked().is_some() || wants_all_workers(words),
        Tool::Go => true,
        Tool::CmakeBuild => words.get(2).is_some_and(|folder| config::is_built_by_ninja(Path::new(folder))),
        Tool::Make | Tool::Ctest => false,
    };
    by_default || asked.is_some()
}

/// Whether pytest's last `-n` is `auto` or `logical`.
fn wants_all_workers(words: &[OsString]) -> bool {
    let given = words[1..].iter().map(|word| word.to_string_lossy().into_owned());
    let texts =
        [config::pytest_options(), env::var("PYTEST_ADDOPTS").ok()].into_iter().flatten().chain(given);
    let text = texts.collect::<Vec<_>>().join(" ").replace("--numprocesses", "-n");
    let words: Vec<_> = text
        .split(|it: char| it.is_whitespace() || "=,[]'\"".contains(it))
        .filter(|it| !it.is_empty())
        .collect();
    let value =
        words.iter().enumerate().rev().find_map(|(position, word)| match word.strip_prefix("-n")? {
            "" => words.get(position + 1).copied(),
            joined => Some(joined),
        });
    matches!(value, Some("auto" | "logical"))
}
