//! The real platform layer, with real processes and files. Every test runs on every platform unless it says why not.

mod directory;
mod helper;
#[cfg(target_os = "linux")]
mod lost_kqueue;
mod privacy;
mod processes;
mod sensors;
#[cfg(windows)]
mod sharing;
mod wake_events;
mod watches;

use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::family::Folder;
use crate::{Ledgers, Location, System};

const POOL: &str = "pool";
/// For a hang. It measures nothing.
const LONG: Duration = Duration::from_secs(30);

/// A ledger that does not exist yet.
struct Place {
    root: TempDir,
    location: Location,
}

impl Place {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let location = Location::new(root.path().join("ledger"), false, POOL);
        Self { root, location }
    }

    fn open(&self) -> Folder {
        System::current().open(&self.location, true).unwrap()
    }
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "the condition never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}
