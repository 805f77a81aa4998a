//! How the keeper wakes a caller without running any of its code.

use std::sync::{Arc, Mutex, Weak};
use std::task::Wake;
use std::time::Duration;

use spawngate_system::{Epoch, WakeEvent, lock};

/// What a thread, or an event loop with any number of requests, sleeps on. In a forked child it does nothing.
pub struct Waker {
    inbox: Arc<Inbox>,
    epoch: Epoch,
}

struct Inbox {
    event: WakeEvent,
    /// By which the sleeper knows the requests that should attempt again.
    tokens: Mutex<Vec<u64>>,
}

impl Waker {
    pub fn new(event: WakeEvent) -> Self {
        Self { inbox: Arc::new(Inbox { event, tokens: Mutex::default() }), epoch: Epoch::current() }
    }

    pub fn is_inherited(&self) -> bool {
        self.epoch != Epoch::current()
    }

    /// It is readable while there is something to take.
    pub fn descriptor(&self) -> Option<i32> {
        self.inbox.event.descriptor()
    }

    /// Returns whether it was woken.
    pub fn wait(&self, longest: Duration) -> bool {
        self.own_inbox().is_some_and(|inbox| inbox.event.wait(longest))
    }

    /// Ends a wait, for no request.
    pub fn interrupt(&self) {
        self.own_inbox().inspect(|inbox| inbox.event.notify());
    }

    pub fn take(&self) -> Vec<u64> {
        let Some(inbox) = self.own_inbox() else { return Vec::new() };
        inbox.event.clear();
        std::mem::take(&mut lock(&inbox.tokens))
    }

    fn own_inbox(&self) -> Option<&Inbox> {
        (!self.is_inherited()).then_some(&self.inbox)
    }
}

/// One request's way to whichever waker its caller sleeps on. A request can be woken before its caller has chosen
/// one, so this remembers.
#[derive(Default)]
pub struct Alarm(Mutex<AlarmState>);

#[derive(Default)]
struct AlarmState {
    is_due: bool,
    inbox: Weak<Inbox>,
    token: u64,
}

impl Alarm {
    pub fn due() -> Self {
        Self(AlarmState { is_due: true, ..AlarmState::default() }.into())
    }

    /// Before an attempt, which answers every wake-up so far.
    pub fn reset(&self) {
        *lock(&self.0) = AlarmState::default();
    }

    pub fn direct_to(&self, waker: &Waker, token: u64) {
        let mut state = lock(&self.0);
        (state.inbox, state.token) = (Arc::downgrade(&waker.inbox), token);
        state.notify_if_due();
    }
}

impl AlarmState {
    fn notify_if_due(&self) {
        if let Some(inbox) = self.inbox.upgrade().filter(|_| self.is_due) {
            lock(&inbox.tokens).push(self.token);
            inbox.event.notify();
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let mut state = lock(&self.0);
        state.is_due = true;
        state.notify_if_due();
    }
}
