//! Knowing, as a call or span begins, whether a value that it records later will match.

use aftertrace_core::trace::{Batch, Catalog, Step, Tracker};

use super::conditions::{Conditions, Met, MetByNumber};

/// One pass over the whole trace, before the cut reads it.
pub struct LookupPrepass {
    pub conditions: Conditions,
    /// The conditions that anything in the trace meets.
    pub found: Met,
    /// What return values and updates add to what their calls and spans met as they began. Calls and spans are numbered
    /// from 1, in the order in which they begin.
    pub late: MetByNumber,
    begun: u64,
    /// The number of each open call and span, and what it met as it began. A poll has none.
    open: Tracker<Option<(u64, Met)>, (u64, Met)>,
}

impl LookupPrepass {
    pub fn new(conditions: Conditions) -> LookupPrepass {
        let (found, late, open) = Default::default();
        LookupPrepass { conditions, found, late, begun: 0, open }
    }

    pub fn add(&mut self, catalog: &Catalog, batch: &Batch) {
        if self.conditions.all() == Met::NONE {
            return;
        }
        for record in batch.iter() {
            let met = self.conditions.met_by(catalog, record);
            self.found |= met;
            let owner = match self.open.track(record) {
                Step::Push { span, .. } => {
                    self.begun += u64::from(span.is_none());
                    self.open.push(record.thread, span.is_none().then_some((self.begun, met)));
                    None
                }
                Step::Begin { span, parent, .. } => {
                    self.begun += 1;
                    self.open.begin(span, (self.begun, met));
                    // A span whose own records are all lost is still known from its children.
                    self.found |= parent.map_or(Met::NONE, |parent| self.conditions.met_by_span(parent));
                    None
                }
                Step::Pop { data, .. } => data,
                Step::Update { span, .. } => self.open.span(span).copied(),
                Step::End { data, .. } => Some(data),
                Step::Unmatched | Step::Lost | Step::Other => None,
            };
            if let Some((number, _)) = owner.filter(|(_, at_first)| !at_first.includes(met)) {
                self.late.add(number, met);
            }
        }
    }
}
