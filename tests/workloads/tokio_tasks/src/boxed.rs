//! Futures that have one type for tokio, as they are boxed.
use std::{future::Future, pin::Pin};
use tokio::spawn;

type Boxed = Pin<Box<dyn Future<Output = ()> + Send>>;

async fn quick() {
    crate::work("quick", 10);
}

async fn slow() {
    crate::work("slow", 50);
}

async fn first() {
    crate::work("first", 5);
}

async fn second() {
    tokio::task::yield_now().await;
}

pub async fn scenes() {
    let (a, b): (Boxed, Boxed) = (Box::pin(quick()), Box::pin(slow()));
    spawn(a).await.unwrap();
    spawn(b).await.unwrap();
    let others: Vec<Boxed> = vec![Box::pin(first()), Box::pin(second()), Box::pin(second())];
    for other in std::hint::black_box(others) {
        spawn(other).await.unwrap();
    }
}
