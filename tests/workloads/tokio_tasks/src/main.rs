//! tokio_tasks single|multi [boxed|edges|ticking|N]: the scenes of coroutines.h or of a module, or N yields.
mod boxed;
mod edges;

use std::io::Write;
use std::time::{Duration, Instant};
use tokio::{runtime::Builder, spawn, task, time::sleep};

#[inline(never)]
fn note_measured(scene: &str, began: Instant) {
    let line = format!("{scene} {}\n", began.elapsed().as_nanos());
    if let Ok(path) = std::env::var("MEASURED") {
        let file = std::fs::File::options().create(true).append(true).open(path);
        file.unwrap().write_all(line.as_bytes()).unwrap();
    }
}

#[inline(never)]
fn work(scene: &str, milliseconds: u64) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_millis(milliseconds) {}
    note_measured(scene, began);
}

async fn leaf() {
    work("leaf", 10);
    sleep(Duration::from_millis(50)).await;
    work("leaf", 10);
}

async fn parent() {
    work("parent", 10);
    spawn(leaf()).await.unwrap();
    work("parent", 10);
}

async fn orphan(milliseconds: u64) {
    work("orphan", milliseconds);
}

async fn spawner() {
    work("spawner", 10);
    for _ in 0..2 {
        spawn(orphan(10));
    }
}

async fn blocker() {
    let began = Instant::now();
    std::thread::sleep(Duration::from_millis(80));
    note_measured("blocker", began);
}

async fn hog() {
    work("hog", 60);
}

async fn failing() {
    task::yield_now().await;
    panic!("as planned");
}

async fn doomed() {
    sleep(Duration::from_secs(600)).await;
}

async fn forever() {
    std::future::pending::<()>().await;
}

async fn partner(rounds: u32) {
    let began = Instant::now();
    for _ in 0..rounds {
        std::future::poll_fn({
            let mut has_yielded = false;
            move |context| {
                if std::mem::replace(&mut has_yielded, true) {
                    return std::task::Poll::Ready(());
                }
                context.waker().wake_by_ref();
                std::task::Poll::Pending
            }
        })
        .await;
    }
    println!("{}", began.elapsed().as_nanos() as f64 / rounds as f64);
}

async fn scenes() {
    spawn(forever());
    let victim = spawn(doomed());
    for _ in 0..2 {
        spawn(parent()).await.unwrap();
    }
    spawn(spawner()).await.unwrap();
    sleep(Duration::from_millis(50)).await;
    spawn(blocker()).await.unwrap();
    spawn(hog()).await.unwrap();
    assert!(spawn(failing()).await.unwrap_err().is_panic());
    victim.abort();
    assert!(victim.await.unwrap_err().is_cancelled());
    sleep(Duration::from_millis(20)).await;
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let runtime = match arguments[1].as_str() {
        "multi" => Builder::new_multi_thread().worker_threads(2).enable_time().build(),
        _ => Builder::new_current_thread().enable_time().build(),
    }
    .unwrap();
    std::panic::set_hook(Box::new(|_| {}));
    if std::env::var("WAIT_FOR_INPUT").is_ok() {
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
    match arguments.get(2) {
        Some(word) if word == "boxed" => runtime.block_on(boxed::scenes()),
        Some(word) if word == "edges" => edges::play(&runtime),
        Some(word) if word == "ticking" => runtime.block_on(edges::ticker()),
        Some(rounds) => runtime.block_on(runtime.spawn(partner(rounds.parse().unwrap()))).unwrap(),
        None => runtime.block_on(scenes()),
    }
    std::process::exit(0);
}
