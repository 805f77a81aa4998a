use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spawngate::arguments::{BURST, LIVE, RATE, STARTING};
use spawngate_protocol as protocol;

use crate::arguments::{Any, number};

/// The limits on automatic work, over all gates of a pool.
///
/// At most `live` automatic slots are held and at most `starting` of them are starting. They are granted at `rate`
/// a second, of which `burst` may be saved up.
#[pyclass(frozen, eq, module = "spawngate")]
#[derive(PartialEq)]
pub struct Budget(pub protocol::Budget);

#[pymethods]
impl Budget {
    #[new]
    #[pyo3(signature = (*, live = None, starting = None, rate = None, burst = None))]
    #[pyo3(text_signature = "(*, live=8, starting=3, rate=1.0, burst=3)")]
    fn new(
        live: Option<Any<'_>>,
        starting: Option<Any<'_>>,
        rate: Option<Any<'_>>,
        burst: Option<Any<'_>>,
    ) -> PyResult<Self> {
        let usual = protocol::Budget::default();
        Ok(Self(protocol::Budget {
            live: live.map_or(Ok(usual.live), |live| number(&LIVE, &live))?,
            starting: starting.map_or(Ok(usual.starting), |starting| number(&STARTING, &starting))?,
            rate: rate.map_or(Ok(usual.rate), |rate| number(&RATE, &rate))?,
            burst: burst.map_or(Ok(usual.burst), |burst| number(&BURST, &burst))?,
        }))
    }

    #[getter]
    fn live(&self) -> u32 {
        self.0.live
    }

    #[getter]
    fn starting(&self) -> u32 {
        self.0.starting
    }

    #[getter]
    fn rate(&self) -> f64 {
        self.0.rate
    }

    #[getter]
    fn burst(&self) -> u32 {
        self.0.burst
    }

    /// `__getnewargs_ex__` would leave out the two oldest pickle protocols.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let arguments = (py.get_type::<Self>(), PyTuple::empty(py), pythonize::pythonize(py, &self.0)?);
        (py.import("copyreg")?.getattr("__newobj_ex__")?, arguments).into_pyobject(py)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        (self.0.live, self.0.starting, self.0.rate, self.0.burst).into_pyobject(py)?.hash()
    }

    fn __repr__(&self) -> String {
        let protocol::Budget { live, starting, rate, burst } = self.0;
        format!("Budget(live={live}, starting={starting}, rate={rate:?}, burst={burst})")
    }
}
