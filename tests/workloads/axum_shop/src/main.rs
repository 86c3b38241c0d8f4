//! A server with a route that blocks, one that awaits a slow backend and one that hangs.
//! It prints "ready PORT", and ends by itself.
mod branches;

use std::net::SocketAddr;
use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{from_fn, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{BoxError, Router};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tower::ServiceBuilder;

const LIFETIME: Duration = Duration::from_secs(180);
static RESTOCKED: Notify = Notify::const_new();

async fn render_report() -> &'static str {
    std::thread::sleep(Duration::from_millis(30)); // blocks
    "report"
}

async fn read_reply(stream: &mut TcpStream) -> u8 {
    stream.read_u8().await.unwrap() // slow
}

async fn query_stock(backend: SocketAddr) -> u8 {
    let mut stream = TcpStream::connect(backend).await.unwrap();
    read_reply(&mut stream).await
}

async fn handle_order(State(backend): State<SocketAddr>) -> String {
    query_stock(backend).await.to_string()
}

async fn wait_for_restock() -> &'static str {
    RESTOCKED.notified().await; // hangs
    "restocked"
}

async fn check_access(request: Request, next: Next) -> Response {
    next.run(request).await
}

async fn answer_slowly(mut stream: TcpStream) {
    tokio::time::sleep(Duration::from_millis(200)).await;
    let _ = stream.write_u8(7).await;
}

async fn run_backend(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer_slowly(stream));
    }
}

#[tokio::main(worker_threads = 6)]
async fn main() {
    std::thread::spawn(|| {
        std::thread::sleep(LIFETIME);
        std::process::exit(0);
    });
    if std::env::args().nth(1).as_deref() == Some("branches") {
        return branches::play().await;
    }

    let backend = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let layers = ServiceBuilder::new()
        .layer(HandleErrorLayer::new(|_: BoxError| async { StatusCode::REQUEST_TIMEOUT }))
        .timeout(LIFETIME)
        .concurrency_limit(1000)
        .layer(from_fn(check_access));
    let app = Router::new()
        .route("/blocks", get(render_report))
        .route("/slow", get(handle_order))
        .route("/hangs", get(wait_for_restock))
        .layer(layers)
        .with_state(backend.local_addr().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();

    tokio::spawn(run_backend(backend));
    println!("ready {}", listener.local_addr().unwrap().port());
    axum::serve(listener, app).await.unwrap();
}
