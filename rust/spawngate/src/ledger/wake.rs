//! The FIFOs on which gates sleep. A sleeper that nobody wakes checks for itself in the end, so errors are ignored here.

use spawngate_protocol::{OwnerId, WAKE, fifo_of, scope};
use spawngate_system::{Directory, Host};

use super::files::for_each_name;

/// Creates the FIFO of the gate with this stem, and has the keeper listen to it.
pub fn listen<H: Host>(host: &H, directory: &H::Directory, stem: &str) -> Option<H::Watch> {
    let name = directory.has_fifos().then(|| fifo_of(stem))?;
    // Other gates create the folder too, and remove it whenever it is empty.
    let in_new_folder = |_| {
        let _ = directory.create_folder(WAKE);
        host.watch_fifo(directory, &name)
    };
    let watch = host.watch_fifo(directory, &name).or_else(|| (0..2).find_map(in_new_folder));
    if watch.is_none() {
        remove(directory, stem);
    }
    watch
}

pub fn remove(directory: &impl Directory, stem: &str) {
    let _ = directory.remove(&fifo_of(stem));
    let _ = directory.remove_folder(WAKE);
}

/// Removes the FIFOs of gates that have died. `is_known` is true of the stems that have an entry or a ticket.
pub fn remove_abandoned<H: Host>(host: &H, directory: &H::Directory, is_known: impl Fn(&str) -> bool) {
    // A gate creates its FIFO before it opens it, and before it writes its ticket.
    let lives = |id: OwnerId| id.process_in(scope(host.identity())).is_some_and(|it| host.find(it).is_some());
    let mut stems = Vec::new();
    for_each_name(directory, WAKE, |name| stems.extend(str::from_utf8(name).map(str::to_owned)));
    for stem in stems.iter().filter(|stem| !is_known(stem)) {
        if OwnerId::of_gate(stem).is_some_and(|id| directory.has_no_listener(&fifo_of(stem)) && !lives(id)) {
            let _ = directory.remove(&fifo_of(stem));
        }
    }
    let _ = directory.remove_folder(WAKE);
}
