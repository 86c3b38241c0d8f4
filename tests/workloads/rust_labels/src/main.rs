//! rust_labels polar|otel SECONDS: routes of 50%, 30% and 20%, labelled by other people's crates.

use libdd_library_config::otel_process_ctx::publish;
use libdd_library_config::tracer_metadata::{ThreadLocalMetadata, TracerMetadata};
use libdd_otel_thread_ctx::linux::OwnedThreadContext;
use std::hint::black_box;
use std::time::Instant;

macro_rules! route {
    ($name:ident, $weight:expr) => {
        #[inline(never)]
        fn $name(unit: u64) {
            let (mut value, mut left) = (3u64, $weight * unit);
            while left > 0 {
                value = value
                    .wrapping_mul(value)
                    .wrapping_mul(value)
                    .wrapping_add(1);
                left -= 1;
            }
            black_box(value);
        }
    };
}

route!(serve_search, 5);
route!(serve_cart, 3);
route!(serve_login, 2);

fn publish_keys() {
    let keys = ThreadLocalMetadata {
        attribute_keys: vec!["route".into()],
        schema_version: None,
        extra_attributes: vec![],
    };
    let metadata = TracerMetadata {
        threadlocal_metadata: Some(keys),
        ..Default::default()
    };
    publish(&metadata.to_otel_process_ctx()).unwrap();
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let routes: [(&str, fn(u64)); 3] = [
        ("/search", serve_search),
        ("/cart", serve_cart),
        ("/login", serve_login),
    ];
    let (start, seconds) = (Instant::now(), arguments[2].parse().unwrap());

    publish_keys();
    for unit in (10_000..11_000)
        .cycle()
        .take_while(|_| start.elapsed().as_secs_f64() < seconds)
    {
        for (route, serve) in routes {
            if arguments[1] == "polar" {
                custom_labels::with_label("route", route, || serve(unit));
            } else {
                // Its own key, for the root span, has the number 0.
                OwnedThreadContext::update([0xab; 16], [0xcd; 8], 1, [1; 8], &[(1, route)]);
                serve(unit);
            }
        }
    }
}
