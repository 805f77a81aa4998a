//! Delivering a gate's notes to Python's `logging`.
//!
//! A caller delivers them when its call ends. After the keeper's work there is no caller, so a courier does: a
//! short-lived thread of that one gate, which a handler can block without harming anything else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use spawngate::{Level, Note, Notes, Outbox};
use spawngate_system::{PerProcess, spawn_quietly};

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

pub fn deliver(py: Python<'_>, notes: Notes) -> PyResult<()> {
    notes.0.into_iter().try_for_each(|note| deliver_one(py, note))
}

pub fn send_courier(outbox: Arc<Outbox>) {
    let carried = outbox.clone();
    let courier = move || {
        while try_delivery(&carried) {
            if !carried.dismiss_courier() {
                return;
            }
        }
        carried.lose_courier();
    };
    if spawn_quietly("spawngate-log", courier).is_err() {
        outbox.lose_courier();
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

fn try_delivery(outbox: &Outbox) -> bool {
    let deliver_all = |py: Python<'_>| -> PyResult<bool> {
        if !py.import("spawngate._log")?.call_method0("works_on_any_thread")?.is_truthy()? {
            return Ok(false);
        }
        for note in outbox.take().0 {
            // There is nobody to raise a handler's `SystemExit` to.
            let _ = deliver_one(py, note);
        }
        Ok(true)
    };
    couriers().under_way.fetch_add(1, Ordering::SeqCst);
    let is_delivered = !couriers().are_stopped.load(Ordering::SeqCst)
        && Python::try_attach(|py| deliver_all(py).unwrap_or(false)) == Some(true);
    couriers().under_way.fetch_sub(1, Ordering::SeqCst);
    is_delivered
}

fn deliver_one(py: Python<'_>, Note { level, text }: Note) -> PyResult<()> {
    let log = py.import("spawngate._log")?;
    match level {
        Level::Info => log.call_method1("log", (log.getattr("INFO")?, "%s", text)),
        Level::Warning => log.call_method1("log", (log.getattr("WARNING")?, "%s", text)),
        Level::Alarm => log.call_method1("alarm", (text,)),
    }
    .map(drop)
}
