//! Accepts HTTP connections, a bounded number at a time.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, net, thread};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::{Console, Probes};

const MAX_CONNECTIONS: usize = 32;
/// Any more are closed after one request, so that open browsers leave places for the probes.
const LASTING_CONNECTIONS: usize = 12;
/// A request whose head is longer is refused.
const BUFFER_BYTES: usize = 32 << 10;
/// A connection that sends no request for this long gives up its place.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
/// One that is older than this, and waits for its client, gives up its place sooner if another needs it.
const GRACE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(20);

struct Routes {
    probes: Probes,
    console: Console,
}

struct Open {
    task: JoinHandle<()>,
    since: Instant,
    /// Its answer is being worked out.
    is_answering: Arc<AtomicBool>,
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
    let mut open = Vec::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        while !make_room(&mut open) {
            tokio::time::sleep(PAUSE).await;
        }
        let (is_answering, may_last) = (Arc::default(), open.len() < LASTING_CONNECTIONS);
        let serving = serve(stream, peer.ip().to_canonical(), Arc::clone(&routes), may_last, Arc::clone(&is_answering));
        open.push(Open { task: tokio::spawn(serving), since: Instant::now(), is_answering });
    }
}

/// Whether there is room for one more. Clients that neither ask nor read must not keep the probes out.
fn make_room(open: &mut Vec<Open>) -> bool {
    open.retain(|it| !it.task.is_finished());
    let is_idle = |it: &Open| it.since.elapsed() >= GRACE && !it.is_answering.load(Ordering::Relaxed);
    if open.len() >= MAX_CONNECTIONS
        && let Some(oldest) = open.iter().position(is_idle)
    {
        open.remove(oldest).task.abort();
    }
    open.len() < MAX_CONNECTIONS
}

async fn serve(stream: TcpStream, host: IpAddr, routes: Arc<Routes>, may_last: bool, is_answering: Arc<AtomicBool>) {
    let (routes, is_answering) = (&routes, &is_answering);
    let service = service_fn(|request: Request<Incoming>| async move {
        is_answering.store(true, Ordering::Relaxed);
        let response = match routes.probes.answer(request.method(), request.uri().path()).await {
            Some(response) => response,
            None => routes.console.answer(request, host).await,
        };
        is_answering.store(false, Ordering::Relaxed);
        Ok::<_, Infallible>(response)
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
