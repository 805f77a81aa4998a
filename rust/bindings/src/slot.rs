use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pyo3::exceptions::{PyResourceWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spawngate::arguments::{PID, WARM_UP};
use spawngate::{Caller, Peak, SlotHandle, SlotId};

use crate::arguments::{Any, flag, number, optional};
use crate::call::{Attached, Gate, quickly, while_dropping};
use crate::errors;

/// The right to run one process. It is starting, then live, then released.
///
/// As a context manager it is released at the end of the block, unless it was tied to a pid.
#[pyclass(frozen, weakref, module = "spawngate")]
pub struct Slot {
    handle: SlotHandle,
    /// The places that it was granted under the cap.
    #[pyo3(get)]
    weight: u32,
    items: Vec<String>,
    peak: Option<Peak>,
    /// Released or tied, so that dropping it has nothing to do.
    settled: AtomicBool,
}

/// How a spawning helper's slot will follow its process, checked before anything is held.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Tie(spawngate::Tie);

#[pymethods]
impl Tie {
    #[new]
    fn new(follow_group: &Any<'_>, warm_up: &Any<'_>, awaited: bool) -> PyResult<Self> {
        let warm_up = optional(warm_up, |span| number(&WARM_UP, span))?.unwrap_or_default();
        Ok(Self(spawngate::Tie { group: flag("follow_group", follow_group)?, warm_up, awaited }))
    }

    /// Comes just before the fork.
    fn begin(&self, slot: &Slot, py: Python<'_>) -> PyResult<()> {
        let begun = slot.with(py, |gate, caller, id| gate.begin_spawn(caller, id))?.unwrap_or(Ok(()));
        begun.map_err(|error| errors::raised(py, error))
    }

    /// For a spawn that was interrupted before it gave a pid. The child that it may have started keeps the slot.
    fn bind_lost(&self, slot: &Slot, py: Python<'_>) -> PyResult<()> {
        let found = slot.with(py, |gate, caller, id| caller.slowly(|| gate.lost_child(id)))?.flatten();
        // One that is in our own group was not asked to follow it, or is somebody else's.
        found.map(|pid| slot.bind(py, pid, self.0));
        Ok(())
    }

    fn bind(&self, slot: &Slot, py: Python<'_>, pid: u32) -> PyResult<()> {
        slot.bind(py, pid, self.0)
    }

    /// For when the caller has seen the process exit. Its group may live on.
    fn settle(&self, slot: &Slot, py: Python<'_>) -> PyResult<()> {
        slot.with(py, |gate, caller, id| gate.release_ended(caller, id)).map(drop)
    }
}

impl Slot {
    pub fn new(handle: SlotHandle, weight: u32, (items, peak): (Vec<String>, Option<Peak>)) -> Self {
        Self { handle, weight, items, peak, settled: false.into() }
    }

    fn pool(&self) -> &str {
        &self.handle.gate().settings().options.pool
    }

    /// `None` for a slot that is not this process's.
    fn with<T>(
        &self,
        py: Python<'_>,
        act: impl FnOnce(&Gate, &Attached<'_>, SlotId) -> T,
    ) -> PyResult<Option<T>> {
        let call = |id| quickly(py, self.handle.gate(), |gate, caller| Ok(act(gate, caller, id)));
        self.handle.own_id().map(call).transpose()
    }

    fn bind(&self, py: Python<'_>, pid: u32, tie: spawngate::Tie) -> PyResult<()> {
        let tied = self.with(py, |gate, caller, id| gate.tie(caller, id, pid, tie))?.unwrap_or(Ok(()));
        tied.map_err(|error| errors::raised(py, error))?;
        self.settled.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Returns whether it was held.
    fn release_untied(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(!self.settled.swap(true, Ordering::Relaxed)
            && self.with(py, |gate, caller, id| gate.release_untied(caller, id))? == Some(true))
    }
}

#[pymethods]
impl Slot {
    /// Its names from the gate's `items`, one for each unit of its weight.
    #[getter]
    fn items<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.items)
    }

    /// The most bytes that its processes were seen to use, also after it has ended. `None` if it has no `memory`, or has
    /// not been measured.
    #[getter]
    fn memory_peak(&self) -> Option<u64> {
        self.peak.as_ref()?.get()
    }

    /// Says that the start is over. With a `pid`, the slot lasts as long as that process, or with `group=True` as
    /// long as its process group. A process that has already ended releases the slot.
    #[pyo3(signature = (pid = None, *, group = None), text_signature = "($self, pid=None, *, group=False)")]
    fn started(&self, py: Python<'_>, pid: Option<Any<'_>>, group: Option<Any<'_>>) -> PyResult<()> {
        let group = group.map_or(Ok(false), |group| flag("group", &group))?;
        match pid {
            Some(pid) => {
                self.bind(py, number(&PID, &pid)?, spawngate::Tie { group, ..spawngate::Tie::default() })
            }
            None if group => {
                Err(PyValueError::new_err("group=True needs a pid, whose process group it follows"))
            }
            None => self.with(py, |gate, caller, id| gate.started(caller, id)).map(drop),
        }
    }

    /// Makes the slot last as long as a process, or with `group=True` as long as its process group, and leaves it
    /// starting: until `started()`, or for at most `warm_up` seconds.
    #[pyo3(signature = (pid, *, group = None, warm_up = None))]
    #[pyo3(text_signature = "($self, pid, *, group=False, warm_up=None)")]
    fn tie(&self, pid: Any<'_>, group: Option<Any<'_>>, warm_up: Option<Any<'_>>) -> PyResult<()> {
        let group = group.map_or(Ok(false), |group| flag("group", &group))?;
        let warm_up = warm_up.map_or(Ok(Duration::MAX), |span| number(&WARM_UP, &span))?;
        self.bind(pid.py(), number(&PID, &pid)?, spawngate::Tie { group, warm_up, awaited: false })
    }

    /// Frees the slot, also one that is tied to a process. It stops nothing, and a second call does nothing.
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.settled.store(true, Ordering::Relaxed);
        self.with(py, |gate, caller, id| gate.release(caller, id)).map(drop)
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __exit__(&self, py: Python<'_>, _kind: Any<'_>, _error: Any<'_>, _traceback: Any<'_>) -> PyResult<()> {
        self.release_untied(py).map(drop)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let pool = self.pool();
        let Some(slot) = self.with(py, |gate, caller, id| gate.slot(caller, id))?.flatten() else {
            return Ok(format!("<Slot in '{pool}', not held>"));
        };
        let state = if slot.starting.is_some() { "starting" } else { "live" };
        let pid = slot.tied().map(|child| format!(", pid {}", child.pid)).unwrap_or_default();
        let label = slot.label.map(|label| format!(", {label:?}")).unwrap_or_default();
        Ok(format!("<Slot in '{pool}', {state}{pid}{label}>"))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if *self.settled.get_mut() {
            return;
        }
        while_dropping(|py| {
            if self.release_untied(py)? {
                let text = format!("a slot in '{}' was dropped without release()", self.pool());
                PyErr::warn(py, &py.get_type::<PyResourceWarning>(), &std::ffi::CString::new(text)?, 1)?;
            }
            Ok(())
        });
    }
}
