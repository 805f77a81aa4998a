//! Delivering a gate's log records to Python's `logging`.
//!
//! A caller delivers them when its call ends. After the keeper's work there is no caller, so a forwarder does: a
//! short-lived thread of that one gate, which a handler can block without harming anything else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use spawngate::{Level, LogRecords, Outbox};
use spawngate_system::{Epoch, PerProcess, spawn_quietly};

const FINISH_WITHIN: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Forwarders {
    under_way: AtomicUsize,
    are_stopped: AtomicBool,
}

fn forwarders() -> &'static Forwarders {
    static FORWARDERS: PerProcess<Forwarders> = PerProcess::empty();
    FORWARDERS.get_or_make(|_| Forwarders::default())
}

/// A forwarder's hold on an outbox. Records that it leaves there wait for the gate's next call.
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
            let log = named(self.outbox.take());
            if !log.is_empty() {
                return log;
            }
            if !self.outbox.end_forwarding() {
                self.is_over.store(true, Ordering::Relaxed);
                return log;
            }
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !*self.is_over.get_mut() {
            self.outbox.abandon_forwarding();
        }
        if self.epoch == Epoch::current() {
            forwarders().under_way.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

pub fn deliver(py: Python<'_>, log: LogRecords) -> PyResult<()> {
    for record in named(log) {
        py.import("spawngate._log")?.call_method1("emit", record)?;
    }
    Ok(())
}

/// The keeper must not wait for the GIL, so a second thread takes it. That one only starts a thread of Python's for
/// the handlers: an exiting interpreter may end a thread wherever it is, which Rust's frames would not survive.
pub fn start_forwarder(outbox: Arc<Outbox>) {
    forwarders().under_way.fetch_add(1, Ordering::SeqCst);
    let delivery = Delivery { outbox, epoch: Epoch::current(), is_over: false.into() };
    if !forwarders().are_stopped.load(Ordering::SeqCst) {
        let start = |py: Python<'_>| {
            py.import("spawngate._log")?.call_method1("start_forwarder", (delivery,)).map(drop)
        };
        let _ = spawn_quietly("spawngate-log", || _ = Python::try_attach(|py| start(py).is_ok()));
    }
}

/// A thread that first takes the GIL while the interpreter is being torn down can crash it.
pub fn stop_forwarders() {
    let began = Instant::now();
    forwarders().are_stopped.store(true, Ordering::SeqCst);
    while forwarders().under_way.load(Ordering::SeqCst) > 0 && began.elapsed() < FINISH_WITHIN {
        thread::sleep(Duration::from_millis(1));
    }
}

fn named(log: LogRecords) -> Vec<(&'static str, String)> {
    let name = |level| match level {
        Level::Info => "info",
        Level::Warning => "warning",
        Level::Alarm => "alarm",
    };
    log.0.into_iter().map(|record| (name(record.level), record.text)).collect()
}
