//! How many units and partitions a steady load takes on a tier, by the table that the gate enforces.

use itertools::Itertools;
use serde::Serialize;

use super::rates::Quantity::{self, *};
use super::rates::Rates;
use crate::capacity::{Limit, Plan};
use crate::config::{Allowance, Tier};

/// Microsoft's sizing guide for Standard, which is also the low end of its range for Premium and Dedicated.
const PARTITION_INGRESS_BYTES: u64 = 1 << 20;
const PARTITION_EGRESS_BYTES: u64 = 2 << 20;

/// The limits that cap a sustained rate on this plan.
pub fn rate_limits(plan: &Plan) -> Vec<Limit> {
    use Limit::*;
    [IngressEvents, IngressBytes, EgressEvents, EgressBytes, Cpu, CpuBytes, Credits]
        .into_iter()
        .filter(|&limit| plan.amount(limit).is_some())
        .collect()
}

/// The units, in fractions, that the rates would fill, and the limit that they fill most.
pub fn units_filled(plan: &Plan, rates: &Rates) -> (f64, Limit) {
    let share = |limit, quantity: Quantity| plan.amount(limit).map_or(0.0, |each| rates.of(quantity) / each as f64);
    let work = |events, bytes| share(Limit::Cpu, events).max(share(Limit::CpuBytes, bytes));
    let modelled_cpu = || work(IngressEvents, IngressBytes) + work(EgressEvents, EgressBytes);
    let shares = [
        (share(Limit::IngressEvents, IngressEvents), Limit::IngressEvents),
        (share(Limit::IngressBytes, IngressBytes), Limit::IngressBytes),
        (share(Limit::EgressEvents, EgressEvents), Limit::EgressEvents),
        (share(Limit::EgressBytes, EgressBytes), Limit::EgressBytes),
        (rates[Cpu].map_or_else(modelled_cpu, |percent| percent / 100.0), Limit::Cpu),
        (share(Limit::Credits, IngressEvents) + share(Limit::Credits, EgressEvents), Limit::Credits),
    ];
    shares.into_iter().fold((0.0, Limit::Units), |most, share| if share.0 > most.0 { share } else { most })
}

/// What a load asks of one topic, apart from its rates.
#[derive(Clone, Copy, Serialize)]
pub struct Shape {
    pub consumers: u32,
    pub event_size: Option<f64>,
    pub headroom_percent: f64,
}

/// The peak of a load on one tier.
pub struct Peak {
    plan: Plan,
    units: (f64, Limit),
}

#[derive(Serialize)]
pub struct Sizing {
    pub tier: Tier,
    /// `None` if the tier cannot carry the load.
    pub units: Option<u32>,
    /// What decides the units, or rules the tier out.
    pub limit: Option<&'static str>,
    /// How much of the units the peak fills.
    pub use_percent: Option<f64>,
    /// `None` on Service Bus, where receivers share a queue.
    pub partitions: Option<u64>,
    pub partitions_decided_by: Option<&'static str>,
    pub note: Option<String>,
}

impl Peak {
    pub fn new(plan: Plan) -> Self {
        Self { plan, units: (0.0, Limit::Units) }
    }

    pub fn add(&mut self, rates: &Rates) {
        let mut rates = *rates;
        rates[Cpu] = rates[Cpu].filter(|_| self.plan.has_resources());
        let units = units_filled(&self.plan, &rates);
        if units.0 > self.units.0 {
            self.units = units;
        }
    }

    /// `highest` has the peak of each rate by itself.
    pub fn sizing(&self, highest: &Rates, shape: Shape) -> Sizing {
        let (plan, growth) = (&self.plan, 1.0 + shape.headroom_percent / 100.0);
        let per_partition =
            |quantity, limit, guide| whole(highest.of(quantity) * growth / plan.amount(limit).unwrap_or(guide) as f64);
        let partitions = plan.tier.is_event_hubs().then(|| {
            largest([
                (per_partition(IngressBytes, Limit::PartitionIngressBytes, PARTITION_INGRESS_BYTES), "ingress"),
                (per_partition(EgressBytes, Limit::PartitionEgressBytes, PARTITION_EGRESS_BYTES), "egress"),
                (shape.consumers.into(), "consumers"),
            ])
        });
        let count = partitions.map_or(0, |(count, _)| count);
        let for_partitions = match plan.allowance(Limit::Partitions) {
            Allowance::PerUnit(each) if count > each => count.div_ceil(each.max(1)),
            _ => 0,
        };
        let (needed, limit) =
            largest([(whole(self.units.0 * growth), self.units.1), (for_partitions, Limit::Partitions)]);
        let steps = plan.allowed_units();
        let units = steps.iter().copied().find(|&step| u64::from(step) >= needed);

        let over = |limit, amount: u64, what: &str| {
            let most = plan.allowance(limit).at(units?).filter(|&most| amount > most)?;
            Some((limit, format!("needs {amount} {what}; the tier allows {most}")))
        };
        let too_few = units.is_none().then(|| {
            let why = match steps[..] {
                [_, .., most] => format!("needs {needed} {}; the tier has {most}", plan.tier.unit_name()),
                _ => format!("needs {:.2} times what the tier allows", self.units.0 * growth),
            };
            (limit, why)
        });
        let obstacle = too_few
            .or_else(|| over(Limit::TopicPartitions, count, "partitions in a topic"))
            .or_else(|| over(Limit::PublicationBytes, whole(shape.event_size?), "bytes in an event"));
        let units = units.filter(|_| obstacle.is_none());
        let (limit, note) = obstacle.map_or_else(|| (limit, self.caveat()), |(limit, why)| (limit, Some(why)));
        Sizing {
            tier: plan.tier,
            units,
            limit: (limit != Limit::Units).then(|| limit.name()),
            use_percent: units
                .filter(|_| self.units.0 > 0.0)
                .map(|units| (self.units.0 * 100.0 / f64::from(units)).round()),
            partitions: partitions.map(|(count, _)| count),
            partitions_decided_by: partitions.map(|(_, by)| by),
            note,
        }
    }

    fn caveat(&self) -> Option<String> {
        let caveats = [
            (!self.plan.allows(Limit::Kafka), "no Kafka"),
            (rate_limits(&self.plan).is_empty(), "Azure publishes no rate"),
            (self.plan.has_resources() && !rate_limits(&self.plan).is_empty(), "the rate per unit is a model"),
        ];
        Some(caveats.iter().filter(|(applies, _)| *applies).map(|(_, text)| text).join("; "))
            .filter(|it| !it.is_empty())
    }
}

/// Rounded up, but not for an error in the last bits.
fn whole(amount: f64) -> u64 {
    (amount * (1.0 - 1e-12)).ceil() as u64
}

/// Of equals, the first.
fn largest<T: Copy, const N: usize>(candidates: [(u64, T); N]) -> (u64, T) {
    candidates.into_iter().fold(candidates[0], |most, next| if next.0 > most.0 { next } else { most })
}
