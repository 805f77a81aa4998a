//! Where a gate is between being made and leaving its ledgers.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Open,
    /// The program has dropped the gate, which closes once it holds nothing.
    Retiring,
    /// Closed, but its last entry could not be written yet, or a spawn is still under way.
    Closing,
    /// It has left its ledgers, and needs the keeper no more.
    Left,
}

#[derive(Default)]
pub struct Lifecycle {
    phase: Phase,
    is_forked: bool,
    is_program: bool,
    is_winding_down: bool,
}

impl Lifecycle {
    pub fn new(is_forked: bool) -> Self {
        Self { is_forked, ..Self::default() }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_closed(&self) -> bool {
        self.phase >= Phase::Closing
    }

    /// A gate never goes back to an earlier phase.
    pub fn advance_to(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
    }

    pub fn is_forked(&self) -> bool {
        self.is_forked
    }

    /// Its process has become the program of its one slot, and a forked helper keeps the gate.
    pub fn is_program(&self) -> bool {
        self.is_program
    }

    pub fn become_program(&mut self) {
        self.is_program = true;
        self.advance_to(Phase::Retiring);
    }

    /// The program is ending in good order, so nothing that it starts now counts toward a crash.
    pub fn is_winding_down(&self) -> bool {
        self.is_winding_down
    }

    /// Whether the keeper may get no later turn.
    pub fn is_ending(&self) -> bool {
        self.is_closed() || self.is_winding_down
    }

    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }
}
