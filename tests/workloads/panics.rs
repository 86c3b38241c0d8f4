//! panics N: every other of N requests panics through two calls.
mod opaque;
use opaque::black_box;
use std::{panic, thread::sleep, time::Duration};

#[inline(never)]
fn validate(name: &str, number: i64) -> i64 {
    sleep(Duration::from_millis(2));
    assert!(number % 2 == 0, "{name}");
    black_box(number)
}

#[inline(never)]
fn parse(number: i64) -> i64 {
    let kept = black_box(vec![number]);
    validate(black_box("order"), number) + kept.len() as i64
}

#[inline(never)]
fn handle(number: i64) -> i64 {
    let result = panic::catch_unwind(|| parse(number)).unwrap_or(-1);
    sleep(Duration::from_millis(30));
    black_box(result)
}

fn main() {
    let count: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    panic::set_hook(Box::new(|_| {}));
    println!("{}", (0..count).map(handle).sum::<i64>());
}
