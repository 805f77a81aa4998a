//! Lines for the program's log. A log handler is the program's code and may block, so none is called from here:
//! lines are left in the gate's outbox, for the caller or a courier to deliver.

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
pub struct Note {
    pub level: Level,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Notes(pub Vec<Note>);

impl Notes {
    pub fn add(&mut self, level: Level, text: impl ToString) {
        self.0.push(Note { level, text: text.to_string() });
    }

    pub fn info(&mut self, text: impl ToString) {
        self.add(Level::Info, text);
    }

    pub fn warn(&mut self, text: impl ToString) {
        self.add(Level::Warning, text);
    }
}

/// Sees to it that an outbox is emptied, after work that no caller waits for. It runs on the keeper, so it only
/// starts the delivery, and ends it with [`Outbox::dismiss_courier`].
pub type Courier = fn(Arc<Outbox>);

#[derive(Default)]
pub struct Outbox {
    notes: Mutex<Notes>,
    /// So that a call which has nothing to deliver takes no lock.
    has_notes: AtomicBool,
    has_courier: AtomicBool,
}

impl Outbox {
    pub fn take(&self) -> Notes {
        if !self.has_notes.load(Ordering::SeqCst) {
            return Notes::default();
        }
        let mut notes = lock(&self.notes);
        self.has_notes.store(false, Ordering::SeqCst);
        std::mem::take(&mut notes)
    }

    /// The answer is whether notes have come meanwhile, for which the courier must go on.
    pub fn dismiss_courier(&self) -> bool {
        self.has_courier.store(false, Ordering::SeqCst);
        self.engage_courier()
    }

    /// For a courier that cannot deliver. The notes wait for the gate's next call.
    pub fn lose_courier(&self) {
        self.has_courier.store(false, Ordering::SeqCst);
    }

    pub(crate) fn add(&self, mut more: Notes) {
        if !more.0.is_empty() {
            let mut notes = lock(&self.notes);
            notes.0.append(&mut more.0);
            self.has_notes.store(true, Ordering::SeqCst);
        }
    }

    /// One at a time, so a handler that blocks holds one thread and no more.
    pub(crate) fn engage_courier(&self) -> bool {
        self.has_notes.load(Ordering::SeqCst) && !self.has_courier.swap(true, Ordering::SeqCst)
    }
}
