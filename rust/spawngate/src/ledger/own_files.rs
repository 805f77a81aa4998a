//! The files that one gate alone writes.

use std::io::{self, ErrorKind};

use spawngate_protocol::{DRAFTS, Names, QUEUE};
use spawngate_system::Directory;

use super::files::{clear, may_pass};

/// A gate that closes removes the drafts' folder if it is empty, and a cleaner may remove a draft. For all of these
/// tries to fail, that must happen each time within microseconds.
const TRIES: u32 = 16;

pub struct OwnFiles<D: Directory> {
    names: Names,
    marker: Option<D::Marker>,
    spare: Option<D::Spare>,
    has_entry: bool,
    /// The path of its ticket.
    ticket: Option<String>,
}

impl<D: Directory> OwnFiles<D> {
    pub fn new(names: Names) -> Self {
        Self { names, marker: None, spare: None, has_entry: false, ticket: None }
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn has_entry(&self) -> bool {
        self.has_entry
    }

    pub fn has_ticket(&self) -> bool {
        self.ticket.is_some()
    }

    pub fn has_marker(&self) -> bool {
        self.marker.is_some()
    }

    /// For a marker that may have been removed or unlocked.
    pub fn mend_marker(&mut self, directory: &D) -> io::Result<()> {
        if self.has_entry || self.has_marker() { self.hold_marker(directory) } else { Ok(()) }
    }

    fn hold_marker(&mut self, directory: &D) -> io::Result<()> {
        let Some(name) = &self.names.marker else { return Ok(()) };
        // A file with the name of the drafts' folder would keep every gate from writing. This leaves a folder alone.
        let _ = directory.remove(DRAFTS);
        match directory.hold_marker(name, &mut self.marker) {
            Err(error) if !may_pass::<D>(&error) && clear(directory, name).is_ok() => {
                directory.hold_marker(name, &mut self.marker)
            }
            held => held,
        }
    }

    /// A refresh writes the entry, but neither the marker nor a ticket that is kept beside it.
    pub fn keep_from_cleaners(&self, directory: &D) {
        let marker = self.names.marker.iter().filter(|_| self.has_marker());
        marker.chain(&self.ticket).for_each(|name| directory.keep_from_cleaners(name));
    }

    pub fn share_marker(&self, directory: &D) {
        self.marker.as_ref().inspect(|marker| directory.share_marker(marker));
    }

    /// As a `ticket` if one is named and can be written.
    pub fn publish(&mut self, directory: &D, bytes: &[u8], ticket: Option<&str>) -> io::Result<()> {
        if ticket.is_some_and(|name| self.publish_ticket(directory, bytes, name).is_ok()) {
            return Ok(());
        }
        // An entry without a marker could be missed by a listing.
        if !self.has_entry {
            self.hold_marker(directory)?;
        }
        let published = match self.write(directory, bytes, None) {
            // Landlock may allow all writes and yet no move from one folder to another.
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                self.names.draft = self.names.draft_beside_entry();
                self.write(directory, bytes, None)
            }
            written => written,
        };
        self.has_entry |= published.is_ok();
        published
    }

    pub fn append(&self, directory: &D, line: &[u8]) -> io::Result<()> {
        directory.append(&self.names.entry, line)
    }

    /// Writes the entry as a ticket, and then removes it from the ledger itself.
    fn publish_ticket(&mut self, directory: &D, bytes: &[u8], name: &str) -> io::Result<()> {
        let path = format!("{QUEUE}/{name}");
        self.write(directory, bytes, Some(&path))?;
        if let Some(old) = self.ticket.replace(path).filter(|old| Some(old) != self.ticket.as_ref()) {
            let _ = directory.remove(&old);
        }
        self.withdraw(directory)
    }

    pub fn remove_ticket(&mut self, directory: &D) {
        if let Some(ticket) = self.ticket.take() {
            let _ = directory.remove(&ticket);
            let _ = directory.remove_folder(QUEUE);
        }
    }

    /// Removes the entry, and then the marker.
    pub fn withdraw(&mut self, directory: &D) -> io::Result<()> {
        if self.has_entry {
            clear(directory, &self.names.entry)?;
        }
        if self.has_entry || self.has_marker() {
            // What cannot be removed now, a reader removes once this process has ended.
            self.remove_draft(directory);
            self.names.marker.as_ref().map(|marker| clear(directory, marker));
        }
        (self.has_entry, self.marker, self.spare) = (false, None, None);
        Ok(())
    }

    /// Creates the next draft ahead of time.
    pub fn prepare(&mut self, directory: &D) -> io::Result<()> {
        if self.spare.is_none() && self.has_entry && self.may_keep_draft() {
            self.spare = Some(self.new_spare(directory)?);
        }
        Ok(())
    }

    /// With `keep_entry` the entry and the marker stay, for readers to remove.
    pub fn leave(mut self, directory: &D, keep_entry: bool) {
        self.remove_ticket(directory);
        if keep_entry {
            self.spare = None;
            self.remove_draft(directory);
            // A namespace ends with its pid 1, so readers outside take the end of that lock for the end of every
            // child. It must last as long as the process.
            if self.names.id.pid() == 1 {
                std::mem::forget(self.marker.take());
            }
        } else {
            let _ = self.withdraw(directory);
        }
        // This fails, as it should, while another gate has a draft there.
        let _ = directory.remove_folder(DRAFTS);
    }

    fn write(&mut self, directory: &D, bytes: &[u8], ticket: Option<&str>) -> io::Result<()> {
        let written = retry_while_missing(|| {
            let spare = self.spare.take().map_or_else(|| self.new_spare(directory), Ok)?;
            // Other gates remove that folder whenever it is empty.
            ticket.map(|_| directory.create_folder(QUEUE));
            directory.publish(spare, bytes, &self.names.draft, ticket.unwrap_or(&self.names.entry))
        });
        if written.is_err() || !self.may_keep_draft() || ticket.is_some() {
            self.remove_draft(directory);
        }
        written
    }

    /// Always a new file: readers rely on nothing that was published ever changing.
    fn new_spare(&self, directory: &D) -> io::Result<D::Spare> {
        // Any other error comes back when the file is created.
        if let Some(busy) = clear(directory, &self.names.draft).err().filter(may_pass::<D>) {
            return Err(busy);
        }
        retry_while_missing(|| {
            let created = directory.create(&self.names.draft, !self.names.id.is_plain());
            if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                match directory.create_folder(DRAFTS) {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    _ => {}
                }
            }
            created
        })
    }

    /// A draft in the pool itself would lengthen every listing, and other programs do not expect one to stay there.
    fn may_keep_draft(&self) -> bool {
        self.names.draft.starts_with(DRAFTS)
    }

    fn remove_draft(&self, directory: &D) {
        // If it stays, it is in the way of the next one, which is reported.
        let _ = clear(directory, &self.names.draft);
    }
}

fn retry_while_missing<T>(mut act: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..TRIES {
        match act() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            done => return done,
        }
    }
    act()
}
