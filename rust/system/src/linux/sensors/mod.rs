//! What Linux says in its files about memory, cgroups and processes.

mod cgroup;
mod footprint;
mod machine;
mod processes;
mod text;

pub use self::machine::MachineSensors;
