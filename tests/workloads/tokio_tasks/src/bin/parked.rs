//! parked single|multi [several|working|rounds|churn|later|deep|N]: tasks that stay parked. It prints
//! "ready" and the number of tasks that tokio counts, and ends by itself.
use std::future::{poll_fn, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{mpsc, oneshot, Mutex, Notify};
use tokio::task::{spawn_blocking, spawn_local, LocalSet};
use tokio::{spawn, time::sleep};

const LIFETIME: Duration = Duration::from_secs(180);
const HOUR: Duration = Duration::from_secs(3600);
const SETTLING: Duration = Duration::from_millis(100);
static NEVER: Notify = Notify::const_new();

async fn read_reply() {
    sleep(HOUR).await; // read_reply
}

async fn query_stock() {
    tokio::task::yield_now().await;
    read_reply().await; // query_stock
}

async fn handle_order() {
    query_stock().await; // handle_order
}

async fn consume(mut queue: mpsc::Receiver<u8>) {
    queue.recv().await;
}

async fn expect(answer: oneshot::Receiver<u8>) {
    let _ = answer.await;
}

async fn contend(lock: Arc<Mutex<u8>>) {
    *lock.lock().await += 1;
}

async fn listen() {
    NEVER.notified().await;
}

async fn child() {
    sleep(HOUR).await;
}

async fn supervise() {
    let _ = spawn(child()).await;
}

async fn offload() {
    let _ = spawn_blocking(|| std::thread::sleep(HOUR)).await;
}

fn descend(depth: u32) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        match depth {
            0 => listen().await,
            _ => descend(depth - 1).await,
        }
    })
}

async fn in_a_box() {
    sleep(HOUR).await;
}

/// tokio boxes a future of this size.
async fn bulky() {
    let ballast = [black_box(1u8); 20000];
    sleep(HOUR).await;
    black_box(&ballast);
}

/// Once the threads that run tasks stay parked, as every task then is.
fn announce(others: usize) {
    let metrics = Handle::current().metrics();

    std::thread::spawn(move || {
        let turns = || (0..metrics.num_workers()).map(|i| metrics.worker_park_unpark_count(i));
        loop {
            let before: u64 = turns().sum();
            std::thread::sleep(SETTLING);
            if turns().sum::<u64>() == before && turns().all(|count| count % 2 == 1) {
                break;
            }
        }
        println!("ready {}", metrics.num_alive_tasks() + others);
    });
}

async fn scenes() {
    let (_queue, queued) = mpsc::channel(1);
    let (_answer, answered) = oneshot::channel();
    let lock = Arc::new(Mutex::new(0));
    let _held = lock.lock().await;
    let boxed: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(in_a_box());

    for _ in 0..5 {
        spawn(handle_order());
    }
    spawn(consume(queued));
    spawn(expect(answered));
    spawn(contend(lock.clone()));
    spawn(listen());
    spawn(supervise());
    spawn(offload());
    spawn(descend(2));
    spawn(boxed);
    spawn(bulky());
    announce(0);
    query_stock().await; // scenes
}

async fn crowd(count: usize) {
    for _ in 0..count {
        spawn(handle_order());
    }
    announce(0);
    listen().await;
}

async fn brief() {
    tokio::task::yield_now().await;
}

async fn replenish() {
    loop {
        let batch: Vec<_> = (0..50).map(|_| spawn(brief())).collect();
        for each in batch {
            let _ = each.await;
        }
    }
}

/// Tasks that stay, in lists whose other tasks come and go as fast as they can.
async fn churn() {
    spawn(replenish());
    for _ in 0..1000 {
        spawn(handle_order());
        let _ = spawn(brief()).await;
    }
    println!("ready");
    listen().await;
}

/// It begins a runtime once it is given a line.
fn later() {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    std::thread::sleep(SETTLING);

    let other = runtime_of("multi");

    other.spawn(elsewhere());
    std::thread::sleep(Duration::from_secs(2));
}

async fn elsewhere() {
    listen().await;
}

async fn undriven() {}

async fn local() {
    listen().await;
}

/// Another runtime with threads of its own, one that no thread drives, and a LocalSet.
fn several(runtime: &Runtime) {
    let (other, idle, set) = (runtime_of("multi"), runtime_of("single"), LocalSet::new());

    other.spawn(elsewhere());
    idle.spawn(undriven());
    set.block_on(runtime, async {
        spawn_local(local());
        spawn_local(local());
        announce(4);
        listen().await;
    });
}

#[inline(never)]
fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

async fn compute() {
    spin(Duration::from_millis(10));
    sleep(Duration::from_millis(10)).await; // compute
}

async fn rest() {
    sleep(Duration::from_millis(20)).await; // rest
}

async fn toil() {
    loop {
        compute().await;
        rest().await;
    }
}

async fn working() {
    spawn(toil());
    println!("ready");
    loop {
        compute().await;
        rest().await;
    }
}

/// It is pending once, however slow the machine is.
async fn once_pending() {
    let mut has_waited = false;

    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(5));
            waker.wake();
        });
        Poll::Pending
    })
    .await
}

async fn pause() {
    once_pending().await;
}

async fn take_turns() {
    for _ in 0..5 {
        pause().await;
        once_pending().await;
    }
}

async fn rounds() {
    take_turns().await;
    spawn(take_turns()).await.unwrap();
}

fn runtime_of(flavor: &str) -> Runtime {
    match flavor {
        "multi" => Builder::new_multi_thread().worker_threads(2).enable_time().build(),
        _ => Builder::new_current_thread().enable_time().build(),
    }
    .unwrap()
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let runtime = runtime_of(&arguments[1]);

    std::thread::spawn(|| {
        std::thread::sleep(LIFETIME);
        std::process::exit(0);
    });
    match arguments.get(2) {
        Some(word) if word == "several" => several(&runtime),
        Some(word) if word == "working" => runtime.block_on(working()),
        Some(word) if word == "rounds" => runtime.block_on(rounds()),
        Some(word) if word == "churn" => runtime.block_on(churn()),
        Some(word) if word == "deep" => runtime.block_on(async {
            spawn(descend(600));
            crowd(0).await
        }),
        Some(word) if word == "later" => later(),
        Some(count) => runtime.block_on(crowd(count.parse().unwrap())),
        None => runtime.block_on(scenes()),
    }
}
