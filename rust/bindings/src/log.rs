//! Delivering a gate's notes to Python's `logging`.
//!
//! A caller delivers them when its call ends. After the keeper's work there is no caller, so a courier does: a
//! short-lived thread of that one gate, which a handler can block without harming anything else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use spawngate::{Level, Notes, Outbox};
use spawngate_system::{Epoch, PerProcess, spawn_quietly};

const FINISH_WITHIN: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Couriers {
    under_way: AtomicUsize,
    are_stopped: AtomicBool,
}

fn couriers() -> &'static Couriers {
    static COURIERS: PerProcess<Couriers> = PerProcess::empty();
    COURIERS.get_or_make(|_| Couriers::default())
}

/// A courier's hold on an outbox. Notes that it leaves there wait for the gate's next call.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Delivery {
    outbox: Arc<Outbox>,
    epoch: Epoch,
    is_over: AtomicBool,
}

#[pymethods]
impl Delivery {
    /// An empty list means that the delivery is over.
    fn take(&self) -> Vec<(&'static str, String)> {
        loop {
            let notes = named(self.outbox.take());
            if !notes.is_empty() {
                return notes;
            }
            if !self.outbox.dismiss_courier() {
                self.is_over.store(true, Ordering::Relaxed);
                return notes;
            }
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !*self.is_over.get_mut() {
            self.outbox.lose_courier();
        }
        if self.epoch == Epoch::current() {
            couriers().under_way.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

pub fn deliver(py: Python<'_>, notes: Notes) -> PyResult<()> {
    for note in named(notes) {
        py.import("spawngate._log")?.call_method1("note", note)?;
    }
    Ok(())
}

/// The keeper must not wait for the GIL, so a second thread takes it. That one only starts a thread of Python's for
/// the handlers: an exiting interpreter may end a thread wherever it is, which Rust's frames would not survive.
pub fn send_courier(outbox: Arc<Outbox>) {
    couriers().under_way.fetch_add(1, Ordering::SeqCst);
    let delivery = Delivery { outbox, epoch: Epoch::current(), is_over: false.into() };
    if !couriers().are_stopped.load(Ordering::SeqCst) {
        let start = |py: Python<'_>| {
            py.import("spawngate._log")?.call_method1("start_courier", (delivery,)).map(drop)
        };
        let _ = spawn_quietly("spawngate-log", || _ = Python::try_attach(|py| start(py).is_ok()));
    }
}

/// A thread that first takes the GIL while the interpreter is being torn down can crash it.
pub fn stop_couriers() {
    let began = Instant::now();
    couriers().are_stopped.store(true, Ordering::SeqCst);
    while couriers().under_way.load(Ordering::SeqCst) > 0 && began.elapsed() < FINISH_WITHIN {
        thread::sleep(Duration::from_millis(1));
    }
}

fn named(notes: Notes) -> Vec<(&'static str, String)> {
    let name = |level| match level {
        Level::Info => "info",
        Level::Warning => "warning",
        Level::Alarm => "alarm",
    };
    notes.0.into_iter().map(|note| (name(note.level), note.text)).collect()
}
