//! What only the layer does.

use tracing::{debug_span, info_span};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::{recorders, recording, story};

#[test]
fn a_further_filter_hides_spans_from_the_layer() {
    drop(recorders());
    let ours = aftertrace::layer().with_filter(filter_fn(|metadata| metadata.name() != "hidden"));
    let subscriber = tracing_subscriber::registry().with(ours).with(tracing_subscriber::layer::Identity::new());
    let trace = recording::capture(|| {
        tracing::subscriber::with_default(subscriber, || {
            let outer = info_span!("outer");
            let hidden = debug_span!(parent: &outer, "hidden");
            hidden.in_scope(|| drop(info_span!(parent: &outer, "child")));
        });
    });
    assert_eq!(story(&trace), ["begin outer", "begin child in outer", "end child", "end outer"]);
}
