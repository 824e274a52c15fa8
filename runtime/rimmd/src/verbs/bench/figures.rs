//! Summaries of many timings.

use serde::Serialize;

#[derive(Default)]
pub struct Samples(Vec<f64>);

#[derive(Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Samples {
    pub fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    pub fn add_rate(&mut self, bytes: u64, ns: u64) {
        self.add(bytes as f64 * 1e9 / ns.max(1) as f64);
    }

    /// By nearest rank.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (share * sorted.len() as f64).ceil() as usize;
        sorted.get(rank.saturating_sub(1)).copied()
    }

    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        Some(Percentiles {
            p50: self.median()?,
            p90: self.quantile(0.9)?,
            p99: self.quantile(0.99)?,
            max: self.quantile(1.0)?,
        })
    }
}

/// Bytes a second over many Bins. A median would not do: it hides Bins of another kind, and those of
/// two cores do not add up.
#[derive(Default)]
pub struct Throughput {
    bytes: f64,
    ns: f64,
}

impl Throughput {
    /// One that stalled keeps its low rate, but counts for no more than one that kept to `budget_ns`.
    pub fn add(&mut self, bytes: u64, ns: u64, budget_ns: u64) {
        let weight = (budget_ns as f64 / ns as f64).min(1.0);
        self.bytes += bytes as f64 * weight;
        self.ns += ns as f64 * weight;
    }

    pub fn get(&self) -> Option<f64> {
        (self.ns > 0.0).then(|| self.bytes * 1e9 / self.ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let samples = Samples((1..=200).rev().map(f64::from).collect());
        let expected = Percentiles { p50: 100.0, p90: 180.0, p99: 198.0, max: 200.0 };
        assert_eq!(samples.percentiles(), Some(expected));
        assert_eq!(Samples::default().median(), None);
    }

    #[test]
    fn throughput_counts_bins_that_read_nothing_and_bounds_a_stall() {
        let mut throughput = Throughput::default();
        assert_eq!(throughput.get(), None);
        throughput.add(600, 100, 100);
        throughput.add(0, 50, 100);
        assert_eq!(throughput.get(), Some(4e9));
        throughput.add(800, 3200, 100);
        assert_eq!(throughput.get(), Some(2.5e9));
    }
}
