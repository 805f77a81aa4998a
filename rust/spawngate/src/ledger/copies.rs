//! A ledger's copies of what an operator has saved.

use std::io::{self, ErrorKind};

use spawngate_protocol::{FormatError, MAX_STORED};
use spawngate_system::Directory;

use super::directories::Directories;
use super::files::may_pass;
use super::strangers::Strangers;

/// One such file.
pub struct SavedCopy<D: Directory, T> {
    name: &'static str,
    decode: fn(&[u8]) -> Result<T, FormatError>,
    /// The version that was last read.
    pinned: Option<(u64, D::Pin)>,
}

impl<D: Directory, T> SavedCopy<D, T> {
    pub fn new(name: &'static str, decode: fn(&[u8]) -> Result<T, FormatError>) -> Self {
        Self { name, decode, pinned: None }
    }

    /// `listed` is its inode number in the latest listing.
    pub fn is_stale(&self, listed: Option<u64>, has_value: bool) -> bool {
        match (listed, &self.pinned) {
            (Some(listed), Some((pinned, _))) => listed != *pinned,
            (None, None) => has_value,
            _ => true,
        }
    }

    /// Fails only with an error that may pass. A file that is damaged is added to `strangers`.
    pub fn read(&mut self, directories: &Directories<D>, strangers: &mut Strangers) -> io::Result<Option<T>> {
        let mut bytes = Vec::new();
        let read = directories.read(self.name, MAX_STORED, &mut bytes);
        let (value, pinned) =
            match read.and_then(|it| Ok(((self.decode)(&bytes).map_err(io::Error::other)?, it.pinned))) {
                Ok((value, pinned)) => (Some(value), pinned),
                Err(error) if may_pass::<D>(&error) => return Err(error),
                Err(error) => {
                    if error.kind() != ErrorKind::NotFound {
                        strangers.add(self.name.as_bytes(), &error.to_string());
                    }
                    (None, None)
                }
            };
        self.pinned = pinned;
        Ok(value)
    }
}
