//! Accepts HTTP connections, a bounded number at a time.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, net, thread};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::{Console, Probes};

const MAX_CONNECTIONS: usize = 32;
/// Any more are closed after one request, so that open browsers leave places for the probes.
const LASTING_CONNECTIONS: usize = 12;
/// A request whose head is longer is refused.
const BUFFER_BYTES: usize = 32 << 10;
/// A connection that sends no request for this long gives up its place.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

struct Routes {
    probes: Probes,
    console: Console,
}

pub fn start(listener: net::TcpListener, probes: Probes, console: Console) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let routes = Arc::new(Routes { probes, console });
    thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, routes)))?;
    Ok(())
}

async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let (routes, may_last) =
            (Arc::clone(&routes), MAX_CONNECTIONS - slots.available_permits() <= LASTING_CONNECTIONS);
        tokio::spawn(async move {
            serve(stream, peer.ip().to_canonical(), &routes, may_last).await;
            drop(slot);
        });
    }
}

async fn serve(stream: TcpStream, host: IpAddr, routes: &Routes, may_last: bool) {
    let service = service_fn(|request: Request<Incoming>| async move {
        Ok::<_, Infallible>(match routes.probes.answer(request.method(), request.uri().path()).await {
            Some(response) => response,
            None => routes.console.answer(request, host).await,
        })
    });
    let mut builder = http1::Builder::new();
    if let Err(error) = builder
        .timer(TokioTimer::new())
        .keep_alive(may_last)
        .max_buf_size(BUFFER_BYTES)
        .header_read_timeout(IDLE_LIMIT)
        .serve_connection(TokioIo::new(stream), service)
        .await
    {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
