//! Debian's Rust 1.63 has no `std::hint::black_box`.

#[inline(always)]
pub fn black_box<T>(mut value: T) -> T {
    unsafe { std::arch::asm!("/* {0} */", in(reg) &mut value, options(nostack)) };
    value
}
