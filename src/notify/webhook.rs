//! One JSON POST. Redirects are not followed.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::either::Either;

use super::{Failure, connector, passing};

/// A URL without the login and the query, where tokens go.
pub fn without_secrets(url: &str) -> String {
    let shown = |uri: Uri| Some(format!("{}://{}{}", uri.scheme()?, login_and_host(&uri)?.1, uri.path()));
    url.parse().ok().and_then(shown).unwrap_or("an invalid URL".to_owned())
}

fn login_and_host(uri: &Uri) -> Option<(Option<&str>, &str)> {
    let authority = uri.authority()?.as_str();
    Some(authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host)))
}

pub async fn post(url: &str, body: &str) -> Result<(), Failure> {
    let invalid = || Failure::Final("the serviceUri is not an http or https URL".to_owned());
    let uri: Uri = url.parse().map_err(|_| invalid())?;
    let (is_secure, usual_port) = match uri.scheme_str() {
        Some("http") => (false, 80),
        Some("https") => (true, 443),
        _ => return Err(invalid()),
    };
    let (login, authority) = login_and_host(&uri).ok_or_else(invalid)?;
    let mut request =
        Request::post(uri.query().map_or(uri.path().to_owned(), |query| format!("{}?{query}", uri.path())))
            .header(HOST, authority)
            .header(CONTENT_TYPE, "application/json; charset=utf-8")
            .header(USER_AGENT, concat!("penstock/", env!("CARGO_PKG_VERSION")));
    if let Some(login) = login {
        let login: Vec<u8> = percent_decode_str(login).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    let request = request.body(body.to_owned()).map_err(|_| invalid())?;

    let host = uri.host().ok_or_else(invalid)?.trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, uri.port_u16().unwrap_or(usual_port))).await.map_err(passing)?;
    let stream = if is_secure {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| invalid())?;
        Either::Left(connector(true).await?.connect(name, stream).await.map_err(passing)?)
    } else {
        Either::Right(stream)
    };
    let status = exchange(stream, request).await.map_err(passing)?;
    let may_pass =
        status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    let failure = if may_pass { Failure::Passing } else { Failure::Final };
    if status.is_success() { Ok(()) } else { Err(failure(format!("the answer was {status}"))) }
}

async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<String>) -> hyper::Result<StatusCode> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // The connection ends once the answer and the sender have been dropped.
    let ask = async move { Ok(sender.send_request(request).await?.status()) };
    tokio::join!(ask, connection).0
}
