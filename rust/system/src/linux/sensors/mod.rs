//! What Linux says in its files about memory, cgroups and processes.

mod cgroup;
mod footprint;
mod machine;
mod meminfo;
mod mounts;
mod processes;

pub use self::machine::MachineSensors;
