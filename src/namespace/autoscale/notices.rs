//! Tells a setting's recipients of each scale action: in the background, in order for each, with retries.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tracing::warn;
use utoipa::ToSchema;

use crate::autoscale::{Decision, Notice, Recipient, Setting};
use crate::limits::{NOTICE_PAUSES, NOTICES_WAITING};
use crate::namespace::Namespace;
use crate::notify::{Failure, Message, Notifier, without_secrets};

/// One notification in the history.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(super) struct Delivery {
    /// A mail address, or a URL without its login and query.
    to: Option<String>,
    pub status: Status,
    pub attempts: u32,
    /// Why it has not been sent.
    pub detail: Option<String>,
    /// A webhook's body, or a mail's subject and text.
    content: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = DeliveryStatus)]
pub(super) enum Status {
    /// Notifications are off.
    NotSent,
    Pending,
    Sent,
    Failed,
}

impl Delivery {
    /// For one from before a restart. It may have arrived, so it is not sent again.
    pub fn abandon(&mut self) {
        if self.status == Status::Pending {
            (self.status, self.detail) = (Status::Failed, Some("Penstock stopped first".to_owned()));
        }
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    notifier: OnceLock<Arc<Notifier>>,
    /// Each with the id of its entry in the history and its position there.
    new: Mutex<Vec<((u64, usize), Message)>>,
    has_new: Notify,
    unfinished: AtomicUsize,
}

impl Outbox {
    pub fn open(&self, notifier: Option<Arc<Notifier>>) {
        notifier.into_iter().for_each(|notifier| drop(self.notifier.set(notifier)));
    }

    fn post(&self, place: (u64, usize), message: Result<Message, String>) -> (Status, Option<String>) {
        match message {
            _ if self.notifier.get().is_none() => (Status::NotSent, Some("turn it on with --notify".to_owned())),
            Err(cause) => (Status::Failed, Some(cause)),
            Ok(_) if self.unfinished.load(Ordering::Relaxed) >= NOTICES_WAITING => {
                (Status::Failed, Some(format!("{NOTICES_WAITING} notifications are waiting already")))
            }
            Ok(message) => {
                self.unfinished.fetch_add(1, Ordering::Relaxed);
                self.new.lock().push((place, message));
                self.has_new.notify_one();
                (Status::Pending, None)
            }
        }
    }
}

impl Namespace {
    pub(super) fn post_notices(&self, id: u64, setting: &Setting, decision: &Decision) -> Vec<Delivery> {
        let notice = Notice { setting, decision, namespace: &self.name };
        let deliver = |(position, recipient): (usize, &Recipient)| {
            let (to, content, message) = match recipient {
                Recipient::Webhook { url, properties } => {
                    let body = notice.webhook_body(properties);
                    let message = Message::Webhook { url: url.clone(), body: body.to_string() };
                    (Some(without_secrets(url)), body, Ok(message))
                }
                Recipient::Mail(to) => {
                    let (subject, text) = (notice.mail_subject(), notice.mail_text());
                    let content = json!({ "subject": subject, "text": text });
                    (Some(to.clone()), content, Ok(Message::Mail { to: to.clone(), subject, text }))
                }
                Recipient::Unknown(cause) => (None, Value::Null, Err(cause.clone())),
            };
            let (status, detail) = self.autoscale.outbox.post((id, position), message);
            Delivery { to, status, attempts: 0, detail, content }
        };
        setting.recipients.iter().enumerate().map(deliver).collect()
    }

    /// Dropping this ends the deliveries that are under way.
    pub(in crate::namespace) async fn run_notices(self: &Arc<Self>) {
        let (outbox, mut deliveries) = (&self.autoscale.outbox, JoinSet::new());
        // By recipient, what tells that its latest delivery has ended.
        let mut latest = HashMap::<String, oneshot::Receiver<()>>::new();
        loop {
            outbox.has_new.notified().await;
            while deliveries.try_join_next().is_some() {}
            latest.retain(|_, end| end.try_recv() == Err(oneshot::error::TryRecvError::Empty));
            for (place, message) in std::mem::take(&mut *outbox.new.lock()) {
                let (Message::Webhook { url: recipient, .. } | Message::Mail { to: recipient, .. }) = &message;
                let (is_under_way, end) = oneshot::channel();
                let (namespace, previous) = (self.clone(), latest.insert(recipient.clone(), end));
                deliveries.spawn(async move {
                    if let Some(previous) = previous {
                        let _ = previous.await;
                    }
                    namespace.deliver(place, &message).await;
                    namespace.autoscale.outbox.unfinished.fetch_sub(1, Ordering::Relaxed);
                    drop(is_under_way);
                });
            }
        }
    }

    async fn deliver(&self, place: (u64, usize), message: &Message) {
        let Some(notifier) = self.autoscale.outbox.notifier.get() else { return };
        let mut pauses = NOTICE_PAUSES.into_iter();
        loop {
            match (notifier.send(message).await, pauses.next()) {
                (Ok(()), _) => return self.record_attempt(place, Status::Sent, None),
                (Err(Failure::Passing(cause)), Some(pause)) => {
                    let retry_at = self.clock.now().instant + pause;
                    self.record_attempt(place, Status::Pending, Some(cause));
                    self.clock.sleep_until(retry_at).await;
                }
                (Err(failure), _) => {
                    let cause = failure.to_string();
                    warn!(namespace = self.name, cause, "a notification of autoscale decision {} failed", place.0);
                    return self.record_attempt(place, Status::Failed, Some(cause));
                }
            }
        }
    }
}
