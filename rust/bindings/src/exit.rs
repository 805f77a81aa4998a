//! The end of the interpreter. Gates close last, when no Python code can use them any more.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use spawngate_system::PerProcess;

use crate::log;

/// Before a process's first gate.
pub fn prepare(py: Python<'_>) -> PyResult<()> {
    // A forked child has its parent's registration.
    static CLOSES_LAST: AtomicBool = AtomicBool::new(false);
    static WINDS_DOWN: PerProcess<AtomicBool> = PerProcess::empty();
    extern "C" fn close_all() {
        spawngate::close_all();
    }
    if !CLOSES_LAST.swap(true, Ordering::Relaxed) {
        // SAFETY: the function calls nothing of Python's. If Python's table is full, winding down has to do.
        unsafe { ffi::Py_AtExit(Some(close_all)) };
    }
    let is_prepared = WINDS_DOWN.get_or_make(|_| false.into());
    if !is_prepared.load(Ordering::Relaxed) {
        py.import("spawngate._exit")?.call_method0("wind_down_at_exit")?;
        is_prepared.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// The program is ending in good order. Its gates stay usable.
#[pyfunction]
pub fn wind_down(py: Python<'_>) {
    py.detach(|| {
        spawngate::wind_down_all();
        log::stop_forwarders();
    });
}

pub fn is_finalizing() -> bool {
    // SAFETY: it may be called at any time, and only reads a flag.
    unsafe { ffi::Py_IsInitialized() == 0 }
}
