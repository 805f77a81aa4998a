//! One descriptor for the keeper to sleep on, behind which are an eventfd to wake it, processes, directories and FIFOs.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{FD_SETSIZE, rlim_t};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::resource::{Resource, getrlimit};
use rustc_hash::FxHashMap;

use super::pid::open_pidfd;
use crate::mutex::lock;
use crate::seam::Events;
use crate::unix::{Descriptor, WakeFifo};

/// A whole process may watch this many, or more if that is under a quarter of its descriptors.
const FEW_PROCESSES: usize = 64;
/// A watch that the program has closed falls silent, so all are checked, but no more often than this.
const CHECK_WATCHES: Duration = Duration::from_secs(1);
const WAKER: u64 = 0;
const DIRECTORY: u64 = 1;
const PROCESS: u64 = 2;
const FIFO: u64 = 3;

#[derive(Default)]
pub struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    /// There while a keeper runs.
    open: Option<(Descriptor<Poller>, Descriptor<EventFd>)>,
    inotify: Option<Descriptor<Inotify>>,
    /// One for each watch, so a directory that two gates watch is here twice.
    directories: Vec<WatchDescriptor>,
    /// By a serial number, since that of a descriptor may come again.
    processes: FxHashMap<u64, Descriptor>,
    last_serial: u64,
    fifos: Vec<Arc<WakeFifo>>,
    checked: Option<Instant>,
    /// How often the program has closed our descriptors, and how many of those times the keeper has been told of.
    losses: u64,
    losses_told: u64,
}

impl State {
    fn has_lost_a_watch(&mut self) -> bool {
        if self.checked.is_some_and(|checked| checked.elapsed() < CHECK_WATCHES) {
            return false;
        }
        self.checked = Some(Instant::now());
        !(self.processes.values().all(Descriptor::is_intact)
            && self.fifos.iter().all(|fifo| fifo.is_intact()))
    }
}

struct Poller(Epoll);

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

pub struct Watch {
    watcher: Arc<Watcher>,
    target: Target,
}

enum Target {
    Process(u64),
    Fifo(Arc<WakeFifo>),
    /// With the losses before it. Each inotify instance numbers its watches from 1.
    Directory(WatchDescriptor, u64),
}

impl Watcher {
    /// False if there are no descriptors to spare now.
    pub fn open(&self) -> bool {
        let open = || {
            let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok()?;
            let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).ok()?;
            epoll.add(&waker, EpollEvent::new(EpollFlags::EPOLLIN, WAKER)).ok()?;
            Some((Descriptor::anonymous(Poller(epoll))?, Descriptor::anonymous(waker)?))
        };
        let mut state = self.lock();
        state.open = state.open.take().or_else(open);
        state.open.is_some()
    }

    /// Called once the last gate has closed.
    pub fn close(&self) {
        self.lock().open = None;
    }

    pub fn wake(&self) {
        if let Some((_, waker)) = &self.lock().open {
            // It fails only when its count is full, which wakes the keeper too.
            let _ = waker.write(1);
        }
    }

    /// Until there is something to drain, or `longest` has passed.
    ///
    /// The number may pass to an epoll of the program's meanwhile. `epoll_wait` would then take its events, and
    /// `poll` only looks.
    pub fn sleep(&self, longest: Duration) {
        let Some(number) = self.lock().open.as_ref().map(|(epoll, _)| epoll.as_fd().as_raw_fd()) else {
            return;
        };
        // SAFETY: polling changes nothing, whatever the number has come to mean.
        let epoll = unsafe { BorrowedFd::borrow_raw(number) };
        let _ = ppoll(&mut [PollFd::new(epoll, PollFlags::POLLIN)], Some(longest.into()), None);
    }

    /// What has happened since the last call.
    pub fn drain(&self) -> Events {
        let state = &mut *self.lock();
        let is_lost = std::mem::replace(&mut state.losses_told, state.losses) != state.losses;
        let mut events = if is_lost || state.has_lost_a_watch() { Events::ANY } else { Events::default() };
        let Some((epoll, waker)) = &state.open else { return events };
        let mut ready = [EpollEvent::empty(); FEW_PROCESSES + 2];
        let count = epoll.0.wait(&mut ready, EpollTimeout::ZERO).unwrap_or(0);
        for event in &ready[..count] {
            match (event.data(), &state.inotify) {
                (WAKER, _) => _ = waker.read(),
                // Bounded, since busy writers could refill it for ever. What is left wakes the keeper again.
                (DIRECTORY, Some(inotify)) => _ = (0..64).find(|_| inotify.read_events().is_err()),
                (FIFO, _) => {
                    let lost = state.fifos.iter().filter(|fifo| !fifo.clear(|it| events.note(it))).count();
                    events.watches_lost |= lost > 0;
                }
                _ => {}
            }
            events.exit |= event.data() == PROCESS;
            events.change |= event.data() == DIRECTORY || events.watches_lost;
            events.asked |= event.data() == WAKER;
        }
        events
    }

    /// Gives up the inotify instance, of which a user has few, if nothing is watched.
    pub fn shed(&self) {
        let mut state = self.lock();
        let is_unused = state.directories.is_empty();
        let Some(inotify) = state.inotify.take_if(|_| is_unused) else { return };
        state.open.as_ref().map(|(epoll, _)| epoll.0.delete(&inotify));
        // Closing it takes the kernel some milliseconds, for which nobody should wait at the lock.
        drop(state);
    }

    pub fn watch_process(self: &Arc<Self>, pid: u32) -> Option<Watch> {
        let mut state = self.lock();
        let (epoll, _) = state.open.as_ref()?;
        let watched = state.processes.len();
        let pidfd = if watched < FEW_PROCESSES { open_pidfd(pid) } else { one_of_many(pid, watched) };
        let pidfd = Descriptor::anonymous(pidfd?)?;
        epoll.0.add(&pidfd, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, PROCESS)).ok()?;
        state.last_serial += 1;
        let serial = state.last_serial;
        state.processes.insert(serial, pidfd);
        Some(Watch { watcher: self.clone(), target: Target::Process(serial) })
    }

    pub fn watch_directory(self: &Arc<Self>, path: &Path) -> Option<Watch> {
        let mut state = self.lock();
        if state.inotify.is_none() {
            let (epoll, _) = state.open.as_ref()?;
            let inotify =
                Descriptor::anonymous(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?)?;
            epoll.0.add(&inotify, EpollEvent::new(EpollFlags::EPOLLIN, DIRECTORY)).ok()?;
            state.inotify = Some(inotify);
        }
        let changes = AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE_SELF;
        let descriptor = state.inotify.as_ref()?.add_watch(path, changes).ok()?;
        state.directories.push(descriptor);
        Some(Watch { watcher: self.clone(), target: Target::Directory(descriptor, state.losses) })
    }

    pub fn watch_fifo(self: &Arc<Self>, fifo: WakeFifo) -> Option<Watch> {
        let (mut state, fifo) = (self.lock(), Arc::new(fifo));
        // By edge, since one whose descriptor the program has closed could not be silenced.
        let (epoll, _) = state.open.as_ref()?;
        epoll.0.add(&fifo, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, FIFO)).ok()?;
        state.fifos.push(fifo.clone());
        Some(Watch { watcher: self.clone(), target: Target::Fifo(fifo) })
    }

    /// If the program has closed any of the three descriptors, all are given up and opened anew.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.0);
        let is_intact =
            state.open.as_ref().is_none_or(|(epoll, waker)| epoll.is_intact() && waker.is_intact())
                && state.inotify.as_ref().is_none_or(Descriptor::is_intact);
        if !is_intact {
            (state.open, state.inotify) = (None, None);
            state.directories.clear();
            state.losses += 1;
        }
        state
    }
}

/// It leaves the program the numbers that `select` can take, if there are enough others.
fn one_of_many(pid: u32, watched: usize) -> Option<OwnedFd> {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    let pidfd = (watched < (limit / 4) as usize).then(|| open_pidfd(pid))??;
    if limit < 2 * FD_SETSIZE as rlim_t {
        return Some(pidfd);
    }
    let moved = fcntl(&pidfd, FcntlArg::F_DUPFD_CLOEXEC(FD_SETSIZE as _)).ok()?;
    // SAFETY: a descriptor that was just made has no other owner.
    Some(unsafe { OwnedFd::from_raw_fd(moved) })
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = self.watcher.lock();
        match &self.target {
            Target::Process(serial) => {
                let pidfd = state.processes.remove(serial).filter(Descriptor::is_intact);
                // Closing it is not enough while a forked child has a copy.
                if let (Some((epoll, _)), Some(pidfd)) = (&state.open, pidfd) {
                    let _ = epoll.0.delete(pidfd);
                }
            }
            Target::Fifo(fifo) => {
                state.fifos.retain(|other| !Arc::ptr_eq(other, fifo));
                if let Some((epoll, _)) = state.open.as_ref().filter(|_| fifo.is_intact()) {
                    let _ = epoll.0.delete(fifo);
                }
            }
            Target::Directory(descriptor, losses) if *losses == state.losses => {
                let position = state.directories.iter().position(|watched| watched == descriptor);
                position.map(|position| state.directories.swap_remove(position));
                if let (false, Some(inotify)) = (state.directories.contains(descriptor), &state.inotify) {
                    // It fails if the directory is gone, which has removed the watch.
                    let _ = inotify.rm_watch(*descriptor);
                }
            }
            Target::Directory(..) => {}
        }
    }
}
