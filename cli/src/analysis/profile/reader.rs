//! Handing a trace to the builder, which runs on a thread of its own.

use aftertrace_core::trace::{Batch, SiteId};
use anyhow::Result;

use super::builder::Builder;
use super::rows::Traits;
use crate::analysis::pipeline;
use crate::input::source::Source;
use crate::input::summary::Summary;

/// Looking through a catalog of up to this many sites is quicker than looking through a batch.
const FEW_SITES: usize = 256;

/// A batch, and the sites that the builder has yet to be told of. The catalog itself stays with the reader.
#[derive(Default)]
struct Parcel {
    batch: Batch,
    sites: Vec<(SiteId, Traits)>,
}

/// Gives `builder` all of `source`.
pub fn read_into(source: &Source<'_>, builder: &mut Builder) -> Result<Summary> {
    let (mut is_sent, add_up) = (Vec::new(), |parcel: &mut Parcel| builder.add(&parcel.sites, &parcel.batch));
    pipeline::run(add_up, |pipe| {
        source.pass()?.batches(|catalog, batch| {
            let parcel = &mut pipe.parcel;
            parcel.sites.clear();
            let mut tell = |site: SiteId| {
                if is_sent.get(site.index()) != Some(&true) && catalog.has_site(site) {
                    is_sent.resize(is_sent.len().max(site.index() + 1), false);
                    is_sent[site.index()] = true;
                    parcel.sites.push((site, Traits::of(catalog.site(site))));
                }
            };
            if catalog.sites().size_hint().1.is_some_and(|most| most <= FEW_SITES) {
                catalog.sites().for_each(|(site, _)| tell(site));
            } else {
                batch.iter().filter_map(|record| record.kind.site()).for_each(tell);
            }
            std::mem::swap(&mut parcel.batch, batch);
            pipe.send()
        })
    })
}
