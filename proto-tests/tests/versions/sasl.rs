//! Logging in, and managing SCRAM credentials.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, ApiKey, DescribeClientQuotasRequest, DescribeUserScramCredentialsRequest,
    SaslAuthenticateRequest, SaslHandshakeRequest,
};
use proto_tests::wire::{Connection, ResponseError, assert_ok, frame, only, outcome, text};

use crate::Family;

pub const LOGIN_FLAGS: &[&str] =
    &["--kafka-protocol", "SASL_PLAINTEXT", "--user", "ada:sesame", "--set", "connections.max.reauth.ms=3600000"];

pub const LOGIN_PROBES: Family = &[(ApiKey::SaslHandshake, handshake), (ApiKey::SaslAuthenticate, authenticate)];

pub const CREDENTIAL_PROBES: Family = &[
    (ApiKey::DescribeClientQuotas, quotas),
    (ApiKey::AlterUserScramCredentials, credentials),
    (ApiKey::DescribeUserScramCredentials, credentials),
];

const TOKEN: &[u8] = b"\0ada\0sesame";
const SHA_512: i8 = 2;

fn ask_for_plain(kafka: &mut Connection) {
    let response = kafka.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")));
    assert_ok(response.error_code);
    assert_eq!(
        Vec::from_iter(response.mechanisms.iter().map(|name| name.as_str())),
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    );
}

fn handshake(kafka: &mut Connection, version: i16) {
    if version >= 1 {
        return authenticate(kafka, kafka.version::<SaslAuthenticateRequest>());
    }
    ask_for_plain(kafka);
    kafka.send_bytes(&frame(TOKEN));
    assert_eq!(kafka.receive_frame(), b""[..]);
    kafka.create_topic("orders", 1);
}

fn authenticate(kafka: &mut Connection, version: i16) {
    ask_for_plain(kafka);
    let response = kafka.call(&SaslAuthenticateRequest::default().with_auth_bytes(TOKEN.into()));
    assert_ok(response.error_code);
    assert_eq!(response.session_lifetime_ms, if version >= 1 { 3_600_000 } else { 0 });
    kafka.create_topic("orders", 1);
}

fn credentials(kafka: &mut Connection, _: i16) {
    let upsertion = ScramCredentialUpsertion::default()
        .with_name(text("bob"))
        .with_mechanism(SHA_512)
        .with_iterations(8192)
        .with_salt("salt".into())
        .with_salted_password("salted".into());
    let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]);
    assert_ok(only(kafka.call(&request).results).error_code);

    let user = only(kafka.call(&DescribeUserScramCredentialsRequest::default()).results);
    let credential = only(user.credential_infos);
    assert_eq!((user.user.as_str(), credential.mechanism, credential.iterations), ("bob", SHA_512, 8192));

    let deletion = ScramCredentialDeletion::default().with_name(text("bob")).with_mechanism(SHA_512);
    let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
    assert_ok(only(kafka.call(&request).results).error_code);
    assert_eq!(outcome(only(kafka.call(&request).results).error_code), Err(ResponseError::ResourceNotFound));
    assert_eq!(kafka.call(&DescribeUserScramCredentialsRequest::default()).results, []);
}

/// `kafka-configs` lists a user's quotas together with its credentials.
fn quotas(kafka: &mut Connection, _: i16) {
    let response = kafka.call(&DescribeClientQuotasRequest::default());
    assert_ok(response.error_code);
    assert_eq!(response.entries, Some(Vec::new()));
}
