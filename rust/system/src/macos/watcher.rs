//! One kqueue for the keeper thread to sleep on, with an event to wake it, processes, directories and bells.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;

use crate::mutex::lock;
use crate::seam::Events;
use crate::unix::Bell;

const WAKER: usize = 0;
/// Those that do not fit end the next sleep at once.
const EVENTS: usize = 64;

#[derive(Default)]
pub struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    /// There while a keeper runs. A sleep shares it, so as not to hold the lock.
    queue: Option<Arc<Kqueue>>,
    /// One for each watch. The queue has one event for a pid, however many watch it.
    processes: Vec<u32>,
    bells: Vec<Weak<Bell>>,
    /// What a sleep has taken from the queue.
    events: Events,
}

pub enum Watch {
    Process(Arc<Watcher>, u32),
    /// Closing either takes it out of the queue.
    Directory(OwnedFd),
    Bell(Arc<Bell>),
}

impl Watcher {
    /// False if there are no descriptors to spare now.
    pub fn open(&self) -> bool {
        let open = || {
            let queue = Kqueue::new().ok()?;
            change(&queue, WAKER, EventFilter::EVFILT_USER, repeating(), FilterFlag::empty())?;
            Some(Arc::new(queue))
        };
        let mut state = self.lock();
        state.queue = state.queue.take().or_else(open);
        state.queue.is_some()
    }

    /// For when no gate is left to tend.
    pub fn close(&self) {
        self.lock().queue = None;
    }

    pub fn wake(&self) {
        if let Some(queue) = &self.lock().queue {
            change(queue, WAKER, EventFilter::EVFILT_USER, EvFlags::empty(), FilterFlag::NOTE_TRIGGER);
        }
    }

    /// Until there is something to drain, or `longest` has passed.
    pub fn sleep(&self, longest: Duration) {
        let Some(queue) = self.lock().queue.clone() else { return };
        let blank = KEvent::new(WAKER, EventFilter::EVFILT_USER, EvFlags::empty(), FilterFlag::empty(), 0, 0);
        let mut ready = [blank; EVENTS];
        let count = queue.kevent(&[], &mut ready, Some(*TimeSpec::from(longest).as_ref())).unwrap_or(0);
        let events = &mut self.lock().events;
        for event in &ready[..count] {
            let is_exit = event.filter() == Ok(EventFilter::EVFILT_PROC);
            events.exit |= is_exit;
            events.change |= !is_exit;
        }
    }

    /// What has happened since the last call.
    pub fn drain(&self) -> Events {
        self.sleep(Duration::ZERO);
        let state = &mut *self.lock();
        state.bells.retain(|bell| bell.upgrade().is_some_and(|bell| bell.silence()));
        std::mem::take(&mut state.events)
    }

    /// Nothing is kept between watches here.
    pub fn shed(&self) {}

    pub fn watch_process(self: &Arc<Self>, pid: u32) -> Option<Watch> {
        let mut state = self.lock();
        let once = EvFlags::EV_ADD | EvFlags::EV_ONESHOT;
        change(state.queue.as_ref()?, pid as usize, EventFilter::EVFILT_PROC, once, FilterFlag::NOTE_EXIT)?;
        state.processes.push(pid);
        Some(Watch::Process(self.clone(), pid))
    }

    pub fn watch_directory(self: &Arc<Self>, path: &Path) -> Option<Watch> {
        let queue = self.lock().queue.clone()?;
        let flags = OFlag::from_bits_retain(libc::O_EVTONLY) | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let fd = open(path, flags, Mode::empty()).ok()?;
        let changes = FilterFlag::NOTE_WRITE | FilterFlag::NOTE_DELETE | FilterFlag::NOTE_RENAME;
        change(&queue, fd.as_raw_fd() as usize, EventFilter::EVFILT_VNODE, repeating(), changes)?;
        Some(Watch::Directory(fd))
    }

    pub fn watch_bell(self: &Arc<Self>, bell: Bell) -> Option<Watch> {
        let (mut state, bell) = (self.lock(), Arc::new(bell));
        let number = bell.as_fd().as_raw_fd() as usize;
        change(state.queue.as_ref()?, number, EventFilter::EVFILT_READ, repeating(), FilterFlag::empty())?;
        state.bells.push(Arc::downgrade(&bell));
        Some(Watch::Bell(bell))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Self::Process(watcher, pid) = self else { return };
        let mut state = watcher.lock();
        let position = state.processes.iter().position(|watched| watched == pid);
        position.map(|position| state.processes.swap_remove(position));
        if let (false, Some(queue)) = (state.processes.contains(pid), &state.queue) {
            // It fails if the process has ended, which has removed the event.
            change(queue, *pid as usize, EventFilter::EVFILT_PROC, EvFlags::EV_DELETE, FilterFlag::empty());
        }
    }
}

fn repeating() -> EvFlags {
    EvFlags::EV_ADD | EvFlags::EV_CLEAR
}

/// With no room for events, the call takes none and does not wait.
fn change(queue: &Kqueue, what: usize, filter: EventFilter, how: EvFlags, notes: FilterFlag) -> Option<()> {
    queue.kevent(&[KEvent::new(what, filter, how, notes, 0, 0)], &mut [], None).ok().map(drop)
}
