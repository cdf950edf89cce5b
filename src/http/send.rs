//! Event Hubs' HTTP send: `POST /HUB/messages`, also below `/partitions/N` and `/publishers/NAME`.

use std::borrow::Cow;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::Engine;
use hyper::body::Frame;
use itertools::iproduct;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::App;
use crate::auth::sas::Need;
use crate::event::value::Put;
use crate::event::{Address, Draft};
use crate::fault;
use crate::limits::DECOMPRESSED_BATCH_BYTES;
use crate::namespace::{Fate, HubError, Namespace, Publication};

const BATCH_TYPE: &str = "application/vnd.microsoft.servicebus.json";
const BROKER_PROPERTIES: &str = "brokerproperties";

/// The headers that belong to HTTP. Every other one becomes a property of the event.
const OWN_HEADERS: [&str; 16] = [
    "authorization",
    BROKER_PROPERTIES,
    "cache-control",
    "connection",
    "cookie",
    "date",
    "expect",
    "host",
    "keep-alive",
    "origin",
    "pragma",
    "referer",
    "te",
    "transfer-encoding",
    "user-agent",
    "via",
];
const OWN_HEADER_FAMILIES: [&str; 5] = ["accept", "content-", "proxy-", "sec-", "x-forwarded-"];

pub fn routes() -> Router<Arc<App>> {
    let paths = iproduct!(["/{hub}", "/{hub}/{kind}/{name}"], ["messages", "Messages"], ["", "/"]);
    paths.fold(Router::new(), |router, (entity, word, end)| router.route(&format!("{entity}/{word}{end}"), post(send)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct BrokerProperties {
    #[serde(alias = "partitionKey")]
    partition_key: Option<String>,
    message_id: Option<String>,
    correlation_id: Option<String>,
    label: Option<String>,
    content_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BatchItem<'a> {
    #[serde(borrow, alias = "body")]
    body: &'a RawValue,
    #[serde(default, alias = "isBodyBase64")]
    is_body_base64: bool,
    #[serde(alias = "userProperties")]
    user_properties: Option<Map<String, Value>>,
    #[serde(alias = "brokerProperties")]
    broker_properties: Option<BrokerProperties>,
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

async fn send(
    State(app): State<Arc<App>>,
    Path(path): Path<Vec<String>>,
    request: Request,
) -> Result<Response, Refused> {
    let (path, host) = (path.join("/"), request.headers().get(HOST).and_then(|host| host.to_str().ok()));
    let gone = HubError::NotFound(path.clone());
    let namespace = app.namespaces.for_authority(host).ok_or_else(|| gone.clone())?;
    Ok(namespace.clients.run(store(&namespace, &path, request)).await.ok_or(gone)??)
}

async fn store(namespace: &Arc<Namespace>, path: &str, request: Request) -> Result<Response, HubError> {
    let (head, body) = request.into_parts();
    let header = |name: &str| head.headers.get(name).map(|value| value.as_bytes());
    let token = header(AUTHORIZATION.as_str()).and_then(|token| str::from_utf8(token).ok());
    let open = || {
        namespace.authorize(&namespace.grants_of_token(token.unwrap_or_default())?, path, Need::Send)?;
        let address = Address::parse(path).ok_or_else(|| HubError::NotFound(path.to_owned()))?;
        let max_bytes = namespace.publication(&address)?.max_bytes;
        Ok::<_, HubError>((address, max_bytes))
    };
    let opened = open();
    let body = read_body(body, opened.as_ref().map_or(0, |(_, max_bytes)| *max_bytes)).await?;
    let (address, max_bytes) = opened?;
    let body = body.ok_or_else(|| namespace.refuse_oversize(max_bytes))?;

    let mut publication = namespace.publication(&address)?;
    let content_type = header(CONTENT_TYPE.as_str()).and_then(|media| media.get(..BATCH_TYPE.len()));
    if content_type.is_some_and(|media| media.eq_ignore_ascii_case(BATCH_TYPE.as_bytes())) {
        push_batch(&mut publication, &body)?;
    } else {
        push_single(&mut publication, &head.headers, &body)?;
    }
    let (sent, fate) = namespace.send_under_faults(fault::Request::HttpSend, publication);
    match fate {
        Fate::Answered => {}
        Fate::Late(hit, span) => namespace.wait_out_fault(&hit, span).await,
        Fate::Lost => return Ok(Response::new(Body::new(HangUp))),
    }
    sent?;
    if let Some(durable) = namespace.durability() {
        durable.await.or(Err(HubError::Storage))?;
    }
    Ok(StatusCode::CREATED.into_response())
}

/// A body that fails at once, on which hyper closes the connection before it has sent the head.
struct HangUp;

impl HttpBody for HangUp {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into())))
    }
}

/// `None` if it is too large. It is read all the same, since many clients see no answer until they have sent it all.
async fn read_body(mut body: Body, max_bytes: usize) -> Result<Option<Vec<u8>>, HubError> {
    let (mut kept, mut size) = (Vec::with_capacity(max_bytes.min(body.size_hint().lower() as usize)), 0);
    while size <= DECOMPRESSED_BATCH_BYTES
        && let Some(frame) = poll_fn(|waker| Pin::new(&mut body).poll_frame(waker)).await
    {
        let data = frame.map_err(|error| unreadable("The request", error))?.into_data().unwrap_or_default();
        size += data.len();
        if size <= max_bytes {
            kept.extend_from_slice(&data);
        }
    }
    Ok((size <= max_bytes).then_some(kept))
}

fn push_single(publication: &mut Publication<'_>, headers: &HeaderMap, body: &[u8]) -> Result<(), HubError> {
    let mut draft = Draft::default();
    for (name, value) in headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())) {
        if !OWN_HEADERS.contains(&name) && !OWN_HEADER_FAMILIES.iter().any(|family| name.starts_with(family)) {
            // A number, `true` and `"text"` have their JSON types; anything else is text as it stands.
            let typed = serde_json::from_slice(value).ok();
            let text = String::from_utf8_lossy(value);
            draft.property(name, typed.as_ref().and_then(scalar).unwrap_or(Put::String(&text)));
        }
    }
    let given = headers.get(BROKER_PROPERTIES).map(|json| serde_json::from_slice(json.as_bytes()));
    let given = given.transpose().map_err(|error| unreadable("BrokerProperties", error))?;
    push(publication, &mut draft, given.unwrap_or_default(), body)
}

fn push_batch(publication: &mut Publication<'_>, json: &[u8]) -> Result<(), HubError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let items: Vec<BatchItem<'_>> = serde_json::from_slice(json).map_err(|error| unreadable("The batch", error))?;
    let mut draft = Draft::default();
    for BatchItem { body, is_body_base64, user_properties, broker_properties } in items {
        for (name, value) in user_properties.iter().flatten() {
            let nested = || HubError::Invalid(format!("The user property '{name}' must not be a list or an object."));
            draft.property(name, scalar(value).ok_or_else(nested)?);
        }
        // A body that is not a string is kept as its JSON.
        let Text(text) = match body.get() {
            string if string.starts_with('"') => {
                serde_json::from_str(string).map_err(|error| unreadable("Body", error))?
            }
            other => Text(other.into()),
        };
        let decoded = is_body_base64.then(|| base64::engine::general_purpose::STANDARD.decode(&*text));
        let decoded = decoded.transpose().map_err(|error| unreadable("A body in base64", error))?;
        push(
            publication,
            &mut draft,
            broker_properties.unwrap_or_default(),
            decoded.as_deref().unwrap_or(text.as_bytes()),
        )?;
    }
    Ok(())
}

fn push(
    publication: &mut Publication<'_>,
    draft: &mut Draft,
    given: BrokerProperties,
    body: &[u8],
) -> Result<(), HubError> {
    // In the order of AMQP's `properties`.
    let fields = [&given.message_id, &None, &None, &given.label, &None, &given.correlation_id, &given.content_type];
    if fields.iter().any(|field| field.is_some()) {
        let mut fields = fields.map(|field| field.as_deref().map_or(Put::Null, Put::String));
        fields[6] = given.content_type.as_deref().map_or(Put::Null, Put::Symbol);
        draft.system_properties(&fields);
    }
    publication.push(draft.finish(given.partition_key.as_deref(), body))
}

fn scalar(value: &Value) -> Option<Put<'_>> {
    Some(match value {
        Value::Null => Put::Null,
        Value::Bool(truth) => Put::Bool(*truth),
        Value::String(text) => Put::String(text),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => i32::try_from(whole).map_or(Put::Long(whole), Put::Int),
            None => Put::Double(number.as_f64()?),
        },
        Value::Array(_) | Value::Object(_) => return None,
    })
}

fn unreadable(what: &str, error: impl std::fmt::Display) -> HubError {
    HubError::Invalid(format!("{what} cannot be read: {error}."))
}

/// An error in Azure's XML.
struct Refused(HubError);

impl From<HubError> for Refused {
    fn from(error: HubError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let (status, detail) = (super::hubs::status_of(&self.0), self.0.to_string());
        let detail = detail.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = format!("<Error><Code>{}</Code><Detail>{detail}</Detail></Error>", status.as_u16());
        (status, [(CONTENT_TYPE, "application/xml; charset=utf-8")], body).into_response()
    }
}
