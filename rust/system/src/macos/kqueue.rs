//! A kqueue that is kept between calls.
//!
//! The program may close it behind our back, and a fork does not pass it on, so its number may come to mean another
//! file. All kqueues look alike to `fstat`. Ours is known by an event that no other has, and that cannot be changed
//! unless it is there.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;

use crate::seam::Events;

/// Those that do not fit end the next sleep at once.
const EVENTS: usize = 64;
/// `kevent` refuses a very long timeout.
const LONGEST: Duration = Duration::from_secs(86_400);
const REPEATING: EvFlags = EvFlags::EV_ADD.union(EvFlags::EV_CLEAR);

static NEXT_WAKER: AtomicUsize = AtomicUsize::new(0x7370_6177_0000_0000);

pub struct Queue {
    kqueue: ManuallyDrop<Kqueue>,
    waker: usize,
}

impl Queue {
    pub fn open() -> Option<Self> {
        let (kqueue, waker) = (Kqueue::new().ok()?, NEXT_WAKER.fetch_add(1, Ordering::Relaxed));
        change(&kqueue, waker, EventFilter::EVFILT_USER, REPEATING, FilterFlag::empty())?;
        Some(Self { kqueue: ManuallyDrop::new(kqueue), waker })
    }

    pub fn is_intact(&self) -> bool {
        self.notify(FilterFlag::empty())
    }

    pub fn wake(&self) {
        self.notify(FilterFlag::NOTE_TRIGGER);
    }

    /// Closing the queue ends the wait.
    pub fn take_events(&self, longest: Duration) -> Events {
        let blank = KEvent::new(0, EventFilter::EVFILT_USER, EvFlags::empty(), FilterFlag::empty(), 0, 0);
        let (mut ready, timeout) = ([blank; EVENTS], TimeSpec::from(longest.min(LONGEST)));
        let count = self.kqueue.kevent(&[], &mut ready, Some(*timeout.as_ref())).unwrap_or(0);
        let of = |filter| ready[..count].iter().filter(|it| it.filter() == Ok(filter)).count();
        let (exits, asks) = (of(EventFilter::EVFILT_PROC), of(EventFilter::EVFILT_USER));
        Events { exit: exits > 0, change: count > exits + asks, asked: asks > 0, ..Events::default() }
    }

    /// The event follows the process through an `exec`. It is refused for one that has ended.
    pub fn add_process(&self, pid: u32) -> Option<()> {
        let once = EvFlags::EV_ADD | EvFlags::EV_ONESHOT;
        change(&self.kqueue, pid as usize, EventFilter::EVFILT_PROC, once, FilterFlag::NOTE_EXIT)
    }

    pub fn remove_process(&self, pid: u32) {
        // It fails if the process has ended, which has removed the event.
        change(&self.kqueue, pid as usize, EventFilter::EVFILT_PROC, EvFlags::EV_DELETE, FilterFlag::empty());
    }

    /// Closing the result ends the watch. The manual does not say that a rename is a write to the directory, so
    /// waiters also check twice a second.
    pub fn add_directory(&self, path: &Path) -> Option<OwnedFd> {
        let flags = OFlag::from_bits_retain(libc::O_EVTONLY) | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let fd = open(path, flags, Mode::empty()).ok()?;
        let changes = FilterFlag::NOTE_WRITE | FilterFlag::NOTE_DELETE | FilterFlag::NOTE_RENAME;
        change(&self.kqueue, fd.as_raw_fd() as usize, EventFilter::EVFILT_VNODE, REPEATING, changes)?;
        Some(fd)
    }

    /// Closing `fifo` ends the watch. A FIFO gives no event for the end of its writers here, and none is needed.
    pub fn add_fifo(&self, fifo: BorrowedFd<'_>) -> Option<()> {
        let number = fifo.as_raw_fd() as usize;
        change(&self.kqueue, number, EventFilter::EVFILT_READ, REPEATING, FilterFlag::empty())
    }

    fn notify(&self, notes: FilterFlag) -> bool {
        change(&self.kqueue, self.waker, EventFilter::EVFILT_USER, EvFlags::EV_ENABLE, notes).is_some()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_intact() {
            // SAFETY: this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.kqueue) }
        }
    }
}

/// With no room for events, the call takes none and does not wait.
fn change(kqueue: &Kqueue, what: usize, filter: EventFilter, how: EvFlags, notes: FilterFlag) -> Option<()> {
    kqueue.kevent(&[KEvent::new(what, filter, how, notes, 0, 0)], &mut [], None).ok().map(drop)
}
