//! The watches and the FIFOs of gates whose calls run one at a time, and the events that their keepers have yet to see.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use spawngate_system::Events;

use crate::machine::Who;

#[derive(PartialEq)]
pub enum Watched {
    Ledgers,
    Process(u32),
    Fifo(String),
}

#[derive(Default)]
pub struct Watches {
    watches: Vec<(Who, Watched, Weak<()>)>,
    events: BTreeMap<Who, Events>,
}

impl Watches {
    pub fn add(&mut self, who: Who, watched: Watched) -> Arc<()> {
        let watch = Arc::new(());
        self.watches.retain(|(.., it)| it.strong_count() > 0);
        self.watches.push((who, watched, Arc::downgrade(&watch)));
        watch
    }

    pub fn any(&self, is_wanted: impl Fn(&Watched) -> bool) -> bool {
        self.watches.iter().any(|(_, watched, it)| it.strong_count() > 0 && is_wanted(watched))
    }

    pub fn fire(&mut self, fired: &Watched) {
        let is_exit = matches!(fired, Watched::Process(_));
        self.fire_with(fired, |events| *(if is_exit { &mut events.exit } else { &mut events.change }) = true);
    }

    pub fn fire_with(&mut self, fired: &Watched, note: impl Fn(&mut Events)) {
        for (who, ..) in
            self.watches.iter().filter(|(_, watched, it)| watched == fired && it.strong_count() > 0)
        {
            note(self.events.entry(*who).or_default());
        }
    }

    pub fn wake_keeper(&mut self, who: Who) {
        self.events.entry(who).or_default().asked = true;
    }

    pub fn take_events(&mut self, who: Who) -> Option<Events> {
        self.events.remove(&who)
    }
}
