//! orders N: as orders.py does.
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::runtime::Builder;
use tokio::time::sleep;

static FIGURES: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

fn around(seconds: f64, seed: &mut u64) -> Duration {
    *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    Duration::from_secs_f64(seconds * (0.5 + (*seed >> 32) as f64 / u32::MAX as f64))
}

async fn ask_stock(seed: &mut u64) {
    sleep(around(2.0, seed)).await;
}

async fn ask_price(seed: &mut u64) {
    sleep(around(1.0, seed)).await;
}

async fn handle_orders(mut seed: u64) {
    loop {
        let start = Instant::now();
        ask_stock(&mut seed).await;
        let between = Instant::now();
        FIGURES[0].fetch_add((between - start).as_nanos() as u64, Relaxed);
        ask_price(&mut seed).await;
        FIGURES[1].fetch_add(between.elapsed().as_nanos() as u64, Relaxed);
    }
}

async fn compute() {
    loop {
        black_box((0..100_000u64).map(black_box).sum::<u64>());
        FIGURES[2].fetch_add(1, Relaxed);
        tokio::task::yield_now().await;
    }
}

fn main() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();

    for seed in 0..std::env::args().nth(1).unwrap().parse().unwrap() {
        runtime.spawn(handle_orders(seed));
    }
    runtime.spawn(compute());
    println!("ready {}", runtime.metrics().num_alive_tasks());
    for _ in std::io::stdin().lines() {
        let [stock, price, rounds] = FIGURES.each_ref().map(|figure| figure.load(Relaxed));
        println!("{stock} {price} {rounds}");
    }
    std::process::exit(0);
}
