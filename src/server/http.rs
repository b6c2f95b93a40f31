//! Accepts HTTP connections, and tells for each whether the server or the client is to go on.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::connections::{Connections, Slot};

/// For the head of a request, and so also between requests. Load balancers reuse a connection for a
/// minute.
const HEAD_TIME: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 128 << 10;

/// Once `stop` has ended, returns when the responses that are on their way are sent.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    connections: Arc<Connections>,
    stop: impl Future,
) {
    let mut open = JoinSet::new();
    let stopping = CancellationToken::new();
    let accept = async {
        loop {
            let (socket, slot) = connections.accept(&listener).await;
            open.spawn(serve_connection(
                socket,
                Arc::new(slot),
                routes.clone(),
                stopping.clone(),
            ));
            while open.try_join_next().is_some() {}
        }
    };
    tokio::select! {
        () = accept => {}
        _ = stop => {}
    }
    drop(listener);
    stopping.cancel();
    while open.join_next().await.is_some() {}
}

async fn serve_connection(
    socket: TcpStream,
    slot: Arc<Slot>,
    routes: Router,
    stopping: CancellationToken,
) {
    let routes = TowerToHyperService::new(routes);
    let own = slot.clone();
    let answer = service_fn(move |request: hyper::Request<Incoming>| {
        let slot = own.clone();
        if request.body().is_end_stream() {
            slot.work_for_client();
        }
        let response = routes.call(request.map(|body| WatchedBody {
            body,
            slot: slot.clone(),
            is_request: true,
        }));
        async move {
            let response = response.await;
            slot.wait_for_client();
            response.map(|response| {
                response.map(|body| WatchedBody {
                    body,
                    slot,
                    is_request: false,
                })
            })
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), answer);
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => {}
        () = slot.evicted() => {}
        () = stopping.cancelled() => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

/// A body that tells the slot when a request is whole, and when a client has read more of a
/// response.
struct WatchedBody<B> {
    body: B,
    slot: Arc<Slot>,
    is_request: bool,
}

impl<B: Body + Unpin> Body for WatchedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if !self.is_request {
            self.slot.wait_for_client();
        } else if frame.is_none() {
            self.slot.work_for_client();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
