//! What a gate has read outside its lock, and keeps for as long as it serves.

mod memory;
mod nesting;
mod saved;
mod sensor_errors;

pub use self::memory::MemoryReadings;
pub use self::nesting::Surroundings;
pub use self::saved::{SavedKey, SavedSettings};
pub use self::sensor_errors::SensorErrors;
