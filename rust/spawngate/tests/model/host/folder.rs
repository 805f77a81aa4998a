//! An open ledger on the simulated machine.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use spawngate_protocol::{Lock, QUEUE, WAKE};
use spawngate_system::{Directory, Notice, Version, lock};

use super::port::{Flaw, Port, SHORTAGE, error_of};
use crate::machine::{Ledger, Listed, Op, Platform, Reply, Text};

const MARKER: &str = ".mark";

type Pin = Arc<()>;

pub struct Folder {
    port: Arc<dyn Port>,
    ledger: Ledger,
    platform: Platform,
    flaw: Option<Flaw>,
    /// The inode number last read under each name, and its pin. Every later file under that name has the same
    /// number unless the pin is still held, which is the worst that a file system could do.
    numbers: RefCell<BTreeMap<Vec<u8>, (u64, Pin)>>,
    /// The machine has one record of what a process has read, which is that of its gate.
    pub is_onlookers: bool,
    early: Cell<Option<Vec<Listed>>>,
    marker: Arc<Mutex<String>>,
}

pub struct Marker(Arc<dyn Port>, Text);

impl Drop for Marker {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.call(Op::UnlockMarker(self.1.clone()));
        }
    }
}

impl Folder {
    pub fn new(
        port: Arc<dyn Port>,
        ledger: Ledger,
        platform: Platform,
        flaw: Option<Flaw>,
        marker: Arc<Mutex<String>>,
    ) -> Self {
        Self {
            port,
            ledger,
            platform,
            flaw,
            numbers: RefCell::default(),
            is_onlookers: false,
            early: Cell::default(),
            marker,
        }
    }

    fn name(&self, name: &str) -> Text {
        Text::of([self.ledger.prefix(), name].concat())
    }

    fn call(&self, op: Op) -> io::Result<Reply> {
        match self.port.call(op) {
            Reply::Failed(kind) => Err(error_of(kind)),
            reply => Ok(reply),
        }
    }

    fn listing(&self) -> io::Result<Vec<Listed>> {
        self.call(Op::BeginListing(self.ledger))?;
        let Reply::Listing(all) = self.port.call(Op::EndListing(self.ledger)) else { unreachable!() };
        let unprefixed = |(name, is_last_read): Listed| {
            (Text::of(&name.bytes()[self.ledger.prefix().len()..]), is_last_read)
        };
        let mut listed =
            if self.ledger == Ledger::Pool { all } else { all.into_iter().map(unprefixed).collect() };
        if self.flaw == Some(Flaw::NoMarker) {
            let own = lock(&self.marker);
            listed.retain(|(name, _)| {
                !name.bytes().ends_with(MARKER.as_bytes()) || name.bytes() == own.as_bytes()
            });
        }
        Ok(listed)
    }
}

impl Directory for Folder {
    type Spare = ();
    type Pin = Pin;
    type Marker = Marker;

    fn is_current(&self) -> bool {
        true
    }

    fn list(&mut self, mut visit: impl FnMut(&[u8], u64) -> bool) -> io::Result<()> {
        let listed = self.early.take().map_or_else(|| self.listing(), Ok)?;
        if self.port.has_listeners() {
            visit(WAKE.as_bytes(), 0);
        }
        for (name, is_last_read) in listed {
            let number = self.numbers.get_mut().get(name.bytes()).map_or(0, |(number, pin)| {
                let is_pinned = Arc::strong_count(pin) > 1 && self.flaw != Some(Flaw::NoPin);
                number + u64::from(is_pinned && !is_last_read)
            });
            if !visit(name.bytes(), number) {
                break;
            }
        }
        Ok(())
    }

    fn list_folder(&self, name: &str, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        if self.ledger == Ledger::Flag {
            self.listing()?.iter().all(|(name, _)| visit(name.bytes()));
        } else if name == QUEUE
            && let Reply::Listing(tickets) = self.call(Op::ListFolder(self.name(name)))?
        {
            tickets.iter().all(|(path, _)| visit(&path.bytes()[self.name(name).bytes().len() + 1..]));
        }
        Ok(())
    }

    /// Linux's cleaner skips a directory that is locked, so there it would only be one more step to explore.
    fn keep_from_cleaners(&self, name: &str) {
        if self.platform != Platform::Linux && self.flaw != Some(Flaw::NoKeeping) {
            self.port.call(Op::KeepFromCleaners(self.name(name)));
        }
    }

    fn has_fifos(&self) -> bool {
        self.platform != Platform::Windows
    }

    fn notify(&self, name: &str, notice: Notice) {
        self.port.notify(name, notice);
    }

    fn has_no_listener(&self, name: &str) -> bool {
        !self.port.has_listener(name)
    }

    fn read(&self, name: &str, most: usize, into: &mut Vec<u8>) -> io::Result<Version<Pin>> {
        let Reply::Content(mut content) =
            self.call(if self.is_onlookers { Op::Peek } else { Op::Read }(self.name(name)))?
        else {
            unreachable!()
        };
        let unseen = match self.flaw {
            Some(Flaw::Unseen(field)) => Some(field),
            Some(Flaw::NoOrphans { sees_ties: false }) => Some("\"slot\""),
            _ => None,
        };
        if let Some(field) = unseen {
            content = Text::of(String::from_utf8_lossy(content.bytes()).replace(field, "unknown"));
        }
        into.clear();
        into.extend(content.bytes().iter().take(most));
        if self.platform != Platform::Linux || self.is_onlookers {
            return Ok(Version { size: content.bytes().len() as u64, pinned: None });
        }
        let mut numbers = self.numbers.borrow_mut();
        let (number, pin) = numbers.entry(name.into()).or_default();
        (*number, *pin) = (*number + u64::from(Arc::strong_count(pin) > 1), Arc::default());
        Ok(Version { size: content.bytes().len() as u64, pinned: Some((*number, pin.clone())) })
    }

    fn is_shortage(os_error: Option<i32>) -> bool {
        os_error == Some(SHORTAGE)
    }

    fn create(&self, name: &str, _: bool) -> io::Result<()> {
        self.call(Op::Create(self.name(name))).map(drop)
    }

    fn publish(&self, (): (), bytes: &[u8], from: &str, to: &str) -> io::Result<()> {
        if self.flaw == Some(Flaw::ReadBeforeWrite) {
            self.early.set(Some(self.listing()?));
        }
        self.call(Op::Publish { from: self.name(from), to: self.name(to), content: Text::of(bytes) })
            .map(drop)
    }

    /// In two steps, so that readers and crashes meet half of it.
    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (first, second) = bytes.split_at(bytes.len() / 2);
        [first, second]
            .iter()
            .try_for_each(|half| self.call(Op::Append(self.name(name), Text::of(half))).map(drop))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        if self.flaw == Some(Flaw::NoRemoval) && name.ends_with(MARKER) {
            return Ok(());
        }
        self.call(Op::Remove(self.name(name))).map(drop)
    }

    fn create_folder(&self, name: &str) -> io::Result<()> {
        if name == WAKE {
            return Ok(());
        }
        self.call(Op::CreateFolder(self.name(name))).map(drop)
    }

    fn remove_folder(&self, name: &str) -> io::Result<()> {
        self.remove(name)
    }

    fn hold_marker(&self, name: &str, held: &mut Option<Marker>) -> io::Result<()> {
        if self.ledger == Ledger::Pool {
            *lock(&self.marker) = name.into();
        }
        // It may be there already, and one that was removed since is still locked through its descriptor.
        match self.call(Op::CreateMarker(self.name(name))) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        self.port.call(Op::LockMarker(self.name(name)));
        held.get_or_insert_with(|| Marker(self.port.clone(), self.name(name)));
        Ok(())
    }

    /// A simulated process never forks, and on Linux keeps its lock until it ends.
    fn share_marker(&self, Marker(_, name): &Marker) {
        if self.platform == Platform::MacOs {
            self.port.call(Op::UnlockMarker(name.clone()));
        }
    }

    fn marker_holder(&self, _: &str) -> Option<u32> {
        None
    }

    fn marker_lock(&self, name: &str) -> Lock {
        self.port.call(Op::AskLock(self.name(name))).lock()
    }
}
