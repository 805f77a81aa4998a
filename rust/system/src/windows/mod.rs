//! Windows: handles, access lists and change notifications.

mod absent;
mod access;
mod calls;
mod folder;
mod lineage;
mod machine;
mod places;
mod private;
mod process;
mod program;
mod retries;
mod sensors;
mod watcher;

pub use self::absent::{Interruption, Pipe, count_forks, forks, with_signals_blocked};
#[cfg(test)]
pub use self::access::allow_everyone;
pub use self::folder::Folder;
pub use self::lineage::{group_of, has_vanished, is_member, search_group};
pub use self::machine::{Machine, machine_id, orca_machine_id, start_second};
pub use self::places::{
    KeptFile, create_private_file, default_location, keep_file, open_to_append, open_to_read, orca_location,
    remove_file, rename, saved_root, sync_folder,
};
pub use self::private::create_own_folders;
pub use self::process::{is_running_child, was_reaped};
pub use self::program::{Launcher, arguments};
pub use self::sensors::{memory, own_memory, process_table, total_memory};
pub use self::watcher::{Watch, Watcher};
pub use crate::elsewhere::{Flag, command_line, search_foreign};
