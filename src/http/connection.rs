//! HTTP connections. `axum::serve` would let each keep 400 KB of an unfinished head, for ever, and any body.

use std::cell::LazyCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use axum::body::HttpBody;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use axum::{BoxError, Router};
use bytes::Bytes;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{ApiError, App};
use crate::commons::Reservation;
use crate::limits::{HTTP_HEAD_BYTES, HTTP_IDLE, HUB_BUFFER_BYTES, OWN_BUFFER_BYTES};

/// Once this is dropped, each connection ends after the request that it is at.
pub async fn serve(mut socket: TcpListener, app: App) {
    let (namespaces, stopping) = (app.namespaces.clone(), CancellationToken::new());
    let _stop = stopping.drop_guard_ref();
    // Built for the first connection, so that the start does not wait for it.
    let mut routes = LazyCell::new(|| super::router(app));
    loop {
        let (stream, peer) = Listener::accept(&mut socket).await;
        let Some(counted) = namespaces.commons.admit_connection() else { continue };
        let (routes, namespaces) = (LazyCell::force_mut(&mut routes).clone(), namespaces.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            answer(routes.clone(), request, namespaces.commons.reserve_hub_buffer())
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HTTP_IDLE).max_buf_size(HTTP_HEAD_BYTES);
        let stopping = stopping.child_token();
        tokio::spawn(async move {
            let (_counted, mut connection) = (counted, pin!(http.serve_connection(TokioIo::new(stream), service)));
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
}

async fn answer(routes: Router, request: Request<Incoming>, memory: Reservation) -> Result<Response, BoxError> {
    let is_refused = Arc::new(AtomicBool::new(false));
    let request = request.map(|body| Counted { body, size: 0, memory, is_refused: is_refused.clone() });
    let response = routes.oneshot(request).await?;
    if is_refused.load(Ordering::Relaxed) {
        let text = format!("unfinished requests have taken their {HUB_BUFFER_BYTES} bytes; try again");
        return Ok(ApiError(StatusCode::SERVICE_UNAVAILABLE, text).into_response());
    }
    Ok(response)
}

/// A body that counts as kept in memory while it is read. It does not pass on its claimed size, for which a reader
/// would set memory aside.
struct Counted {
    body: Incoming,
    size: usize,
    memory: Reservation,
    is_refused: Arc<AtomicBool>,
}

impl Counted {
    fn refuse(&self) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.is_refused.store(true, Ordering::Relaxed);
        Poll::Ready(Some(Err("no memory is left for the body".into())))
    }
}

impl HttpBody for Counted {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.memory.poll_recall(cx).is_ready() {
            return self.refuse();
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
        let size = self.size + frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.size = size;
        // A reader's buffer grows by doubling.
        if size > OWN_BUFFER_BYTES && !self.memory.resize(size.next_power_of_two()) {
            return self.refuse();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
