//! Errors as AMQP clients get them. Each ends only the delivery, link, request or connection that caused it.

use fe2o3_amqp_types::definitions::{self, ErrorCondition};

use crate::event::value::Malformed;
use crate::namespace::HubError;
use crate::ownership::Denied;

pub const DECODE_ERROR: &str = "amqp:decode-error";
pub const FRAMING_ERROR: &str = "amqp:connection:framing-error";
pub const FORCED: &str = "amqp:connection:forced";
pub const NOT_ALLOWED: &str = "amqp:not-allowed";
pub const NOT_FOUND: &str = "amqp:not-found";
pub const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
pub const RESOURCE_LIMIT: &str = "amqp:resource-limit-exceeded";
pub const UNAUTHORIZED: &str = "amqp:unauthorized-access";
pub const SERVER_BUSY: &str = "com.microsoft:server-busy";
const INTERNAL_ERROR: &str = "amqp:internal-error";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{condition}: {text:?}")]
pub struct Failure {
    pub condition: &'static str,
    pub text: String,
}

impl Failure {
    pub fn new(condition: &'static str, text: impl ToString) -> Self {
        Self { condition, text: text.to_string() }
    }

    /// For the replies of `$cbs` and `$management`.
    pub fn status(&self) -> i32 {
        match self.condition {
            UNAUTHORIZED => 401,
            NOT_FOUND => 404,
            INTERNAL_ERROR => 500,
            NOT_IMPLEMENTED => 501,
            SERVER_BUSY => 503,
            _ => 400,
        }
    }
}

impl From<HubError> for Failure {
    fn from(error: HubError) -> Self {
        let condition = match &error {
            HubError::NotFound(_) => NOT_FOUND,
            HubError::Partition(_) => "com.microsoft:argument-out-of-range",
            HubError::PastEnd { .. } => "com.microsoft:argument-error",
            HubError::TooLarge(_) => "amqp:link:message-size-exceeded",
            HubError::Invalid(_) => NOT_ALLOWED,
            HubError::Busy | HubError::OutOfCredits(_) => SERVER_BUSY,
            HubError::Quota(_) | HubError::Denied(Denied::Crowded(_)) => RESOURCE_LIMIT,
            HubError::Denied(_) => "amqp:link:stolen",
            HubError::Token(_) => UNAUTHORIZED,
            HubError::Storage => INTERNAL_ERROR,
        };
        Self::new(condition, error)
    }
}

impl From<Malformed> for Failure {
    fn from(error: Malformed) -> Self {
        Self::new(DECODE_ERROR, error)
    }
}

impl From<Failure> for definitions::Error {
    fn from(Failure { condition, text }: Failure) -> Self {
        // The Python SDK reads all three fields.
        Self {
            condition: ErrorCondition::Custom(condition.into()),
            description: Some(text),
            info: Some(Box::default()),
        }
    }
}
