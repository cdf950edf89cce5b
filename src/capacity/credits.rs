//! Service Bus Standard's credits. Each period, one second, starts with the same number; a request that finds none
//! left takes them from the first later period that has some.

pub(super) struct Credits {
    pub per_period: u64,
    /// What a request costs beyond its period's credits is forgiven, not taken from the next.
    has_overdraft: bool,
    /// Every credit before this one is spent or has lapsed, counting from the first of period 0.
    next: u64,
    pub spent: u64,
    /// Charged since the last request that was forgiven something, or in it.
    refundable: u64,
}

impl Credits {
    pub fn new(per_period: u64, has_overdraft: bool) -> Self {
        Self { per_period, has_overdraft, next: 0, spent: 0, refundable: 0 }
    }

    pub fn left(&self, period: u64) -> u64 {
        self.first_of(period + 1).saturating_sub(self.next).min(self.per_period)
    }

    /// The period in which a request that arrives in `period` is served.
    pub fn turn(&self, period: u64) -> u64 {
        period.max(self.next / self.per_period)
    }

    pub fn charge(&mut self, period: u64, asked: u64) {
        let cost = if self.has_overdraft { asked.min(self.left(self.turn(period))) } else { asked };
        self.refundable = if cost < asked { cost } else { self.refundable.saturating_add(cost) };
        self.next = self.next.max(self.first_of(period)).saturating_add(cost);
        self.spent = self.spent.saturating_add(cost);
    }

    pub fn refund(&mut self, cost: u64) {
        // What was forgiven must not be given back.
        let cost = cost.min(self.refundable);
        (self.next, self.spent, self.refundable) = (self.next - cost, self.spent - cost, self.refundable - cost);
    }

    fn first_of(&self, period: u64) -> u64 {
        period.saturating_mul(self.per_period)
    }
}
