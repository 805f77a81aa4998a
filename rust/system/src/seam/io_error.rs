use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// Why a ledger, or a stored file, cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct IoError {
    pub kind: ErrorKind,
    /// The operating system's own error number, if it gave or suggests one.
    pub os_error: Option<i32>,
    pub cause: String,
    pub path: PathBuf,
}

impl IoError {
    pub fn io(error: &io::Error, path: impl Into<PathBuf>) -> Self {
        Self {
            kind: error.kind(),
            os_error: error.raw_os_error(),
            cause: error.to_string(),
            path: path.into(),
        }
    }

    /// For what was read without an error, and is wrong.
    pub fn invalid(cause: impl ToString, path: impl Into<PathBuf>) -> Self {
        Self { kind: ErrorKind::InvalidData, os_error: None, cause: cause.to_string(), path: path.into() }
    }

    /// For what the system would allow and we do not. `os_error` is the nearest of its own errors.
    pub(crate) fn refused(os_error: i32, path: impl Into<PathBuf>, cause: String) -> Self {
        Self { cause, ..Self::io(&io::Error::from_raw_os_error(os_error), path) }
    }

    pub fn is_busy(&self) -> bool {
        self.kind == ErrorKind::WouldBlock && self.os_error.is_none()
    }

    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }
}

/// Only our own code says that a file is busy. The system's `EAGAIN` makes no promise to pass.
pub fn is_busy(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock && error.raw_os_error().is_none()
}

pub fn not_a_file() -> io::Error {
    io::Error::other("it is not a regular file")
}
