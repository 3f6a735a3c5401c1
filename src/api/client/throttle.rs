//! Holds one connection to its quotas. As in Kafka, a response says how long to hold back, and nothing more is read
//! from the connection for that long.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future;

use super::Broker;
use crate::cluster::{QuotaKind, Quotas, Requester};
use crate::runtime::clock::{Moment, Now};
use crate::security::Gauge;

#[derive(Default)]
pub(super) struct Throttle {
    latest: RefCell<Option<Rc<Gauges>>>,
    muted_until: Rc<Cell<Option<Moment>>>,
}

/// One request's quotas. Most have none, and then it costs nothing.
#[derive(Clone, Default)]
pub(in crate::api) struct Allowance(Option<Rc<Gauges>>);

struct Gauges {
    /// What they were found from. An idle connection must not keep an old table alive.
    quotas: Weak<Quotas>,
    client_id: Bytes,
    by_kind: [Option<Gauge>; 3],
    broker: Rc<Broker>,
    muted_until: Rc<Cell<Option<Moment>>>,
}

impl Throttle {
    pub fn allowance(&self, broker: &Rc<Broker>, requester: &Requester, client_id: &Bytes) -> Allowance {
        let (image, mut latest) = (broker.shard.published.glance(), self.latest.borrow_mut());
        let quotas = image.quotas();
        latest.take_if(|known| known.quotas.as_ptr() != Arc::as_ptr(quotas) || known.client_id != client_id);
        if latest.is_none() && quotas.count() > 0 {
            let (name, now) = (String::from_utf8_lossy(client_id), Now::read().moment);
            let gauge =
                |kind| Some(broker.security.meters.gauge(kind, quotas.find(kind, requester.user(), &name)?, now));
            *latest = Some(Rc::new(Gauges {
                quotas: Arc::downgrade(quotas),
                client_id: client_id.clone(),
                by_kind: QuotaKind::ALL.map(gauge),
                broker: Rc::clone(broker),
                muted_until: Rc::clone(&self.muted_until),
            }));
        }
        Allowance(latest.clone())
    }

    pub fn take_pause(&self) -> Option<Duration> {
        self.muted_until.take().map(|end| end.since(Now::read().moment))
    }
}

impl Allowance {
    fn gauge(&self, kind: QuotaKind) -> Option<&Gauge> {
        self.0.as_ref()?.by_kind[kind as usize].as_ref()
    }

    /// The most that one response should bring, or it would cost more than the client can ever have saved up.
    pub fn max_fetch_bytes(&self) -> usize {
        self.gauge(QuotaKind::Fetch).map_or(usize::MAX, |gauge| gauge.burst_amount() as usize)
    }

    pub fn owes_for_fetches(&self) -> bool {
        self.gauge(QuotaKind::Fetch).is_some_and(|gauge| !gauge.debt(Now::read().moment).is_zero())
    }

    /// Counts the bytes of a Produce or a Fetch, if any. Returns the response's throttle time, in milliseconds.
    pub fn settle(&self, moved: Option<(QuotaKind, usize)>) -> i32 {
        let Some(gauges) = &self.0 else { return 0 };
        let now = Now::read().moment;
        let for_bytes = moved.and_then(|(kind, size_bytes)| Some(self.gauge(kind)?.charge(size_bytes as f64, now)));
        let for_time = self.gauge(QuotaKind::Request).map(|it| it.debt(now).min(gauges.broker.config.quotas.window));
        let pause_ms = for_bytes.max(for_time).unwrap_or_default().as_micros().div_ceil(1000).min(i32::MAX as u128);
        if pause_ms > 0 {
            gauges.muted_until.set(Some(now + Duration::from_millis(pause_ms as u64)));
            gauges.broker.metrics.throttled_requests.inc();
        }
        pause_ms as i32
    }

    /// Counts the time that this shard spends in `work`, and not the time that it waits.
    pub fn timed<F: Future>(&self, mut work: Pin<&mut F>) -> impl Future<Output = F::Output> {
        future::poll_fn(move |context| {
            let Some(gauge) = self.gauge(QuotaKind::Request) else { return work.as_mut().poll(context) };
            let start = Now::read().moment;
            let (polled, now) = (work.as_mut().poll(context), Now::read().moment);
            gauge.charge(now.since(start).as_secs_f64(), now);
            polled
        })
    }
}
