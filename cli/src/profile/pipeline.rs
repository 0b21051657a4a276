//! Reading on one thread while adding up on another. The two take about as long.

use std::sync::mpsc::channel;
use std::thread;

use aftertrace::trace::{Batch, SiteId};
use anyhow::{Context, Result};

use super::builder::Builder;
use super::rows::Traits;
use crate::source::Source;
use crate::summary::Summary;

/// How many batches the reader can be ahead.
const PARCELS: usize = 16;
const STOPPED: &str = "the thread that adds up calls has stopped";

/// A batch, and the sites that it is the first to use. The catalog itself stays with the reader.
#[derive(Default)]
struct Parcel {
    batch: Batch,
    sites: Vec<(SiteId, Traits)>,
}

/// Gives `builder` all of `source`.
pub fn feed(source: &Source<'_>, builder: &mut Builder) -> Result<Summary> {
    thread::scope(|scope| {
        let ((send_full, full), (send_empty, empty)) = (channel::<Parcel>(), channel());
        thread::Builder::new().spawn_scoped(scope, move || {
            // Sending fails only when the reader is done, and needs no more.
            (0..PARCELS).for_each(|_| drop(send_empty.send(Parcel::default())));
            for parcel in full {
                builder.add(&parcel.sites, &parcel.batch);
                drop(send_empty.send(parcel));
            }
        })?;
        let mut is_sent = Vec::new();
        source.pass()?.batches(|catalog, batch| {
            let mut parcel = empty.recv().context(STOPPED)?;
            parcel.batch.clone_from(batch);
            parcel.sites.clear();
            for site in batch.iter().filter_map(|record| record.kind.site()) {
                if is_sent.get(site.index()) != Some(&true) && catalog.has_site(site) {
                    is_sent.resize(is_sent.len().max(site.index() + 1), false);
                    is_sent[site.index()] = true;
                    parcel.sites.push((site, Traits::of(catalog.site(site))));
                }
            }
            send_full.send(parcel).ok().context(STOPPED)
        })
    })
}
