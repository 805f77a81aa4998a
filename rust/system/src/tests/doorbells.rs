use std::thread;
use std::time::Duration;

use super::LONG;
use crate::Doorbell;

#[test]
fn a_ring_ends_a_sleep_and_lasts_until_it_is_silenced() {
    for doorbell in [Doorbell::for_thread(), Doorbell::for_event_loop()] {
        assert!(!doorbell.wait(Duration::from_millis(1)));
        thread::scope(|scope| {
            scope.spawn(|| doorbell.ring());
            assert!(doorbell.wait(LONG) && doorbell.wait(LONG));
        });
        doorbell.silence();
        assert!(!doorbell.wait(Duration::ZERO));
    }
}
