//! A gate's own slots.

mod children;
mod peaks;
mod table;

pub use self::children::{OwnSlots, Tie};
pub use self::peaks::Peak;
pub use self::table::{SlotId, SlotTable};
