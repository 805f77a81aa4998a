//! Lines for the program's log. A log handler is the program's code and may block, so none is called from here:
//! lines are left in the gate's outbox, for the caller or a forwarder to deliver.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use spawngate_system::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Info,
    Warning,
    /// A warning that should be seen even by a program that has set up no log.
    Alarm,
}

#[derive(Debug)]
pub struct LogRecord {
    pub level: Level,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct LogRecords(pub Vec<LogRecord>);

impl LogRecords {
    pub fn add(&mut self, level: Level, text: impl ToString) {
        self.0.push(LogRecord { level, text: text.to_string() });
    }

    pub fn info(&mut self, text: impl ToString) {
        self.add(Level::Info, text);
    }

    pub fn warn(&mut self, text: impl ToString) {
        self.add(Level::Warning, text);
    }
}

/// Sees to it that an outbox is emptied, after work that no caller waits for. It runs on the keeper, so it only
/// starts the delivery, and ends it with [`Outbox::end_forwarding`].
pub type LogForwarder = fn(Arc<Outbox>);

#[derive(Default)]
pub struct Outbox {
    log: Mutex<LogRecords>,
    /// So that a call which has nothing to deliver takes no lock.
    has_records: AtomicBool,
    has_forwarder: AtomicBool,
}

impl Outbox {
    pub fn take(&self) -> LogRecords {
        if !self.has_records.load(Ordering::SeqCst) {
            return LogRecords::default();
        }
        let mut log = lock(&self.log);
        self.has_records.store(false, Ordering::SeqCst);
        std::mem::take(&mut log)
    }

    /// Returns whether records have come meanwhile, for which the forwarder must go on.
    pub fn end_forwarding(&self) -> bool {
        self.has_forwarder.store(false, Ordering::SeqCst);
        self.begin_forwarding()
    }

    /// For a forwarder that cannot deliver. The records wait for the gate's next call.
    pub fn abandon_forwarding(&self) {
        self.has_forwarder.store(false, Ordering::SeqCst);
    }

    pub(crate) fn add(&self, mut more: LogRecords) {
        if !more.0.is_empty() {
            let mut log = lock(&self.log);
            log.0.append(&mut more.0);
            self.has_records.store(true, Ordering::SeqCst);
        }
    }

    /// One at a time, so a handler that blocks holds one thread and no more.
    pub(crate) fn begin_forwarding(&self) -> bool {
        self.has_records.load(Ordering::SeqCst) && !self.has_forwarder.swap(true, Ordering::SeqCst)
    }
}
