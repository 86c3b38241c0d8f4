//! ledger SECONDS: time in a trait's method, on a thread of its own.
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

mod books {
    pub trait Audit {
        fn audit(&self) -> u64;
    }

    pub struct Ledger(pub Vec<u64>);

    #[inline(always)]
    fn mix(mut value: u64) -> u64 {
        for _ in 0..50 {
            value = value.wrapping_mul(value | 1).rotate_left(7);
        }
        value
    }

    impl Audit for Ledger {
        #[inline(never)]
        fn audit(&self) -> u64 {
            let mut sum = 1;
            for entry in &self.0 {
                sum = mix(sum ^ entry);
            }
            sum
        }
    }
}

#[inline(never)]
fn close_books(seconds: f64) -> usize {
    use books::Audit;

    let end = Instant::now() + Duration::from_secs_f64(seconds);
    let mut ledger = books::Ledger((0..200).collect());
    let mut seen = BTreeMap::new();
    while Instant::now() < end {
        ledger.0[0] = ledger.audit();
        seen.insert(format!("entry {}", ledger.0[0] % 5000), ledger.0.clone());
    }
    seen.len()
}

fn main() {
    let seconds = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("ready");
    let entries = std::thread::spawn(move || close_books(seconds)).join().unwrap();
    std::process::exit((entries == 0).into());
}
