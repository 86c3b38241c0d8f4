//! Panics that end a task and that do not, and futures that block in `block_on` itself.
use crate::{note_measured, work};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::{Duration, Instant};
use tokio::{runtime::Runtime, spawn, task, time::sleep};

async fn recovering() -> u32 {
    task::yield_now().await;
    catch_unwind(|| panic!("caught")).unwrap_or(7)
}

async fn reporting() -> std::thread::Result<()> {
    catch_unwind(|| panic!("returned"))
}

async fn relapsing() {
    assert!(catch_unwind(|| panic!("caught")).is_err());
    panic!("not caught");
}

async fn direct() {
    let began = Instant::now();
    std::thread::sleep(Duration::from_millis(40));
    note_measured("direct", began);
    assert_eq!(spawn(recovering()).await.unwrap(), 7);
    assert!(spawn(reporting()).await.unwrap().is_err());
    assert!(spawn(relapsing()).await.is_err());
    sleep(Duration::from_millis(300)).await;
    work("direct", 10);
}

async fn brief() {
    work("brief", 5);
}

pub async fn ticker() {
    println!("ready");
    loop {
        sleep(Duration::from_millis(10)).await;
        work("ticker", 5);
    }
}

async fn fatal() {
    panic!("leaves block_on");
}

#[inline(never)]
fn play_fatal(runtime: &Runtime) {
    assert!(catch_unwind(AssertUnwindSafe(|| runtime.block_on(fatal()))).is_err());
}

pub fn play(runtime: &Runtime) {
    runtime.block_on(direct());
    for _ in 0..3 {
        runtime.block_on(brief());
        std::thread::sleep(Duration::from_millis(100));
    }
    play_fatal(runtime);
}
