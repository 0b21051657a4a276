//! The service: one route, whose requests now and then wait for a supplier or work out a costly price.

use std::hint::black_box;
use std::time::Duration;

use aftertrace::traced;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tower_http::trace::{DefaultMakeSpan, TraceLayer};
use tracing::{Level, Span};

/// One order in this many is out of stock, and waits. As many others get a bulk price, which computes.
pub const RARITY: u64 = 500;
/// The supplier never answers for this order.
pub const HANGING_ORDER: u64 = 4_000_000_000;

pub fn router() -> Router {
    // The span of each request is tower-http's own.
    let tracing = TraceLayer::new_for_http().make_span_with(DefaultMakeSpan::new().level(Level::INFO));
    Router::new().route("/orders/{id}", get(|Path(id)| checkout(id))).layer(tracing)
}

#[traced(args(id))]
async fn checkout(id: u64) -> String {
    reserve(id).await;
    let cents = price(id);
    tracing::info!(id, cents, "order placed");
    format!("{cents}\n")
}

#[tracing::instrument(fields(in_stock))]
async fn reserve(id: u64) {
    let in_stock = id != HANGING_ORDER && id % RARITY != 1;
    Span::current().record("in_stock", in_stock);
    if in_stock {
        tokio::task::yield_now().await;
    } else {
        tracing::warn!("out of stock");
        ask_supplier(id).await;
    }
}

#[traced(args(id))]
async fn ask_supplier(id: u64) {
    if id == HANGING_ORDER {
        std::future::pending::<()>().await;
    }
    tokio::time::sleep(Duration::from_millis(10)).await;
}

#[traced]
fn price(id: u64) -> u64 {
    if id % RARITY == RARITY / 2 { bulk_price(id) } else { 999 }
}

/// A few milliseconds of arithmetic.
#[traced]
fn bulk_price(id: u64) -> u64 {
    let steps = if cfg!(debug_assertions) { 200_000 } else { 3_000_000 };
    (0..steps).fold(id, |state, step| black_box(state.rotate_left(5) ^ step)) % 999
}
