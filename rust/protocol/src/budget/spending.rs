//! The tokens that one gate has taken, as its entry publishes them.

use super::bucket::{Checkpoint, PLAIN_ADMITS};

#[derive(Clone, Debug, Default)]
pub struct Spending {
    pub checkpoint: Option<Checkpoint>,
    /// When it took its last tokens, in Unix milliseconds. Only a plain entry needs them.
    pub admits: Vec<i64>,
}

impl Spending {
    pub fn note(&mut self, checkpoint: Checkpoint, unix_ms: i64) {
        self.checkpoint = Some(checkpoint);
        self.admits.drain(..self.admits.len().saturating_sub(PLAIN_ADMITS - 1));
        self.admits.push(unix_ms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Instant;

    #[test]
    fn it_keeps_as_many_admits_as_a_reader_takes() {
        let mut spending = Spending::default();
        (0..70).for_each(|ms| spending.note(Checkpoint { at: Instant(0), owed: 1, plain_until: ms }, ms));
        assert_eq!(
            (spending.checkpoint.map(|it| it.plain_until), spending.admits),
            (Some(69), (6..70).collect())
        );
    }
}
