/// How many more moves a call will make for what is due. The rest is left to later calls, so that
/// each keeps its deadline however much falls due at once.
#[derive(Clone, Copy)]
pub(crate) struct DueBudget(usize);

impl DueBudget {
    pub const FOR_A_CALL: Self = Self(8192);
    pub const UNLIMITED: Self = Self(usize::MAX);

    #[inline]
    pub(super) fn is_spent(self) -> bool {
        self.0 == 0
    }

    pub(super) fn spend(&mut self, moves: usize) {
        self.0 = self.0.saturating_sub(moves);
    }

    /// For a call that found no job and may wait. Returns whether there may be more to apply.
    #[inline]
    pub(super) fn renew(&mut self) -> bool {
        std::mem::replace(self, Self::FOR_A_CALL).is_spent()
    }
}
