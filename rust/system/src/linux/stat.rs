//! A process's line in /proc.

pub struct Stat {
    pub runs: bool,
    pub stopped: bool,
    pub parent: u32,
    pub start: u64,
}

impl Stat {
    pub fn parse(line: &[u8]) -> Option<Self> {
        // The command's name may hold anything, brackets too.
        let after_name = &line[line.iter().rposition(|byte| *byte == b')')? + 1..];
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let state = fields.next()?;
        let parent = fields.next()?.parse().ok()?;
        let threads: u32 = fields.nth(15)?.parse().ok()?;
        let start = fields.nth(1)?.parse().ok()?;
        // A process whose first thread has ended shows as a zombie while its other threads run.
        Some(Self {
            runs: !matches!(state, "Z" | "X") || threads > 1,
            stopped: matches!(state, "T" | "t"),
            parent,
            start,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_state() {
        let line = b"7 (a) Z 1 \xff) T 1 7 7 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 991 0";
        let stat = Stat::parse(line).unwrap();
        assert!(stat.runs && stat.stopped && stat.start == 991 && stat.parent == 1);
    }
}
