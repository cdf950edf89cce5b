//! What a group tells its host of: members that come and go, and rebalances.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Joined { member_id: &'a str, client_id: &'a str },
    Left { member_id: &'a str, reason: Departure },
    RebalanceStarted { cause: Cause, member_id: &'a str },
    RebalanceEnded { took: Duration },
}

/// Why a member is no longer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    /// It said so, or an administrator removed it.
    Leave,
    SessionTimeout,
    /// It did not join, sync or revoke in time.
    RebalanceTimeout,
    /// Another member took over its instance id.
    Replaced,
    /// The control API expired it.
    Forced,
}

impl Departure {
    pub(super) fn cause(self) -> Cause {
        if self == Self::Leave { Cause::Leave } else { Cause::Expiry }
    }
}

/// Why a rebalance began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::EnumIter, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Join,
    /// A member joined again, with another subscription or because it leads.
    Rejoin,
    Leave,
    Expiry,
    /// A subscribed topic appeared, grew or was deleted.
    Topics,
    /// The group went back to the classic protocol.
    Migration,
    StorageError,
    /// The control API asked for it.
    Forced,
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
