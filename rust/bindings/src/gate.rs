use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pythonize::pythonize;
use spawngate::arguments::PID;
use spawngate::{Blocking, GateHandle, SlotHandle};

use crate::arguments::{Any, number};
use crate::call::{Gate, quickly, slowly, while_dropping};
use crate::log;
use crate::settings::Settings;
use crate::slot::Slot;

/// A gate. Its requests keep it open, and once it is dropped it closes as soon as it holds nothing.
#[pyclass(frozen, module = "spawngate._native")]
pub struct Core(pub Arc<GateHandle>);

#[pymethods]
impl Core {
    /// Joins the pool.
    #[new]
    fn new(py: Python<'_>, settings: &Settings) -> PyResult<Self> {
        let core = Self(Arc::new(GateHandle::new(settings.0.clone(), log::start_forwarder)));
        slowly(py, &core.0, Gate::check_ledger).map(|()| core)
    }

    #[getter]
    fn closed(&self) -> bool {
        self.0.is_closed()
    }

    #[getter]
    fn limit(&self, py: Python<'_>) -> PyResult<u32> {
        quickly(py, &self.0, |gate, caller| Ok(gate.limit(caller)))
    }

    fn adopt(&self, pid: &Any<'_>) -> PyResult<Slot> {
        let (py, pid) = (pid.py(), number(&PID, pid)?);
        let describe =
            |gate: &Gate, id| Some((gate.slot(&Blocking, id)?.weight, gate.details(&Blocking, id)));
        let (id, found) =
            slowly(py, &self.0, |gate| gate.adopt(pid).map(|id| (id, id.and_then(|id| describe(gate, id)))))?;
        let (weight, details) = found.unwrap_or_default();
        Ok(Slot::new(SlotHandle::new(self.0.clone(), id), weight, details))
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Ok(pythonize(py, &slowly(py, &self.0, |gate| Ok(gate.status()))?)?)
    }

    fn pause(&self, py: Python<'_>, reason: &str) -> PyResult<()> {
        slowly(py, &self.0, |gate| gate.pause(reason))
    }

    fn resume(&self, py: Python<'_>) -> PyResult<()> {
        slowly(py, &self.0, Gate::resume)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.close());
        log::deliver(py, self.0.take_log_records())
    }

    /// For tests: shortens the breaker's spans.
    fn sample_every(&self, py: Python<'_>, seconds: f32) -> PyResult<()> {
        let often = Duration::from_secs_f32(seconds.clamp(0.001, 5.0));
        slowly(py, &self.0, |gate| {
            gate.sample_every(often);
            Ok(())
        })
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        if self.0.joined().is_some() {
            while_dropping(|py| {
                quickly(py, &self.0, |gate, caller| {
                    gate.retire(caller);
                    Ok(())
                })
            });
        }
    }
}
