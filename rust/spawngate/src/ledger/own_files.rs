//! The files that one gate alone writes.

use std::io::{self, ErrorKind};

use spawngate_protocol::{BELLS, DRAFTS, Names, PARKED, Parked, bell_of};
use spawngate_system::Directory;

use super::removal::{clear, may_pass, remove_files};

/// A gate that closes removes the drafts' folder if it is empty, and a cleaner may remove a draft. For all of these
/// tries to fail, that must happen each time within microseconds.
const TRIES: u32 = 16;

pub struct OwnFiles<D: Directory> {
    pub names: Names,
    marker: Option<D::Marker>,
    spare: Option<D::Spare>,
    has_published: bool,
    has_bell: bool,
    /// While its entry is there, it has no other and no marker.
    pub parked: Option<Parked>,
}

impl<D: Directory> OwnFiles<D> {
    pub fn new(names: Names) -> Self {
        Self { names, marker: None, spare: None, has_published: false, has_bell: false, parked: None }
    }

    pub fn hold_marker(&mut self, directory: &D) -> io::Result<()> {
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

    /// For those that a refresh does not write.
    pub fn keep_from_cleaners(&self, directory: &D) {
        let idle = self.parked.as_ref().map(Parked::path).or_else(|| self.names.marker.clone());
        idle.inspect(|name| directory.keep_from_cleaners(name));
    }

    pub fn share_marker(&self, directory: &D) {
        self.marker.as_ref().inspect(|marker| directory.share_marker(marker));
    }

    /// A parked gate comes back with this.
    pub fn publish(&mut self, directory: &D, bytes: &[u8]) -> io::Result<()> {
        if self.parked.is_some() {
            self.hold_marker(directory)?;
        }
        let published = retry_while_missing(|| {
            let spare = self.spare.take().map_or_else(|| self.new_spare(directory), Ok)?;
            directory.publish(spare, bytes, &self.names.draft, &self.names.entry)
        });
        if published.is_err() || self.names.id.is_plain() {
            self.remove_draft(directory);
        }
        self.has_published |= published.is_ok();
        self.remove_parked(directory);
        published
    }

    /// Moves the entry, which must hold nothing, out of the listing. If that fails it stays where it is.
    pub fn park(&mut self, directory: &D, bytes: &[u8], parked: Parked) {
        let _ = directory.create_folder(PARKED);
        let spare = self.spare.take().map_or_else(|| self.new_spare(directory), Ok);
        if spare.and_then(|it| directory.publish(it, bytes, &self.names.draft, &parked.path())).is_ok() {
            let _ = remove_files(directory, &self.names);
            (self.marker, self.parked) = (None, Some(parked));
        }
    }

    /// `listen` is given the bell's name.
    pub fn hang_bell<T>(&mut self, directory: &D, listen: impl Fn(&str) -> Option<T>) -> Option<T> {
        if !directory.has_fifos() {
            return None;
        }
        let name = bell_of(&self.names.stem);
        // Others make the folder too, and remove it whenever it is empty.
        let in_new_folder = |_| {
            let _ = directory.create_folder(BELLS);
            listen(&name)
        };
        let heard = listen(&name).or_else(|| (0..2).find_map(in_new_folder));
        self.has_bell = true;
        if heard.is_none() {
            self.remove_bell(directory);
        }
        heard
    }

    pub fn has_lost_bell(&self, directory: &D) -> bool {
        self.has_bell && directory.has_no_listener(&bell_of(&self.names.stem))
    }

    pub fn remove_bell(&mut self, directory: &D) {
        // What stays, a reader removes. The folder stays while others use it.
        if std::mem::take(&mut self.has_bell) {
            let _ = directory.remove(&bell_of(&self.names.stem));
            let _ = directory.remove_folder(BELLS);
        }
    }

    pub fn withdraw(&mut self, directory: &D) -> io::Result<()> {
        if self.has_published { clear(directory, &self.names.entry) } else { Ok(()) }
    }

    pub fn prepare(&mut self, directory: &D) -> io::Result<()> {
        // A plain entry's draft is in the pool itself, where other programs do not expect one to stay.
        if self.spare.is_none() && !self.names.id.is_plain() {
            self.spare = Some(self.new_spare(directory)?);
        }
        Ok(())
    }

    pub fn leave(mut self, directory: &D, keep_entry: bool) {
        self.spare = None;
        self.remove_parked(directory);
        self.remove_bell(directory);
        if keep_entry {
            self.remove_draft(directory);
            // A namespace ends with its pid 1, so readers outside take the end of that lock for the end of every
            // child. It must last as long as the process.
            if self.names.id.pid() == 1 {
                std::mem::forget(self.marker.take());
            }
        } else {
            // What cannot be removed now, a reader removes once this process has ended.
            let _ = remove_files(directory, &self.names);
        }
        // This fails, as it should, while another gate has a draft there.
        let _ = directory.remove_folder(DRAFTS);
    }

    /// Always a new file: readers rely on a published one never changing.
    fn new_spare(&self, directory: &D) -> io::Result<D::Spare> {
        // Any other error comes back when the file is created.
        if let Some(busy) = clear(directory, &self.names.draft).err().filter(may_pass::<D>) {
            return Err(busy);
        }
        retry_while_missing(|| {
            let created = directory.create(&self.names.draft);
            if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                match directory.create_folder(DRAFTS) {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    _ => {}
                }
            }
            created
        })
    }

    fn remove_parked(&mut self, directory: &D) {
        if let Some(parked) = self.parked.take() {
            let _ = directory.remove(&parked.path());
            let _ = directory.remove_folder(PARKED);
        }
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
