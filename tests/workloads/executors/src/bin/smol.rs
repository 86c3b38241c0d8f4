//! A task that blocks in the executor that smol and async-std share.
fn main() {
    let executor = async_executor::Executor::new();
    let task = executor.spawn(async { std::thread::sleep(std::time::Duration::from_millis(200)) });
    futures_lite::future::block_on(executor.run(task))
}
