//! When a ledger has a mirror.
//!
//! An isolated service cannot write in the machine's /tmp, and a sandbox or an older release has nothing else. So the
//! service keeps its ledgers under a second base, and creates a *flag* there. While the flag exists, every other gate writes
//! and lists in both places. Any two gates that have a place in common then race as `admit.rs` of the protocol describes.
//!
//! A gate that holds slots finds a new flag only at its next periodic check, so the service grants nothing until then.

use std::io::{self, ErrorKind};
use std::time::Duration;

use spawngate_protocol::{ISOLATED, Instant};
use spawngate_system::{Directory, Host, IoError, Location};

use super::files::for_each_name;

/// A gate looks for the flag at most this often, so that a run of requests does not pay for it.
pub const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What exists that decides which directories a gate uses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Found {
    has_flag: bool,
    has_mirror: bool,
}

impl Found {
    /// An isolated gate creates nothing in the /tmp that it sees, but reads the ledger if there is one.
    pub fn now(host: &impl Host, location: &Location) -> Self {
        let Some(mirror) = location.in_mirror() else { return Self::default() };
        let has_flag = host.exists(&if location.is_isolated { location } else { &mirror }.beside(ISOLATED));
        Self { has_flag, has_mirror: if location.is_isolated { host.exists(&mirror) } else { has_flag } }
    }

    pub fn mirror_of(self, location: &Location) -> Option<Location> {
        location.in_mirror().filter(|_| self.has_mirror)
    }
}

/// For an isolated gate. Returns an instant by which the flag existed.
///
/// The flag is a folder, and the names in it are such instants. Gates that race to create it may each add one.
pub fn raise_flag(host: &impl Host, location: &Location) -> Result<Instant, IoError> {
    let location = location.beside(ISOLATED);
    let (flag, mut earliest) = (host.open(&location, true)?, Instant::NEVER);
    let now = host.instant();
    for_each_name(&flag, ".", |name| {
        let named = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
        earliest = earliest.min(named.map_or(Instant::NEVER, Instant));
    });
    if earliest <= now {
        return Ok(earliest);
    }
    let is_harmless =
        |error: &io::Error| matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound);
    match flag.create(&now.0.to_string(), true) {
        Err(error) if !is_harmless(&error) => Err(IoError::io(&error, location.path())),
        _ => Ok(now),
    }
}
