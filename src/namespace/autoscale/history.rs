//! The latest decisions and what became of their notifications. The catalog has them under a ring of keys.

use std::collections::{HashMap, VecDeque};
use std::io;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::notices::{Delivery, Status};
use crate::autoscale::{Decision, Outcome, Setting};
use crate::limits::AUTOSCALE_HISTORY;
use crate::metrics::{Scrape, series};
use crate::namespace::Namespace;
use crate::namespace::catalog::Stored;
use crate::record::{Change, NotStored};

const PREFIX: &str = "autoscale/history/";
/// The decisions that are also metrics, for a dashboard to list.
const REPORTED: usize = 10;

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HistoryEntry {
    /// Counts from 1 over all restarts.
    id: u64,
    #[serde(flatten)]
    decision: Decision,
    notifications: Vec<Delivery>,
}

impl HistoryEntry {
    fn key(&self) -> String {
        format!("{PREFIX}{}", self.id % AUTOSCALE_HISTORY as u64)
    }
}

pub(super) struct History {
    /// Oldest first.
    entries: VecDeque<HistoryEntry>,
    /// It outlives a reset, since notifications that are under way name their entries by id.
    last_id: u64,
    /// Since the start.
    outcomes: HashMap<Outcome, u64>,
    deliveries: HashMap<Status, u64>,
}

impl History {
    pub fn open(stored: &Stored) -> io::Result<Self> {
        let mut entries: Vec<HistoryEntry> = stored.under(PREFIX)?.into_iter().map(|(_, entry)| entry).collect();
        entries.sort_by_key(|entry| entry.id);
        entries.iter_mut().flat_map(|entry| &mut entry.notifications).for_each(Delivery::abandon);
        let last_id = entries.last().map_or(0, |latest| latest.id);
        Ok(Self { entries: entries.into(), last_id, outcomes: HashMap::new(), deliveries: HashMap::new() })
    }

    pub fn latest(&self) -> Option<&Decision> {
        self.entries.back().map(|entry| &entry.decision)
    }

    pub fn report(&self, scrape: &mut Scrape, namespace: &str) {
        for outcome in Outcome::iter() {
            let count = self.outcomes.get(&outcome).copied().unwrap_or(0);
            scrape.sample(&series::AUTOSCALE_DECISIONS, namespace, [&outcome], count as f64);
        }
        for status in Status::iter().filter(|status| *status != Status::Pending) {
            let count = self.deliveries.get(&status).copied().unwrap_or(0);
            scrape.sample(&series::AUTOSCALE_NOTIFICATIONS, namespace, [&status], count as f64);
        }
        for HistoryEntry { id, decision, .. } in self.entries.iter().rev().take(REPORTED) {
            let Decision { time, outcome, from, to, reason, .. } = decision;
            let seconds = time.as_second() as f64;
            scrape.sample(&series::AUTOSCALE_DECISION_TIME, namespace, [id, outcome, from, to, reason], seconds);
        }
    }
}

impl Namespace {
    /// Oldest first.
    pub fn autoscale_history(&self) -> Vec<HistoryEntry> {
        self.autoscale.history.lock().entries.iter().cloned().collect()
    }

    pub(super) fn record_decision(&self, setting: &Setting, decision: Decision) {
        let mut history = self.autoscale.history.lock();
        history.last_id += 1;
        let id = history.last_id;
        let notifications = if decision.is_taken() { self.post_notices(id, setting, &decision) } else { Vec::new() };
        *history.outcomes.entry(decision.outcome).or_default() += 1;
        notifications.iter().for_each(|delivery| *history.deliveries.entry(delivery.status).or_default() += 1);
        if history.entries.len() == AUTOSCALE_HISTORY {
            history.entries.pop_front();
        }
        let entry = HistoryEntry { id, decision, notifications };
        self.store_entry(&entry);
        history.entries.push_back(entry);
    }

    /// Notes an attempt at the notification at `position` of the entry `id`.
    pub(super) fn record_attempt(&self, (id, position): (u64, usize), status: Status, detail: Option<String>) {
        let mut history = self.autoscale.history.lock();
        *history.deliveries.entry(status).or_default() += 1;
        if let Some(entry) = history.entries.iter_mut().rfind(|entry| entry.id == id) {
            let delivery = &mut entry.notifications[position];
            (delivery.status, delivery.detail, delivery.attempts) = (status, detail, delivery.attempts + 1);
            self.store_entry(entry);
        }
    }

    pub(super) fn forget_decisions(&self) -> Result<(), NotStored> {
        let entries = &mut self.autoscale.history.lock().entries;
        let changes: Vec<_> = entries.iter().map(|entry| Change::json(&entry.key(), None::<&()>)).collect();
        if !changes.is_empty() {
            self.catalog.lock().put_all(&self.storage, self.clock.now(), &changes)?;
            entries.clear();
        }
        Ok(())
    }

    fn store_entry(&self, entry: &HistoryEntry) {
        // A failure has been logged, and is no reason to stop scaling.
        let _ = self.catalog.lock().put(&self.storage, self.clock.now(), &entry.key(), Some(entry));
    }
}
