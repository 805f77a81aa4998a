//! A `run --jobs`: its request, and the jobserver by which its share moves.

#[cfg(unix)]
mod activity;
#[cfg(unix)]
mod jobserver;
#[cfg(unix)]
mod keeper;
mod range;
mod request;

#[cfg(unix)]
pub use self::keeper::ShareKeeper;
pub use self::range::Jobs;
pub use self::request::{Build, Wish};
