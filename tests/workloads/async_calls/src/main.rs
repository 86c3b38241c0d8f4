//! The scenes of async_calls.py. Each function of `apart` has a poll of its own, and each of
//! `inlined` is awaited in one place, so that the compiler merges it into its caller.
use std::future::Future;
use std::io::Write;
use std::time::{Duration, Instant};

#[inline(never)]
fn note(name: &str, began: Instant) {
    let line = format!("{name} {}\n", began.elapsed().as_nanos());
    if let Some(path) = std::env::var_os("MEASURED") {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
        file.unwrap().write_all(line.as_bytes()).unwrap();
    }
}

#[inline(never)]
fn work(name: &str, milliseconds: u64) {
    let began = Instant::now();
    std::thread::sleep(Duration::from_millis(milliseconds));
    note(name, began);
}

fn sleep(milliseconds: u64) -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(milliseconds))
}

macro_rules! scenes {
    ($module:ident, $call:ident) => {
        mod $module {
            use super::*;

            async fn handle(number: u64) -> [u64; 4] {
                let began = Instant::now();
                work("handle.running", 2);
                sleep(10 + 10 * number).await;
                work("handle.running", 2);
                note("handle.inside", began);
                [number; 4]
            }

            async fn repeat() {
                let began = Instant::now();
                for _ in 0..3 {
                    sleep(5).await;
                }
                note("repeat.inside", began);
            }

            async fn block() {
                work("block.inside", 20);
            }

            // The compiler would merge it with `hang`, were they alike.
            async fn doomed() {
                sleep(500_000).await;
            }

            async fn hang() {
                sleep(600_000).await;
            }

            pub async fn serve() {
                tokio::spawn(async { $call!(hang()).await });
                work("before", 30);
                for number in 0..std::hint::black_box(4) {
                    let began = Instant::now();
                    std::hint::black_box($call!(handle(number)).await);
                    note("handle", began);
                }
                work("between", 30);
                let began = Instant::now();
                $call!(block()).await;
                note("block", began);
                let began = Instant::now();
                $call!(repeat()).await;
                note("repeat", began);
                let began = Instant::now();
                let _ = tokio::time::timeout(Duration::from_millis(20), $call!(doomed())).await;
                note("doomed", began);
                sleep(50).await;
            }
        }
    };
}

macro_rules! boxed {
    ($future:expr) => {
        std::hint::black_box::<std::pin::Pin<Box<dyn Future<Output = _> + Send>>>(Box::pin($future))
    };
}

macro_rules! directly {
    ($future:expr) => {
        $future
    };
}

scenes!(apart, boxed);
scenes!(inlined, directly);

fn main() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_time().build().unwrap();
    let began = Instant::now();
    let task = match std::env::args().nth(1).as_deref() {
        Some("inlined") => runtime.spawn(inlined::serve()),
        _ => runtime.spawn(apart::serve()),
    };
    runtime.block_on(task).unwrap();
    note("serve", began);
    // Dropping the runtime would cancel what hangs.
    std::process::exit(0);
}
