//! What a gate says about its requests and its troubles: in its counters, in the program's log and in the pool's.

mod diagnostics;
mod outcomes;
mod recorder;
mod wait_causes;

pub use self::diagnostics::Source;
pub use self::outcomes::Reports;
