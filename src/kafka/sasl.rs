//! A SASL exchange on a connection: the first, and those that prolong its session.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError::{SaslAuthenticationFailed, UnsupportedSaslMechanism};
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::connection::Close;
use super::context::{Client, Context, text};
use super::inbox::Inbox;
use super::outbox::Outbox;
use super::reply::Reply;
use super::requests::api_versions;
use crate::auth::Principal;
use crate::auth::keys::{CONNECTION_STRING_USER, ConnectionString};
use crate::auth::sasl::{LoginError, Mechanism, Plain};
use crate::auth::scram::{Hash, Hello};

/// A SASL session that ends unless the client logs in again (KIP-368).
#[derive(Clone, Copy)]
pub struct Lease {
    mechanism: Mechanism,
    /// On the namespace's clock.
    ends: Instant,
}

impl Lease {
    /// Whether this request is one for [`Lease::renew`].
    pub fn is_due(&self, cx: &Context<'_>) -> bool {
        cx.api.key == ApiKey::SaslHandshake || cx.arrived.instant > self.ends
    }

    /// Carries out the login that a SaslHandshake begins. Any other request comes too late.
    pub async fn renew(
        self,
        cx: &Context<'_>,
        body: Bytes,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
    ) -> Result<Option<Self>, Close> {
        if cx.api.key != ApiKey::SaslHandshake {
            return Err(Close::SessionEnded);
        }
        // Earlier answers go out first and may be held, so the short deadline of a first login would be wrong.
        let deadline = cx.namespace.config().max_idle;
        let login = Login { renews: Some(self.mechanism), ..Login::new(cx.client, inbox, outbox) };
        Ok(timeout(deadline, login.run(cx, body)).await.or(Err(Close::Idle))??.1)
    }
}

pub struct Login<'a> {
    client: &'a Client,
    inbox: &'a mut Inbox,
    outbox: &'a mut Outbox,
    /// The mechanism of the session that this one prolongs.
    renews: Option<Mechanism>,
    /// The SaslAuthenticate that awaits an answer. After SaslHandshake v0 there is none: tokens come bare.
    asking: Option<Context<'a>>,
}

impl<'a> Login<'a> {
    pub fn new(client: &'a Client, inbox: &'a mut Inbox, outbox: &'a mut Outbox) -> Self {
        Self { client, inbox, outbox, renews: None, asking: None }
    }

    /// Where a login is optional, the first request after ApiVersions shows whether the client means to have one.
    pub async fn first(mut self) -> Result<Option<(Client, Option<Lease>)>, Close> {
        loop {
            if !self.client.listener.protocol.has_sasl() && !self.is_opening_next().await? {
                return Ok(None);
            }
            if let Some((cx, body)) = self.take_opening().await? {
                return self.run(&cx, body).await.map(Some);
            }
        }
    }

    async fn is_opening_next(&mut self) -> Result<bool, Close> {
        loop {
            match self.inbox.peek_key().map(ApiKey::try_from) {
                Some(key) => return Ok(matches!(key, Ok(ApiKey::ApiVersions | ApiKey::SaslHandshake))),
                None => self.inbox.receive().await?,
            }
        }
    }

    /// Answers one ApiVersions, or returns the SaslHandshake.
    async fn take_opening(&mut self) -> Result<Option<(Context<'a>, Bytes)>, Close> {
        let (cx, body) = Context::read(self.client, self.next_frame().await?)?;
        let reply = match cx.api.key {
            ApiKey::SaslHandshake => return Ok(Some((cx, body))),
            ApiKey::ApiVersions if !cx.api.serves(cx.version) => api_versions::refuse(&cx)?,
            ApiKey::ApiVersions => Reply::new(&cx, &api_versions::handle(&cx, cx.decode(body)?))?,
            other => return Err(Close::NotLoggedIn(other)),
        };
        self.send(&cx, reply).await.map(|()| None)
    }

    async fn run(mut self, handshake: &Context<'_>, body: Bytes) -> Result<(Client, Option<Lease>), Close> {
        let mechanism = self.agree(handshake, body).await?;
        let is_wrapped = handshake.version >= 1;
        let (known, last_token) = match self.exchange(mechanism, is_wrapped).await {
            Err(Close::Login(error)) => return self.refuse(mechanism, error).await,
            other => other?,
        };
        let lifetime = known.namespace.config().session_lifetime;
        let lease = lifetime.map(|lifetime| Lease { mechanism, ends: known.namespace.clock.now().instant + lifetime });
        self.send_token(last_token, lifetime).await?;
        Ok((known, lease))
    }

    async fn agree(&mut self, cx: &Context<'_>, body: Bytes) -> Result<Mechanism, Close> {
        let (request, config) = (cx.decode::<SaslHandshakeRequest>(body)?, cx.namespace.config());
        let offered = &config.sasl_mechanisms;
        let chosen = offered.iter().find(|name| **name == *request.mechanism).and_then(|name| Mechanism::named(name));
        let response = SaslHandshakeResponse::default()
            .with_error_code(chosen.map_or(UnsupportedSaslMechanism.code(), |_| 0))
            .with_mechanisms(offered.iter().map(|name| text(name)).collect());
        self.send(cx, Reply::new(cx, &response)?).await?;
        chosen.ok_or(Close::UnknownMechanism)
    }

    /// Returns who the client has proved to be, and the last token to send it.
    async fn exchange(&mut self, mechanism: Mechanism, is_wrapped: bool) -> Result<(Client, String), Close> {
        let token = self.next_token(is_wrapped).await?;
        let (known, last_token) = match mechanism {
            Mechanism::Plain => (self.check_password(Plain::parse(&token)?)?, String::new()),
            Mechanism::Scram(hash) => self.check_proof(hash, Hello::parse(&token)?, is_wrapped).await?,
        };
        if self.renews.is_some_and(|before| before != mechanism || !known.is_same_as(self.client)) {
            return Err(LoginError::Changed.into());
        }
        Ok((known, last_token))
    }

    fn check_password(&self, Plain { user, password }: Plain<'_>) -> Result<Client, LoginError> {
        let namespace = &self.client.namespace;
        if namespace.users().has_password(user, password.as_bytes()) {
            return Ok(self.client.bound_to(namespace, Principal::user(user), None));
        }
        if user != CONNECTION_STRING_USER {
            let has_only_keys =
                namespace.users().is_empty() && (namespace.plan.tier.is_event_hubs() || namespace.has_credentials());
            return Err(if has_only_keys { LoginError::NotAConnectionString } else { LoginError::WrongCredentials });
        }
        let given = ConnectionString::parse(password).ok_or(LoginError::WrongKey)?;
        let named =
            self.client.listener.namespaces.for_host(given.host, namespace).ok_or(LoginError::WrongNamespace)?;
        let grant = named.keys().admit(&given, !named.has_credentials())?;
        Ok(self.client.bound_to(&named, Principal::user(user), Some(grant)))
    }

    async fn check_proof(&mut self, hash: Hash, hello: Hello<'_>, is_wrapped: bool) -> Result<(Client, String), Close> {
        let namespace = &self.client.namespace;
        let credential = namespace.users().credential(&hello.user, hash).ok_or(LoginError::WrongCredentials)?;
        let challenge = hello.challenge(credential, &Uuid::new_v4().simple().to_string());
        self.send_token(challenge.message.clone(), None).await?;
        let last_token = challenge.verify(&self.next_token(is_wrapped).await?)?;
        Ok((self.client.bound_to(namespace, Principal::user(&hello.user), None), last_token))
    }

    async fn refuse<T>(&mut self, mechanism: Mechanism, error: LoginError) -> Result<T, Close> {
        sleep(self.client.namespace.config().failed_login_delay).await;
        if let Some(cx) = self.asking.take() {
            // Kafka's words for a wrong password, which people search for.
            let message = match (mechanism, error) {
                (Mechanism::Scram(_), LoginError::WrongCredentials) => format!(
                    "Authentication failed during authentication due to invalid credentials with SASL mechanism {}",
                    mechanism.name()
                ),
                (_, LoginError::WrongKey | LoginError::WrongNamespace | LoginError::NotAConnectionString) => {
                    error.to_string()
                }
                _ => format!("Authentication failed: {error}"),
            };
            let response = SaslAuthenticateResponse::default()
                .with_error_code(SaslAuthenticationFailed.code())
                .with_error_message(Some(message.into()));
            self.send(&cx, Reply::new(&cx, &response)?).await?;
        }
        Err(error.into())
    }

    async fn next_token(&mut self, is_wrapped: bool) -> Result<Bytes, Close> {
        let frame = self.next_frame().await?;
        if !is_wrapped {
            return Ok(frame);
        }
        let (cx, body) = Context::read(self.client, frame)?;
        if cx.api.key != ApiKey::SaslAuthenticate {
            return Err(Close::NotLoggedIn(cx.api.key));
        }
        Ok(self.asking.insert(cx).decode::<SaslAuthenticateRequest>(body)?.auth_bytes)
    }

    async fn send_token(&mut self, token: String, lifetime: Option<Duration>) -> Result<(), Close> {
        let Some(cx) = self.asking.take() else {
            self.outbox.push(Reply::bare(token.as_bytes())?);
            return self.outbox.send().await;
        };
        let response = SaslAuthenticateResponse::default()
            .with_error_message(None)
            .with_auth_bytes(token.into())
            .with_session_lifetime_ms(lifetime.filter(|_| cx.version >= 1).unwrap_or_default().as_millis() as i64);
        self.send(&cx, Reply::new(&cx, &response)?).await
    }

    async fn next_frame(&mut self) -> Result<Bytes, Close> {
        loop {
            match self.inbox.next_frame()? {
                Some(frame) => return Ok(frame),
                None => self.inbox.receive().await?,
            }
        }
    }

    async fn send(&mut self, cx: &Context<'_>, reply: Reply) -> Result<(), Close> {
        cx.count(Duration::ZERO);
        self.outbox.push(reply);
        self.outbox.send().await
    }
}
