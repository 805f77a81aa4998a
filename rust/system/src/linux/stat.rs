//! A process's state and command line in /proc.

use std::fs;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};
use spawngate_protocol::CommandLine;

/// `PF_FORKNOEXEC`
const FORKED_WITHOUT_EXEC: u32 = 0x40;

/// The `start` of a process that was born so long `ago`.
pub fn start_before(ago: Duration) -> Option<u64> {
    let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?).saturating_sub(ago);
    Some((since_boot.as_nanos() * u128::from(start_second()) / 1_000_000_000) as u64)
}

pub fn start_second() -> u64 {
    sysconf(SysconfVar::CLK_TCK).ok().flatten().map_or(100, |ticks| ticks as u64)
}

pub fn command_line(pid: u32) -> Option<CommandLine> {
    let name = if pid == std::process::id() { "self".into() } else { pid.to_string() };
    Some(CommandLine::of(&fs::read(format!("/proc/{name}/cmdline")).ok()?))
}

/// What a process has used, with the children that it has reaped.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let ticks = Stat::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)?.cpu_ticks;
    Some(Duration::from_millis(ticks.saturating_mul(1000) / start_second()))
}

pub struct Stat {
    pub runs: bool,
    pub stopped: bool,
    pub parent: u32,
    /// 0 if it is led from outside the reader's pid namespace, or is being taken down.
    pub group: u32,
    pub is_fork: bool,
    /// In clock ticks after the boot (proc(5)), so two holders of one pid within a tick look the same.
    pub start: u64,
    pub cpu_ticks: u64,
}

impl Stat {
    pub fn parse(line: &[u8]) -> Option<Self> {
        // The command's name may hold anything, brackets too.
        let after_name = &line[line.iter().rposition(|byte| *byte == b')')? + 1..];
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let state = fields.next()?;
        let parent = fields.next()?.parse().ok()?;
        let group = fields.next()?.parse().unwrap_or(0);
        let flags: u32 = fields.nth(3)?.parse().ok()?;
        let cpu_ticks =
            fields.by_ref().skip(4).take(4).filter_map(|it| it.parse().ok()).fold(0, u64::saturating_add);
        let threads: u32 = fields.nth(2)?.parse().ok()?;
        let start = fields.nth(1)?.parse().ok()?;
        // A process whose first thread has ended shows as a zombie while its other threads run.
        Some(Self {
            runs: !matches!(state, "Z" | "X") || threads > 1,
            stopped: matches!(state, "T" | "t"),
            parent,
            group,
            is_fork: flags & FORKED_WITHOUT_EXEC != 0,
            start,
            cpu_ticks,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_state() {
        let line = b"7 (a) Z 1 \xff) T 1 7 7 0 -1 4 9 9 9 9 1 20 300 4000 20 0 1 0 991 0";
        let stat = Stat::parse(line).unwrap();
        assert!(stat.runs && stat.stopped && stat.start == 991 && stat.parent == 1 && stat.cpu_ticks == 4321);
    }
}
