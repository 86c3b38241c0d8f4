//! Tasks that stay parked within combinators. No chain may show `finished` or `unstarted`.
use std::future::Future;
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::time::Duration;

use futures_util::future::{self, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

const HOUR: Duration = Duration::from_secs(3600);
static NEVER: Notify = Notify::const_new();

async fn left() {
    sleep(HOUR).await; // left
}

async fn right() {
    NEVER.notified().await; // right
}

async fn finished() {
    tokio::task::yield_now().await;
}

async fn unstarted() {
    sleep(HOUR).await;
}

async fn fallible(future: impl Future<Output = ()>) -> Result<(), ()> {
    Ok(future.await)
}

async fn selecting() {
    tokio::select! { // in selecting
        _ = sleep(HOUR) => {}
        _ = left() => {}
        _ = unstarted(), if black_box(false) => {}
        _ = right() => {}
    }
}

async fn selecting_by_reference() {
    let mut kept = pin!(left());
    loop {
        tokio::select! {
            _ = &mut kept => break,
            _ = finished() => {}
        }
        tokio::select! { // the second
            _ = &mut kept => break,
            _ = NEVER.notified() => {}
        }
    }
}

async fn joining() {
    tokio::join!(finished(), left(), right());
}

async fn try_joining() {
    let _ = tokio::try_join!(fallible(finished()), fallible(right()));
}

async fn timing_out() {
    let _ = timeout(HOUR, right()).await;
}

/// The loser of its race is still alive, and parked, but is not what it awaits.
async fn keeping_a_loser() {
    let mut loser = Box::pin(left());
    let _ = timeout(Duration::from_millis(1), &mut loser).await;
    let later = unstarted();
    right().await; // after the race
    later.await;
    loser.await;
}

async fn instrumented() {
    left().instrument(tracing::info_span!("span")).await;
}

async fn combining() {
    let first: Pin<Box<dyn Future<Output = ()> + Send>> = finished().then(|_| left()).boxed();
    future::select(first.fuse(), pin!(right().map(|_| 1))).await;
}

async fn joining_all() {
    future::join_all([finished().boxed(), right().boxed()]).await;
}

async fn unordered() {
    let mut all: FuturesUnordered<_> = (0..3).map(|_| left()).collect();
    while all.next().await.is_some() {}
}

async fn member() {
    sleep(HOUR).await; // in member
}

async fn joining_a_set() {
    let mut set = JoinSet::new();
    set.spawn(member());
    set.join_next().await;
}

async fn accepting(listener: TcpListener) {
    let _ = listener.accept().await;
}

/// Until the workers stay parked, as every task then is.
fn settle() {
    let metrics = tokio::runtime::Handle::current().metrics();
    let turns = || (0..metrics.num_workers()).map(|worker| metrics.worker_park_unpark_count(worker));
    loop {
        let before: u64 = turns().sum();
        std::thread::sleep(Duration::from_millis(100));
        if turns().sum::<u64>() == before && turns().all(|count| count % 2 == 1) {
            return;
        }
    }
}

pub async fn play() {
    tokio::spawn(selecting());
    tokio::spawn(selecting_by_reference());
    tokio::spawn(joining());
    tokio::spawn(try_joining());
    tokio::spawn(timing_out());
    tokio::spawn(keeping_a_loser());
    tokio::spawn(instrumented());
    tokio::spawn(combining());
    tokio::spawn(joining_all());
    tokio::spawn(unordered());
    tokio::spawn(joining_a_set());
    tokio::spawn(accepting(TcpListener::bind("127.0.0.1:0").await.unwrap()));
    settle();
    println!("ready");
    right().await;
}
