//! What the keeper sleeps on: a wake-up, processes, directories and FIFOs. It makes no call but through [`Queue`], so
//! that Linux can test it.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use super::kqueue::Queue;
use crate::mutex::lock;
use crate::seam::Events;
use crate::unix::{Descriptor, WakeFifo};

#[derive(Default)]
pub struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    /// There while a keeper runs. A sleep shares it, so as not to hold the lock.
    queue: Option<Arc<Queue>>,
    /// One for each watch. The queue has one event for a pid, however many watch it.
    processes: Vec<u32>,
    directories: Vec<Weak<Descriptor>>,
    fifos: Vec<Weak<WakeFifo>>,
    /// What the keeper has yet to be told.
    events: Events,
}

pub enum Watch {
    Process(Arc<Watcher>, u32),
    Directory { _open: Arc<Descriptor> },
    Fifo { _open: Arc<WakeFifo> },
}

impl Watcher {
    /// False if there are no descriptors to spare now.
    pub fn open(&self) -> bool {
        let mut state = self.lock();
        state.queue = state.queue.take().or_else(|| Queue::open().map(Arc::new));
        state.queue.is_some()
    }

    /// Called once the last gate has closed.
    pub fn close(&self) {
        self.lock().queue = None;
    }

    pub fn wake(&self) {
        self.lock().queue.as_ref().inspect(|queue| queue.wake());
    }

    /// Until there is something to drain, or `longest` has passed.
    pub fn sleep(&self, longest: Duration) {
        let Some(queue) = self.lock().queue.clone() else { return };
        let taken = queue.take_events(longest);
        let events = &mut lock(&self.0).events;
        events.exit |= taken.exit;
        events.change |= taken.change;
        events.asked |= taken.asked;
    }

    /// What has happened since the last call.
    pub fn drain(&self) -> Events {
        self.sleep(Duration::ZERO);
        let State { directories, fifos, events, .. } = &mut *lock(&self.0);
        // A watch whose descriptor the program has closed falls silent.
        if forget_lost(directories, Descriptor::is_intact) | forget_lost(fifos, |fifo| fifo.clear(|_| ())) {
            *events = Events::ANY;
        }
        std::mem::take(events)
    }

    /// Nothing is kept between watches here.
    pub fn shed(&self) {}

    pub fn watch_process(self: &Arc<Self>, pid: u32) -> Option<Watch> {
        let mut state = self.lock();
        state.queue.as_ref()?.add_process(pid)?;
        state.processes.push(pid);
        Some(Watch::Process(self.clone(), pid))
    }

    pub fn watch_directory(self: &Arc<Self>, path: &Path) -> Option<Watch> {
        let mut state = self.lock();
        let directory = Arc::new(Descriptor::new(state.queue.as_ref()?.add_directory(path)?).ok()?);
        state.directories.push(Arc::downgrade(&directory));
        Some(Watch::Directory { _open: directory })
    }

    pub fn watch_fifo(self: &Arc<Self>, fifo: WakeFifo) -> Option<Watch> {
        let (mut state, fifo) = (self.lock(), Arc::new(fifo));
        state.queue.as_ref()?.add_fifo(fifo.as_fd())?;
        state.fifos.push(Arc::downgrade(&fifo));
        Some(Watch::Fifo { _open: fifo })
    }

    /// A queue that is lost is given up, and every watch with it. The helper of a command that has waited finds it so.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.0);
        if state.queue.take_if(|queue| !queue.is_intact()).is_some() {
            state.events = Events::ANY;
        }
        state
    }
}

/// Also forgets those that were dropped. Returns whether any that is still wanted was lost.
fn forget_lost<T>(watched: &mut Vec<Weak<T>>, is_intact: impl Fn(&T) -> bool) -> bool {
    let mut has_lost = false;
    watched.retain(|it| {
        let is_intact = it.upgrade().map(|it| is_intact(&it));
        has_lost |= is_intact == Some(false);
        is_intact == Some(true)
    });
    has_lost
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Self::Process(watcher, pid) = self else { return };
        let mut state = watcher.lock();
        let position = state.processes.iter().position(|watched| watched == pid);
        position.map(|position| state.processes.swap_remove(position));
        if let (false, Some(queue)) = (state.processes.contains(pid), &state.queue) {
            queue.remove_process(*pid);
        }
    }
}
