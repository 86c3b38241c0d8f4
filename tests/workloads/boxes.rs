//! Allocations with known answers, through the standard containers.
mod opaque;
use opaque::black_box;

#[inline(never)]
fn boxed() {
    for _ in 0..100 {
        drop(black_box(Box::new([1u8; 48])));
    }
}

#[inline(never)]
fn grown() {
    let mut bytes = black_box(Vec::<u8>::with_capacity(100));
    bytes.reserve_exact(1000);
    std::mem::forget(black_box(bytes));
    black_box(vec![0u8; 5000]);
}

fn main() {
    boxed();
    grown();
}
