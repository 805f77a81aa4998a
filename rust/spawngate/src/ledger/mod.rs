//! The directories that a gate is in: its own files there, and what it last saw of everyone else's.

mod copies;
mod directories;
mod errors;
mod files;
mod killed;
mod ledgers;
mod loss;
mod mirror;
mod onlooker;
mod own_files;
mod peer_file;
mod presence;
mod probe;
mod publisher;
mod reader;
mod single;
mod strangers;
mod wake;

pub use self::directories::Directories;
pub use self::ledgers::Ledgers;
pub use self::loss::Loss;
pub use self::mirror::{Found, LOOK_EVERY};
pub use self::onlooker::Onlooker;
pub use self::peer_file::PeerOf;
pub use self::probe::Rules;
pub use self::publisher::{Claimed, Draft, Publisher};
pub use self::reader::{Reader, Reading};
pub use self::single::{Ledger, OwnEntry};
