//! What has gone wrong with one ledger. The first error stands until the gate joins the ledger again.

use spawngate_protocol::Health;
use spawngate_system::IoError;

#[derive(Default)]
pub struct Errors {
    error: Option<IoError>,
    /// The error that stood when the present try at joining began.
    earlier: Option<IoError>,
    /// The error is in reading, or in opening the directory.
    is_blind: bool,
    is_busy: bool,
    recoveries: u32,
}

impl Errors {
    pub fn health(&self) -> Health {
        match (self.is_busy, &self.error) {
            (true, _) => Health::Busy,
            (false, Some(_)) => Health::Unusable,
            (false, None) => Health::Usable,
        }
    }

    pub fn error(&self) -> Option<&IoError> {
        self.error.as_ref()
    }

    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// How often an error has ended.
    pub fn recoveries(&self) -> u32 {
        self.recoveries
    }

    pub fn add(&mut self, error: IoError, blinds: bool) {
        if error.is_busy() {
            self.is_busy = true;
        } else {
            self.is_blind |= blinds;
            self.error.get_or_insert(error);
        }
    }

    /// Forgets a busy file, if that is all that is wrong.
    pub fn forget_busy(&mut self) {
        self.is_busy &= self.error.is_some();
    }

    /// Returns whether there was an error.
    pub fn begin_joining(&mut self) -> bool {
        (self.earlier, self.is_blind, self.is_busy) = (self.error.take(), false, false);
        self.earlier.is_some()
    }

    pub fn finish_joining(&mut self) {
        let earlier = self.earlier.take();
        match self.health() {
            // A try that a busy file cut short proves nothing.
            Health::Busy => self.error = self.error.take().or(earlier),
            Health::Unusable => {}
            Health::Usable => self.recoveries += u32::from(earlier.is_some()),
        }
    }
}
