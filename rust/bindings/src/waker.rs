use std::time::{Duration, Instant};

use pyo3::prelude::*;
use spawngate_system::WakeEvent;

/// Only on Linux does a signal end a wait, so elsewhere Ctrl-C is looked for this often.
const LONGEST_DEAFNESS: Duration =
    if cfg!(target_os = "linux") { Duration::MAX } else { Duration::from_millis(50) };

/// What a thread, or an event loop, sleeps on until a request should attempt again.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Waker(pub spawngate::Waker);

#[pymethods]
impl Waker {
    #[new]
    #[pyo3(signature = (*, pollable))]
    fn new(pollable: bool) -> Self {
        Self(spawngate::Waker::new(if pollable {
            WakeEvent::for_event_loop()
        } else {
            WakeEvent::for_thread()
        }))
    }

    /// Readable while there is something to take. There may be none to be had.
    #[getter]
    fn descriptor(&self) -> Option<i32> {
        self.0.descriptor()
    }

    /// Whether it is the parent's, in a forked child, where it does nothing.
    #[getter]
    fn inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Sleeps as a lock's `acquire` does: without the GIL, and running signal handlers meanwhile.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let (began, longest) = (Instant::now(), Duration::try_from_secs_f64(seconds).unwrap_or_default());
        while let Some(left) = longest.checked_sub(began.elapsed()).filter(|_| !self.0.is_inherited()) {
            py.check_signals()?;
            if py.detach(|| self.0.wait(left.min(LONGEST_DEAFNESS))) {
                break;
            }
        }
        Ok(())
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    /// The tokens of the requests that have been woken.
    fn take(&self) -> Vec<u64> {
        self.0.take()
    }
}
