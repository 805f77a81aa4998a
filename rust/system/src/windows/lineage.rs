//! Windows has no process group that can be asked for its members, so a group is a process and its descendants.
//!
//! A job object would have to be put on the child before it runs, changes what it may do, and loses its name with the
//! daemon. Parent pids need none of that: a process keeps its parent's pid after the parent has ended.

use spawngate_protocol::{Group, Process};

use super::machine::Machine;
use super::process::{Row, start_of, table};
use crate::mutex::lock;

pub fn group_of(pid: u32) -> Option<u32> {
    Some(pid)
}

pub fn is_member(machine: &Machine, pid: u32, group: Group) -> bool {
    let groups = lock(&machine.groups);
    let member =
        groups.get(&group.first).and_then(|members| members.iter().find(|it| it.pid == pid)).copied();
    drop(groups);
    member.is_some_and(|member| start_of(pid).is_some_and(|start| member.may_be(start)))
}

pub fn has_vanished(_: &Machine, _: Group) -> bool {
    false
}

pub fn search_group(machine: &Machine, group: Group) -> Option<u32> {
    // A search with an older table would miss the members that a newer one has found, and end the group.
    let _one_at_a_time = lock(&machine.searching);
    let Some(table) = table() else { return Some(group.id) };
    let mut groups = lock(&machine.groups);
    let members = survivors(groups.remove(&group.first).unwrap_or_else(|| vec![group.first]), &table);
    // Nobody asks again about a group whose slot was released. It is forgotten here once it has ended.
    groups.retain(|_, members| !survivors(members.clone(), &table).is_empty());
    let found = members.first()?.pid;
    groups.insert(group.first, members);
    Some(found)
}

/// Those of `members` and their descendants that still run.
fn survivors(mut members: Vec<Process>, table: &[Row]) -> Vec<Process> {
    let mut searched = 0;
    while let Some(&parent) = members.get(searched) {
        // Children born after its pid passed to a stranger are the stranger's.
        let stranger = table.iter().find(|row| row.process.pid == parent.pid && row.process != parent);
        let life = parent.start..stranger.map_or(u64::MAX, |row| row.process.start);
        for row in table.iter().filter(|row| row.parent == parent.pid && life.contains(&row.process.start)) {
            if !members.contains(&row.process) {
                members.push(row.process);
            }
        }
        searched += 1;
    }
    members.retain(|member| table.iter().any(|row| row.process == *member));
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pids_left_by(leader: Process, table: &[(u32, u64, u32)]) -> Vec<u32> {
        let row = |&(pid, start, parent)| Row { process: Process { pid, start }, parent, private: 0 };
        let table: Vec<_> = table.iter().map(row).collect();
        survivors(vec![leader], &table).iter().map(|member| member.pid).collect()
    }

    #[test]
    fn children_of_earlier_and_later_holders_of_the_pid_are_not_members() {
        let (earlier, child, grandchild, stranger, later) =
            ((12, 50, 8), (16, 110, 8), (20, 300, 16), (8, 200, 4), (24, 210, 8));
        let table = [grandchild, earlier, child, stranger, later];
        assert_eq!(pids_left_by(Process { pid: 8, start: 100 }, &table), [16, 20]);
    }

    #[test]
    fn the_table_and_a_handle_agree_on_a_start() {
        let pid = std::process::id();
        let own = Process { pid, start: start_of(pid).unwrap() };
        assert!(table().unwrap().iter().any(|row| row.process == own));
    }
}
