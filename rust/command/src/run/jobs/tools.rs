//! The tools that are told more when they are the program itself.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::Path;

use super::make_flags::MakeFlags;
use super::share::Share;
use super::syntax::Syntax;

#[derive(Clone, Copy)]
pub enum Tool {
    Make,
    Ninja,
    CmakeBuild,
    Ctest,
    Cargo,
    Go,
    Pytest,
}

impl Tool {
    pub fn run_by(words: &[OsString]) -> Option<Self> {
        let name = Path::new(words.first()?).file_name()?.to_str()?.to_ascii_lowercase();
        let mut arguments = words[1..].iter().map(|word| word.to_str().unwrap_or_default());
        // rustup takes a toolchain, such as `+nightly`, before cargo's subcommand.
        let subcommand = arguments.find(|word| !word.starts_with('+')).unwrap_or_default();
        // `cargo run` and `go run` are left out, since a `-j` or `-p` there may belong to the program that they run.
        match (name.strip_suffix(EXE_SUFFIX).unwrap_or(&name), subcommand) {
            ("make" | "gmake" | "gnumake" | "mingw32-make", _) => Some(Self::Make),
            ("ninja" | "ninja-build", _) => Some(Self::Ninja),
            ("cmake", "--build") => Some(Self::CmakeBuild),
            ("ctest", _) => Some(Self::Ctest),
            (
                "cargo",
                "b" | "bench" | "build" | "c" | "check" | "clippy" | "doc" | "install" | "t" | "test",
            ) => Some(Self::Cargo),
            ("go", "build" | "install" | "test" | "vet") => Some(Self::Go),
            ("pytest", _) => Some(Self::Pytest),
            _ => None,
        }
    }

    /// Lowers a number of jobs on the command line, or else adds one. make gets it in the variable that is returned.
    pub fn tell(self, words: &mut Vec<OsString>, share: Share) -> Option<(&'static str, OsString)> {
        let arguments = self.syntax().lower(words, 1, share);
        if arguments.asked.is_some() {
            return None;
        }
        let make_flags = MakeFlags::read("MAKEFLAGS", share);
        // A preset may set a number of jobs, which an argument would override.
        let has_preset = words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--preset"));
        // CMake and ctest get an argument, since a variable would also reach every copy that they start.
        let (position, asked) = match self {
            Self::Make => {
                let is_set = make_flags.jobs.or(MakeFlags::read("GNUMAKEFLAGS", share).jobs).is_some();
                let stays_as_it_is =
                    is_set || make_flags.has_jobserver || cleans_and_builds(&arguments.operands);
                return (!stays_as_it_is).then(|| ("MAKEFLAGS", make_flags.with_jobs(share.jobs).text()));
            }
            // Given a number, ninja and CMake leave an outer jobserver, and their jobs would come on top of its own.
            Self::Ninja if !make_flags.has_fifo_jobserver() => {
                (1, make_flags.jobs.filter(|_| make_flags.has_jobserver))
            }
            Self::CmakeBuild if !has_preset && !make_flags.has_jobserver => {
                let before_native_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
                (before_native_options, share.in_variable("CMAKE_BUILD_PARALLEL_LEVEL").or(make_flags.jobs))
            }
            Self::Ctest if !has_preset => (1, share.in_variable("CTEST_PARALLEL_LEVEL")),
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
            Self::Cargo => Syntax::PLAIN,
            Self::Go => Syntax { short: b'p', long: "--p", ends: &["--", "-args"], ..Syntax::PLAIN },
            Self::Pytest => Syntax { short: b'n', long: "--numprocesses", ..Syntax::PLAIN },
        }
    }
}

/// A parallel make works on all of its goals at once, so `make clean all` would delete what it has just built.
fn cleans_and_builds(operands: &[OsString]) -> bool {
    let goals: Vec<_> =
        operands.iter().map(|word| word.to_string_lossy()).filter(|it| !it.contains('=')).collect();
    goals.len() > 1 && goals.iter().any(|goal| goal.contains("clean"))
}
