//! The `tower` layer.

use axum::body::Body;
use axum::http::Request;
use axum::routing::get;
use tower_service::Service;

use crate::{records_with, start};

#[test]
fn a_request_is_a_task_without_its_secrets() {
    start();
    let mut app: axum::Router =
        axum::Router::new().route("/cart", get(async || "tea")).layer(aftertrace::tower::layer());
    let request =
        Request::get("http://ann:secret@shop/cart?token=secret").header("cookie", "secret").body(Body::empty());
    assert_eq!(futures_lite::future::block_on(app.call(request.unwrap())).unwrap().status(), 200);
    let records = records_with(" request");
    assert_eq!(
        [&records[0], &records[records.len() - 1]],
        [r#"begin request(method="GET", path="/cart")"#, "end request(status=200)"]
    );
    assert_eq!(records_with("secret"), [""; 0]);
}
