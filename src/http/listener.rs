//! Accepts HTTP connections, a bounded number at a time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, net, thread};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::Probes;
use super::routes::Routes;

const MAX_CONNECTIONS: usize = 32;
/// A request whose head is longer is refused.
const BUFFER_BYTES: usize = 32 << 10;
/// A connection that sends no request for this long gives up its place.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub fn start(listener: net::TcpListener, probes: Probes) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let routes = Arc::new(Routes { probes });
    thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, routes)))?;
    Ok(())
}

async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let routes = Arc::clone(&routes);
        tokio::spawn(async move {
            serve(stream, &routes).await;
            drop(slot);
        });
    }
}

async fn serve(stream: TcpStream, routes: &Routes) {
    let service = service_fn(|request| async move {
        Ok::<_, Infallible>(routes.answer(request.method(), request.uri().path()).await)
    });
    let mut builder = http1::Builder::new();
    if let Err(error) = builder
        .timer(TokioTimer::new())
        .max_buf_size(BUFFER_BYTES)
        .header_read_timeout(IDLE_LIMIT)
        .serve_connection(TokioIo::new(stream), service)
        .await
    {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
