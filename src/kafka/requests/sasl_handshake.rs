//! SaslHandshake v0-1 where no login is due: on a listener without SASL, or in a session that never ends.
//! A login is in `kafka::sasl`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::kafka::context::Context;

pub fn handle(_: &Context<'_>, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(ResponseError::IllegalSaslState.code())
}
