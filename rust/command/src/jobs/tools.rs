//! The tools that are told more when they are the program itself.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::make_flags::MakeFlags;
use super::share::Share;
use super::syntax::{Arguments, Syntax};

const CARGO: Syntax = Syntax {
    letters_with_value: Some("CFpZ"),
    longs_with_value: &[
        "--bin",
        "--color",
        "--config",
        "--example",
        "--features",
        "--lockfile-path",
        "--manifest-path",
        "--message-format",
        "--package",
        "--profile",
        "--target",
        "--target-dir",
    ],
    ..Syntax::PLAIN
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Make,
    Ninja,
    CmakeBuild,
    Ctest,
    Cargo(Subcommand),
    Go,
    Pytest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subcommand {
    Builds,
    /// The arguments from its first operand on are those of the program that it runs.
    Runs,
    /// It may be an alias or another program, so its `-j` may mean anything.
    Other,
}

/// In lower case, and without its folder or `.exe`.
pub fn name_of(program: &OsStr) -> Option<String> {
    let name = Path::new(program).file_name()?.to_str()?.to_ascii_lowercase();
    Some(name.strip_suffix(EXE_SUFFIX).unwrap_or(&name).into())
}

impl Tool {
    pub fn run_by(words: &[OsString], share: Share) -> Option<Self> {
        let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        // `go run` is left out, since it would hold its share for as long as the program that it runs.
        match (name_of(words.first()?)?.as_str(), first) {
            ("make" | "gmake" | "gnumake" | "mingw32-make", _) => Some(Self::Make),
            ("ninja" | "ninja-build", _) => Some(Self::Ninja),
            ("cmake", "--build") => Some(Self::CmakeBuild),
            ("ctest", _) => Some(Self::Ctest),
            ("cargo", _) => Some(Self::Cargo(Subcommand::of(&CARGO.read(words, 1, share)))),
            ("go", "build" | "install" | "test" | "vet") => Some(Self::Go),
            ("pytest", _) => Some(Self::Pytest),
            _ => None,
        }
    }

    pub fn arguments(self, words: &[OsString], share: Share) -> Arguments {
        self.syntax().read(words, 1, share)
    }

    /// Lowers a number of jobs on the command line, or else adds one. make gets it in the variable that is returned.
    pub fn tell(self, words: &mut Vec<OsString>, share: Share) -> Option<(&'static str, OsString)> {
        let arguments = self.arguments(words, share);
        if arguments.asked().is_some() {
            arguments.lower(words, share.jobs);
            return None;
        }
        let make_flags = MakeFlags::read("MAKEFLAGS", share);
        // CMake and ctest get an argument, since a variable would also reach every copy that they start.
        let (position, asked) = match self {
            Self::Make => {
                let is_set = make_flags.jobs.or(MakeFlags::read("GNUMAKEFLAGS", share).jobs).is_some();
                let stays_as_it_is = is_set || make_flags.has_jobserver || cleans_and_builds(&arguments);
                return (!stays_as_it_is).then(|| ("MAKEFLAGS", make_flags.with_jobs(share.jobs).text()));
            }
            // Given a number, ninja and CMake leave an outer jobserver, and their jobs would come on top of its own.
            Self::Ninja if !make_flags.has_fifo_jobserver() => {
                (1, make_flags.jobs.filter(|_| make_flags.has_jobserver))
            }
            Self::CmakeBuild if !has_preset(&arguments) && !make_flags.has_jobserver => {
                let before_native_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
                (before_native_options, share.in_variable("CMAKE_BUILD_PARALLEL_LEVEL").or(make_flags.jobs))
            }
            Self::Ctest if !has_preset(&arguments) => (1, share.in_variable("CTEST_PARALLEL_LEVEL")),
            _ => return None,
        };
        words.insert(position, format!("-j{}", share.or_lower(asked)).into());
        None
    }

    fn syntax(self) -> Syntax {
        let of_cmake = Syntax { long: "--parallel", may_be_bare: true, ..Syntax::PLAIN };
        match self {
            Self::Make => Syntax::MAKE,
            Self::Ninja => Syntax {
                letters_with_value: Some("Cdfkltw"),
                ends: &["--", "-t"],
                zero_is_unlimited: true,
                ..Syntax::PLAIN
            },
            // After `--` come options for make or ninja, whose `-j` is lowered too.
            Self::CmakeBuild => Syntax { ends: &[], ..of_cmake },
            Self::Ctest => Syntax { ends: &["--", "--test-command"], zero_is_unlimited: true, ..of_cmake },
            Self::Cargo(Subcommand::Builds) => CARGO,
            Self::Cargo(Subcommand::Runs) => Syntax { most_operands: 2, ..CARGO },
            Self::Cargo(Subcommand::Other) => Syntax { most_operands: 1, ..CARGO },
            Self::Go => Syntax { short: b'p', long: "--p", ends: &["--", "-args"], ..Syntax::PLAIN },
            Self::Pytest => Syntax { short: b'n', long: "--numprocesses", ..Syntax::PLAIN },
        }
    }
}

impl Subcommand {
    fn of(arguments: &Arguments) -> Self {
        match arguments.operands.first().and_then(|word| word.to_str()).unwrap_or_default() {
            "b" | "bench" | "build" | "c" | "check" | "clippy" | "d" | "doc" | "fix" | "install"
            | "package" | "publish" | "rustc" | "rustdoc" | "t" | "test" => Self::Builds,
            "r" | "run" => Self::Runs,
            _ => Self::Other,
        }
    }
}

/// A preset may set a number of jobs, which an argument would override.
pub fn has_preset(arguments: &Arguments) -> bool {
    arguments.options.iter().any(|word| word.as_encoded_bytes().starts_with(b"--preset"))
}

/// A parallel make works on all of its goals at once, so `make clean all` would delete what it has just built.
pub fn cleans_and_builds(arguments: &Arguments) -> bool {
    let goals: Vec<_> =
        arguments.operands.iter().map(|word| word.to_string_lossy()).filter(|it| !it.contains('=')).collect();
    goals.len() > 1 && goals.iter().any(|goal| goal.contains("clean"))
}
