//! Counts what was asked for and what was measured, so that a shortfall is noticed.

use std::ops::AddAssign;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Count {
    pub asked: u64,
    pub measured: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// A Task is measured once it has reported that it came to its end.
    pub tasks: Count,
    pub bytes: Count,
    pub cpus: Count,
    /// How many a walk has is known only when it ends, so its Task answers for these.
    pub elements: u64,
    /// Those of the measured bytes that were only looked up in the page tables.
    pub translated: u64,
    /// The records that a sieve took as they came.
    pub sifted: u64,
}

impl Count {
    pub fn whole(count: u64) -> Self {
        Self { asked: count, measured: count }
    }
}

impl Tally {
    pub fn bytes_read(&self) -> u64 {
        self.bytes.measured.saturating_sub(self.translated)
    }

    /// Why this is not the whole of what was asked for, if it is not.
    pub fn shortfall(&self) -> Option<String> {
        let counts = [("CPUs", self.cpus), ("bytes", self.bytes), ("Tasks", self.tasks)];
        let uneven = counts.into_iter().find(|(_, count)| count.measured != count.asked);
        match uneven {
            Some((what, Count { asked, measured })) => {
                Some(format!("{measured} of {asked} {what} were measured"))
            }
            None => (self.tasks.measured == 0).then(|| "nothing was measured".into()),
        }
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.asked = self.asked.saturating_add(other.asked);
        self.measured = self.measured.saturating_add(other.measured);
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.tasks += other.tasks;
        self.bytes += other.bytes;
        self.cpus += other.cpus;
        self.elements = self.elements.saturating_add(other.elements);
        self.translated = self.translated.saturating_add(other.translated);
        self.sifted += other.sifted;
    }
}
