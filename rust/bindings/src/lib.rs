//! `spawngate._native`: conversion between Python and the runtime, and nothing else.
//!
//! No Python object is made or dropped under a gate's lock, so no finalizer or signal handler can run there. And
//! nothing that holds such a lock ever waits for the GIL.

mod arguments;
mod budget;
mod call;
mod errors;
mod exit;
mod gate;
mod log;
mod messages;
mod operator;
mod request;
mod sensors;
mod settings;
mod slot;
mod waker;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use super::{
        budget::Budget, gate::Core, operator::Pool, request::Request, request::new_request,
        settings::Settings,
    };
    #[pymodule_export]
    use super::{
        exit::wind_down, log::Delivery, messages::duration, messages::full_pool_message,
        messages::run_options, messages::size,
    };
    #[pymodule_export]
    use super::{operator::diagnose, operator::typed, sensors::read_sensors, sensors::read_sensors_from};
    #[pymodule_export]
    use super::{slot::Slot, slot::Tie, waker::Waker};

    #[pymodule_export]
    const MAX_TEXT: usize = spawngate_protocol::MAX_TEXT;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
