//! The ways in which the command ends without its program.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};

use spawngate::{Error, RefusalKind};

use crate::output;

pub const FAILED: i32 = 1;
const MISTAKE: i32 = 2;
/// `EX_TEMPFAIL`
const REFUSED: i32 = 75;
pub const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

pub struct CommandError {
    pub code: i32,
    pub message: String,
}

impl CommandError {
    pub fn usage(message: impl ToString) -> Self {
        Self { code: MISTAKE, message: message.to_string() }
    }

    pub fn is_about_the_program(&self) -> bool {
        [CANNOT_RUN, NOT_FOUND].contains(&self.code)
    }

    /// With the code that a shell would give.
    pub fn cannot_start(program: &OsStr, error: &io::Error) -> Self {
        let program = program.to_string_lossy();
        // Windows calls an empty name an invalid parameter.
        if error.kind() == ErrorKind::NotFound || program.is_empty() {
            let hint = if program.contains(' ') {
                "; give the program and its arguments as separate words"
            } else {
                ""
            };
            return Self { code: NOT_FOUND, message: format!("{program}: not found{hint}") };
        }
        let cause = error.to_string();
        let cause = cause.split(" (os error").next().unwrap_or_default();
        Self { code: CANNOT_RUN, message: format!("{program}: cannot be run: {cause}") }
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refused) if refused.kind == RefusalKind::CapReached => {
                Self { code: REFUSED, message: refused.full_pool().message(&output::language()) }
            }
            Error::Refused(refused) => {
                Self { code: REFUSED, message: refused.shortage().unwrap_or_else(|| refused.to_string()) }
            }
            Error::Ledger(error) => {
                Self { code: FAILED, message: format!("the ledger cannot be used: {error}") }
            }
            mistake => Self::usage(mistake),
        }
    }
}
