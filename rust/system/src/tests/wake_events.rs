use std::thread;
use std::time::Duration;

use super::LONG;
use crate::WakeEvent;

#[test]
fn a_ring_ends_a_sleep_and_lasts_until_it_is_silenced() {
    for event in [WakeEvent::for_thread(), WakeEvent::for_event_loop()] {
        assert!(!event.wait(Duration::from_millis(1)));
        thread::scope(|scope| {
            scope.spawn(|| event.notify());
            assert!(event.wait(LONG) && event.wait(LONG));
        });
        event.clear();
        assert!(!event.wait(Duration::ZERO));
    }
}
