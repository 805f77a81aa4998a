use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use spawngate::arguments::{GATE_TIMEOUT, INTENT, LABEL, MAX_WEIGHT, TIMEOUT, WEIGHT};
use spawngate::{Outcome, RequestHandle, SlotHandle, is_auto, parse_item_variable};
use spawngate_protocol::{CommandLine, MAX_TEXT, Pressure, RequestOptions, Spawn};

use crate::arguments::{
    Any, choice, flag, named_mistake, number, number_or_cpus, optional, size, text, wrong_type, wrong_value,
};
use crate::call::{quickly, while_dropping};
use crate::gate::Core;
use crate::slot::Slot;
use crate::waker::Waker;

#[pyclass(frozen, module = "spawngate._native")]
pub struct Request {
    core: Py<Core>,
    handle: RequestHandle,
    /// Its size is to be learned, and it has no label.
    #[pyo3(get)]
    needs_program: bool,
}

/// A function, which Python calls faster than a class. A spawning helper has another name for its timeout.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "those of Gate.acquire")]
pub fn new_request(
    core: Py<Core>,
    intent: &Any<'_>,
    restore: &Any<'_>,
    client: &Any<'_>,
    timeout: &Any<'_>,
    wait: &Any<'_>,
    defer: &Any<'_>,
    weight: &Any<'_>,
    max_weight: &Any<'_>,
    memory: &Any<'_>,
    label: &Any<'_>,
    of_helper: bool,
) -> PyResult<Request> {
    let hash = |client: &Any<'_>| client.hash().map_err(|_| wrong_type("client", "hashable", client));
    let learns = memory.cast::<PyString>().is_ok_and(|text| is_auto(&text.to_string_lossy()));
    let options = RequestOptions {
        intent: optional(intent, |intent| choice(&INTENT, intent))?,
        restore: flag("restore", restore)?,
        client: optional(client, hash)?.map(|hash| hash as i64),
        weight: number(&WEIGHT, weight)?,
        max_weight: optional(max_weight, |most| number_or_cpus(&MAX_WEIGHT, most))?,
        memory: if learns { None } else { optional(memory, size)? },
        timeout: optional(timeout, |timeout| {
            number(if of_helper { &GATE_TIMEOUT } else { &TIMEOUT }, timeout)
        })?,
        wait: optional(wait, |wait| flag("wait", wait))?,
        defers: flag("defer", defer)?,
        ..RequestOptions::default()
    };
    // Too few cores are no mistake of the caller's.
    if options.max_weight.is_some_and(|most| most < options.weight)
        && !max_weight.is_instance_of::<PyString>()
    {
        return Err(wrong_value(&MAX_WEIGHT, max_weight));
    }
    let label = optional(label, |label| text(&LABEL, label))?;
    let kind = label.as_ref().filter(|label| learns && !label.is_empty()).cloned();
    let (needs_program, handle) = (learns && kind.is_none(), RequestHandle::new(options, label));
    if needs_program && !of_helper {
        return Err(PyValueError::new_err(
            "memory='auto' needs a label, which names the kind of job to learn it for",
        ));
    }
    kind.into_iter().for_each(|kind| handle.learn_as(kind));
    Ok(Request { core, handle, needs_program })
}

#[pymethods]
impl Request {
    /// A slot; or `None` if the pressure is needed; or what to wait for (`None` after a lost race) and for how long.
    #[pyo3(signature = (pressure = None))]
    fn attempt<'py>(&self, py: Python<'py>, pressure: Option<&str>) -> PyResult<Any<'py>> {
        let (gate, pressure) =
            (&self.core.get().0, pressure.map(|it| Pressure::from_name(it).unwrap_or_default()));
        let has_details = self.handle.wants_memory() || gate.settings().options.items.is_some();
        let (outcome, details) =
            quickly(py, gate, |gate, caller| match self.handle.attempt(gate, caller, pressure)? {
                granted @ Outcome::Granted(id, _) if has_details => Ok((granted, gate.details(caller, id))),
                outcome => Ok((outcome, Default::default())),
            })?;
        match outcome {
            Outcome::Granted(id, weight) => {
                Slot::new(SlotHandle::new(gate.clone(), Some(id)), weight, details).into_bound_py_any(py)
            }
            Outcome::NeedsPressure => py.None().into_bound_py_any(py),
            Outcome::Wait(reason, span) => (Some(reason.words()), span.as_secs_f64()).into_bound_py_any(py),
            Outcome::Retry(span) => (None::<&str>, span.as_secs_f64()).into_bound_py_any(py),
        }
    }

    /// Before the first attempt: what the child will look like, so that it can be found if this process is killed as it starts
    /// it. An argument that is no path is left for `subprocess` to reject.
    fn expect_child(&self, last_argument: &Any<'_>, leads: bool, follows: bool) {
        let bytes = match last_argument.cast::<PyBytes>() {
            Ok(bytes) => bytes.as_bytes().into(),
            Err(_) => {
                last_argument.extract::<PathBuf>().unwrap_or_default().into_os_string().into_encoded_bytes()
            }
        };
        let last_word = CommandLine::of(&bytes).last_word;
        self.handle.expect_child(Spawn { last_word, leads, follows, ..Spawn::default() });
    }

    /// Before the first attempt, if it `needs_program`.
    fn expect_program(&self, file_name: OsString) {
        self.handle.learn_as(file_name.to_string_lossy().chars().take(MAX_TEXT).collect());
    }

    /// Returns `name` if the gate's items can be put in that variable.
    fn item_variable(&self, name: &Any<'_>) -> PyResult<String> {
        let name = name.cast::<PyString>().map_err(|_| wrong_type("item_env", "a string or None", name))?;
        match self.core.get().0.settings().options.items {
            Some(_) => {
                parse_item_variable(name.to_str()?).map_err(|mistake| named_mistake("item_env", &mistake))
            }
            None => Err(named_mistake(
                "item_env",
                "needs a gate that has items, as in Gate('gpus', items=['0', '1'])",
            )),
        }
    }

    /// Has `waker` give `token` when the request should attempt again.
    fn wake_through(&self, waker: &Waker, token: u64) {
        self.handle.wake_through(&waker.0, token);
    }

    /// Leaves the queue, and frees a slot that never reached the caller.
    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let gate = &self.core.get().0;
        match gate.joined() {
            Some(_) => quickly(py, gate, |gate, caller| {
                self.handle.abort(gate, caller);
                Ok(())
            }),
            None => Ok(()),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.handle.is_queued() {
            while_dropping(|py| self.abort(py));
        }
    }
}
