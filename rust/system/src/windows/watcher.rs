//! The handles that the keeper thread sleeps on: an event to wake it, processes and change notifications.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use rustc_hash::FxHashMap;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WAIT_FAILED};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_NOTIFY_CHANGE_FILE_NAME, FindCloseChangeNotification, FindFirstChangeNotificationW,
    FindNextChangeNotification,
};
use windows_sys::Win32::System::SystemServices::MAXIMUM_WAIT_OBJECTS;
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, SetEvent, WaitForMultipleObjects};

use super::absent::WakeFifo;
use super::calls::{own, wide};
use super::process::{is_signalled, open_running};
use crate::mutex::lock;
use crate::seam::Events;

/// One wait takes them all, and the waker.
const MOST_WATCHES: usize = MAXIMUM_WAIT_OBJECTS as usize - 1;
/// The rest is kept for directories.
const MOST_PROCESSES: usize = 48;
const AFTER_A_FAILED_WAIT: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Watcher(Mutex<State>);

/// A sleep shares the handles, since none may be closed while it is waited on.
#[derive(Default)]
struct State {
    /// There while a keeper runs. It is also set when the targets change, so that the sleep begins again.
    waker: Option<Arc<OwnedHandle>>,
    targets: FxHashMap<u64, Arc<Target>>,
    last_id: u64,
    events: Events,
}

pub struct Watch {
    watcher: Arc<Watcher>,
    id: u64,
}

enum Target {
    Process(OwnedHandle),
    Directory(Notification),
}

struct Notification(HANDLE);

// SAFETY: any thread may use a handle.
unsafe impl Send for Notification {}
// SAFETY: as above.
unsafe impl Sync for Notification {}

impl Watcher {
    /// False if there is no handle to be had now.
    pub fn open(&self) -> bool {
        let mut state = self.lock();
        if state.waker.is_none() {
            // SAFETY: both pointers may be null, and the call gives a new handle or null.
            state.waker = unsafe { own(CreateEventW(ptr::null(), 0, 0, ptr::null())) }.ok().map(Arc::new);
        }
        state.waker.is_some()
    }

    /// Called once the last gate has closed.
    pub fn close(&self) {
        self.lock().waker = None;
    }

    pub fn wake(&self) {
        let mut state = self.lock();
        state.events.asked = true;
        state.end_sleep();
    }

    /// Until there is something to drain, or `longest` has passed.
    pub fn sleep(&self, longest: Duration) {
        let began = Instant::now();
        while let Some(left) = longest.checked_sub(began.elapsed()) {
            let mut state = self.lock();
            state.collect();
            let Some(waker) = state.waker.clone().filter(|_| state.events == Events::default()) else {
                return;
            };
            let targets: Vec<_> = state.targets.values().cloned().collect();
            drop(state);
            let handles: Vec<_> =
                targets.iter().map(|target| target.handle()).chain([waker.as_raw_handle()]).collect();
            let milliseconds = left.as_micros().div_ceil(1000).min(u128::from(INFINITE - 1)) as u32;
            // SAFETY: `waker` and `targets` keep the handles open.
            if unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, milliseconds) }
                == WAIT_FAILED
            {
                thread::sleep(left.min(AFTER_A_FAILED_WAIT));
            }
        }
    }

    /// What has happened since the last call.
    pub fn drain(&self) -> Events {
        let mut state = self.lock();
        state.collect();
        mem::take(&mut state.events)
    }

    /// Nothing is kept between watches here.
    pub fn shed(&self) {}

    pub fn watch_process(self: &Arc<Self>, pid: u32) -> Option<Watch> {
        self.watch(MOST_PROCESSES, || open_running(pid).ok()?.map(Target::Process))
    }

    pub fn watch_fifo(&self, fifo: WakeFifo) -> Option<Watch> {
        match fifo {}
    }

    pub fn watch_directory(self: &Arc<Self>, path: &Path) -> Option<Watch> {
        self.watch(MOST_WATCHES, || {
            let path = wide(path);
            // SAFETY: the path ends in a NUL.
            let handle =
                unsafe { FindFirstChangeNotificationW(path.as_ptr(), 0, FILE_NOTIFY_CHANGE_FILE_NAME) };
            (handle != INVALID_HANDLE_VALUE).then(|| Target::Directory(Notification(handle)))
        })
    }

    fn watch(self: &Arc<Self>, most: usize, open: impl FnOnce() -> Option<Target>) -> Option<Watch> {
        let mut state = self.lock();
        if state.waker.is_none() || state.targets.len() >= most {
            return None;
        }
        let id = state.last_id + 1;
        state.targets.insert(id, Arc::new(open()?));
        state.last_id = id;
        state.end_sleep();
        Some(Watch { watcher: self.clone(), id })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    fn end_sleep(&self) {
        if let Some(waker) = &self.waker {
            // SAFETY: the handle is open.
            unsafe { SetEvent(waker.as_raw_handle()) };
        }
    }

    /// Notes what has happened, and drops each target that would stay signalled for ever.
    fn collect(&mut self) {
        self.targets.retain(|_, target| match &**target {
            target if !is_signalled(target.handle()) => true,
            Target::Process(_) => {
                self.events.exit = true;
                false
            }
            Target::Directory(notification) => {
                self.events.change = true;
                // SAFETY: the handle is open.
                unsafe { FindNextChangeNotification(notification.0) != 0 }
            }
        });
    }
}

impl Target {
    fn handle(&self) -> HANDLE {
        match self {
            Self::Process(process) => process.as_raw_handle(),
            Self::Directory(notification) => notification.0,
        }
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its last use.
        unsafe { FindCloseChangeNotification(self.0) };
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = self.watcher.lock();
        if state.targets.remove(&self.id).is_some() {
            state.end_sleep();
        }
    }
}
