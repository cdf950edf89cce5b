//! The start of a connection: protocol headers, SASL and `open`.
//!
//! The SDKs pass SASL without credentials and put tokens on `$cbs` later. Other clients use PLAIN with a
//! key's name and the key. Some name their host only afterwards, in `open`.

use std::sync::Arc;

use fe2o3_amqp_types::performatives::Open;
use fe2o3_amqp_types::sasl::{SaslCode, SaslInit, SaslMechanisms, SaslOutcome};
use serde::de::DeserializeOwned;

use super::connection::End;
use super::frame::{HEADER_BYTES, Inbox, Outbox};
use crate::auth::sas::Grants;
use crate::auth::sasl::Plain;
use crate::namespace::{Namespace, Namespaces};

const AMQP: &[u8; HEADER_BYTES] = b"AMQP\x00\x01\x00\x00";
const SASL: &[u8; HEADER_BYTES] = b"AMQP\x03\x01\x00\x00";
const PLAIN: &str = "PLAIN";
const MECHANISMS: [&str; 4] = ["MSSBCBS", PLAIN, "ANONYMOUS", "EXTERNAL"];

pub struct Greeting {
    /// Still to be answered.
    pub open: Open,
    /// `None` if the client named a host that no namespace has.
    pub namespace: Option<Arc<Namespace>>,
    pub grants: Grants,
}

pub async fn greet(inbox: &mut Inbox, outbox: &mut Outbox, namespaces: &Namespaces) -> Result<Greeting, End> {
    let (mut header, mut login) = (inbox.protocol_header().await?, None::<SaslInit>);
    if &header == SASL {
        outbox.push_protocol_header(SASL);
        outbox.push(0, &SaslMechanisms { sasl_server_mechanisms: MECHANISMS.map(Into::into).to_vec().into() });
        let init: SaslInit = answer_to(inbox, outbox).await?;
        let is_accepted = match (init.mechanism.as_str(), init.hostname.as_deref()) {
            (PLAIN, None) => namespaces.all().iter().any(|namespace| grants_in(namespace, &init).is_some()),
            (PLAIN, host) => namespaces.for_authority(host).and_then(|named| grants_in(&named, &init)).is_some(),
            (other, _) => MECHANISMS.contains(&other),
        };
        login = Some(init).filter(|init| init.mechanism.as_str() == PLAIN);
        let code = if is_accepted { SaslCode::Ok } else { SaslCode::Auth };
        outbox.push(0, &SaslOutcome { code, additional_data: None });
        outbox.send().await?;
        if !is_accepted {
            return Err(End::Refused("its SASL login failed"));
        }
        header = inbox.protocol_header().await?;
    }
    outbox.push_protocol_header(AMQP);
    if &header != AMQP {
        outbox.send().await?;
        return Err(End::Refused(
            "it does not speak AMQP 1.0; without UseDevelopmentEmulator=true an SDK needs --amqps",
        ));
    }
    let open: Open = answer_to(inbox, outbox).await?;
    let host = login.as_ref().and_then(|login| login.hostname.as_deref()).or(open.hostname.as_deref());
    let namespace = namespaces.for_authority(host);
    let grants = namespace.as_ref().zip(login.as_ref()).and_then(|(namespace, login)| grants_in(namespace, login));
    Ok(Greeting { open, namespace, grants: grants.unwrap_or_default() })
}

fn grants_in(namespace: &Namespace, login: &SaslInit) -> Option<Grants> {
    let Plain { user, password } = Plain::parse(login.initial_response.as_ref()?).ok()?;
    namespace.grants_of_key(user, password)
}

/// Sends what is queued, and waits for the client's next frame.
async fn answer_to<P: DeserializeOwned>(inbox: &mut Inbox, outbox: &mut Outbox) -> Result<P, End> {
    outbox.send().await?;
    loop {
        match inbox.next_frame().or(Err(End::Refused("its handshake is malformed")))? {
            Some(frame) => return Ok(frame.performative),
            None => inbox.receive().await?,
        }
    }
}
