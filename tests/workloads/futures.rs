//! Futures of each shape that has a layout, with little enough DWARF to be a seed for fuzzing.
#![no_std]
#![allow(dead_code)]
extern crate alloc;

use alloc::boxed::Box;
use core::future::{poll_fn, Future};
use core::pin::{pin, Pin};
use core::sync::atomic::AtomicPtr;
use core::task::{Context, Poll};

type Dyn = Pin<Box<dyn Future<Output = ()>>>;

pub struct Sleep(u8);

struct Task<F> {
    future: Option<F>,
    next_all: AtomicPtr<Task<F>>,
}

struct FuturesUnordered<F> {
    head_all: AtomicPtr<Task<F>>,
}

pub struct Shop;

macro_rules! select {
    ($($future:expr),*) => {{
        let (mut disabled, mut futures) = (0u8, ($($future),*));
        poll_fn(|_| {
            core::hint::black_box((&mut disabled, &mut futures));
            Poll::<()>::Pending
        })
        .await
    }};
}

impl Shop {
    async fn order(others: Box<[Option<Dyn>]>, more: FuturesUnordered<Dyn>) {
        select!(Sleep(0), others, more, descend(2))
    }
}

async fn descend(depth: u8) {
    if depth > 0 {
        Box::pin(descend(depth - 1)).await
    }
}

pub struct Cell<F>(F);

#[inline(never)]
fn spawn<F>(future: F) {
    core::hint::black_box(Cell(future));
}

#[inline(never)]
fn block_on<F: Future>(future: F, context: &mut Context) {
    let mut pinned = pin!(future);
    while core::hint::black_box(&mut pinned).as_mut().poll(context).is_pending() {}
}

#[no_mangle]
pub fn run(others: Box<[Option<Dyn>]>, context: &mut Context) {
    let more = FuturesUnordered { head_all: AtomicPtr::default() };
    spawn(descend(1));
    block_on(Shop::order(others, more), context)
}
