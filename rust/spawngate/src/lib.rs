//! One cap and one budget for all of a user's daemons.
//!
//! Each module uses only those below it, so a request goes down once and comes back:
//!
//! - `handle` is what a program holds. It follows a gate across forks.
//! - `runtime` has the [`Gate`]: its lock, the slow work that is done outside that lock, and the keeper.
//! - `owner` is all that is under the lock. It runs `spawngate-protocol` on its ledger.
//! - `ledger` and `stored` read and write the files, through the [`Host`](spawngate_system::Host).
//!
//! A request never sleeps here. An attempt answers grant, refuse or wait, and the caller waits, on a [`Waker`].
#![forbid(unsafe_code)]

pub mod arguments;
mod diagnostic;
mod error;
mod handle;
mod ledger;
mod log;
mod measurement;
mod messages;
mod operator;
mod owner;
mod refusal;
mod runtime;
mod searches;
mod settings;
mod sizes;
mod status;
mod stored;
mod text;
mod waker;

pub use self::diagnostic::Diagnostic;
pub use self::error::Error;
pub use self::handle::{GateHandle, RequestHandle, SlotHandle, close_all, keeper, wind_down_all};
pub use self::log::{Level, LogForwarder, LogRecord, LogRecords, Outbox};
pub use self::messages::FullPool;
pub use self::operator::Operator;
pub use self::owner::{Outcome, PendingRequest, SlotId, Tie};
pub use self::refusal::{RefusalKind, Refused};
pub use self::runtime::{Blocking, Caller, Gate, Keeper, Origin};
pub use self::settings::{Options, PressureSource, Settings};
pub use self::sizes::{parse_size, size};
pub use self::status::{Holder, MemoryStatus, Status};
pub use self::text::{duration, escaped, pid_words, printable, quoted, shortened};
pub use self::waker::Waker;
