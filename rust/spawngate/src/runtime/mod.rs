//! A gate among threads: its lock, the slow work outside that lock, and the keeper that serves it.

mod caller;
mod gate;
mod keeper;
mod shared;

pub use self::caller::{Blocking, Caller};
pub use self::gate::{Gate, Origin};
pub use self::keeper::Keeper;
