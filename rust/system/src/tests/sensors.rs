use super::helper::Helper;
use crate::{Sensors, System};

#[test]
fn the_process_table_has_a_real_child() {
    let mut helper = Helper::start();
    helper.process();
    let table = System::current().process_table().unwrap();
    assert!(table.iter().any(|row| (row.process.pid, row.parent) == (helper.pid(), std::process::id())));
}

#[test]
fn some_of_the_memory_is_available() {
    let memory = System::current().memory().unwrap();
    assert!((1 << 20..memory.total).contains(&memory.available), "{memory:?}");
}
