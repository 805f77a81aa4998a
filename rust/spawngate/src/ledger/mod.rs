//! A pool's directory: this gate's own files in it, and what was last seen of everyone else's.

mod killed;
mod membership;
mod own_files;
mod peer_file;
mod probe;
mod promises;
mod reader;
mod removal;
mod scan;
mod sleepers;

pub use self::membership::Membership;
pub use self::own_files::OwnFiles;
pub use self::peer_file::PeerOf;
pub use self::probe::Rules;
pub use self::promises::PromiseLedger;
pub use self::reader::Reader;
pub use self::sleepers::ParkedOwner;
