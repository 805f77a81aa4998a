//! One cap and one budget for all of a user's daemons.
//!
//! Each module uses only those below it, so a request goes down once and comes back:
//!
//! | Module | Job |
//! |---|---|
//! | `handle` | What a program holds. It follows a gate across forks. |
//! | `runtime` | The [`Gate`]: its lock, the slow tasks that run outside that lock, and the keeper |
//! | `state` | The end of each call, the keeper's tick, and closing |
//! | `requests`, `waiting`, `shares`, `operations` | An attempt, a check of the queue, a share that moves, and the other calls |
//! | `admission`, `inquiry` | Claiming a slot, and reading until there is enough for a decision |
//! | `owner`, `local` | The gate's ledgers and its own parts, and the view and the entries that follow from them |
//! | `slots`, `sleep`, `guards`, `readings`, `learning`, `recovery`, `reports`, `timers` | Those parts |
//! | `ledger`, `stored` | The files, through the [`Host`](spawngate_system::Host) |
//!
//! A request never sleeps here. An attempt answers grant, refuse or wait, and the caller waits, on a [`Waker`].
#![forbid(unsafe_code)]

mod admission;
mod all_pools;
pub mod arguments;
mod diagnostic;
mod effects;
mod error;
mod guards;
mod handle;
mod inquiry;
mod items;
mod learning;
mod ledger;
mod lifecycle;
mod local;
mod log;
mod measurement;
mod messages;
mod occupancy;
mod operations;
mod operator;
mod owner;
mod readings;
mod recovery;
mod refusal;
mod reports;
mod requests;
mod run_options;
mod runtime;
mod searches;
mod settings;
mod shares;
mod sizes;
mod sleep;
mod slots;
mod state;
mod status;
mod stored;
mod text;
mod timers;
mod waiting;
mod waker;

pub use self::diagnostic::Diagnostic;
pub use self::error::Error;
pub use self::handle::{GateHandle, RequestHandle, SlotHandle, close_all, keeper, wind_down_all};
pub use self::items::{item_list, parse_item_variable, parse_items};
pub use self::log::{Level, LogForwarder, LogRecord, LogRecords, Outbox};
pub use self::messages::{Advice, FullPool};
pub use self::operator::{Editor, LogFilter, LogReader, MemoryReport, Operator, SizeReader, try_claims};
pub use self::refusal::{RefusalKind, Refused};
pub use self::requests::{Outcome, PendingRequest};
pub use self::run_options::RUN_OPTIONS;
pub use self::runtime::{Blocking, Caller, Gate, Keeper, Origin};
pub use self::settings::{
    BUILDS_POOL, ITEMS_VARIABLE, MEMORY_PER_JOB_VARIABLE, Options, PressureSource, SLOTS_VARIABLE, Settings,
};
pub use self::sizes::{is_auto, parse_size, size};
pub use self::slots::{Peak, SlotId, Tie};
pub use self::status::{Holder, MemoryStatus, Status};
pub use self::text::{duration, escaped, pid_words, printable, quoted, shortened};
pub use self::waker::Waker;
