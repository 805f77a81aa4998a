//! A gate's own slots.

mod children;
mod table;

pub use self::children::{OwnSlots, Tie};
pub use self::table::{SlotId, SlotTable};
