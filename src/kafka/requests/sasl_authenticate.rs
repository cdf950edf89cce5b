//! SaslAuthenticate v0-2 outside a login. A login is in `kafka::sasl`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::kafka::context::Context;

pub fn handle(_: &Context<'_>, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .with_error_code(ResponseError::IllegalSaslState.code())
        .with_error_message(Some("No SASL exchange is under way on this connection.".into()))
}
