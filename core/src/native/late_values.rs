//! Restores a span's values from the open table, when its begin survived but the update that set them was lost.

use std::collections::BTreeMap;

use crate::trace::{Datum, Fields, FieldsBuf, SpanId};

/// How many losses had been reported before a record. Its values can be stale only if another loss followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LossCount(pub(super) u64);

impl LossCount {
    /// The count for a record that is newer than the open table, and so is never stale.
    pub(super) const ALL: LossCount = LossCount(u64::MAX);
}

#[derive(Default)]
pub(super) struct LateValues(BTreeMap<SpanId, Versions>);

#[derive(Default)]
struct Versions {
    in_table: FieldsBuf,
    in_records: FieldsBuf,
    /// For each slot, the loss count at the last record that set it.
    seen: BTreeMap<u16, LossCount>,
}

impl LateValues {
    /// Starts comparing a span's records with `in_table`, its values in the open table.
    pub(super) fn watch(&mut self, span: SpanId, in_table: Fields<'_>) {
        self.0.insert(span, Versions { in_table: in_table.into(), ..Versions::default() });
    }

    /// Remembers the values of a begin or an update.
    pub(super) fn saw(&mut self, span: SpanId, values: Fields<'_>, losses: LossCount) {
        let Some(versions) = self.0.get_mut(&span) else { return };
        versions.in_records.update(values);
        versions.seen.extend(values.iter().map(|(slot, _)| (slot, losses)));
    }

    /// For each span, the values that only the open table has. `losses` is the final count.
    pub(super) fn take(&mut self, losses: LossCount) -> impl Iterator<Item = (SpanId, FieldsBuf)> + use<> {
        let missing = move |(span, Versions { in_table, in_records, seen })| {
            let mut missing = FieldsBuf::new();
            for (slot, value) in in_table.as_fields() {
                let is_shown = in_records.as_fields().get(slot).is_some_and(|shown| may_be_copy(value, shown));
                if !is_shown && seen.get(&slot).copied().unwrap_or_default() < losses {
                    missing.push(slot, value);
                }
            }
            (span, missing)
        };
        std::mem::take(&mut self.0).into_iter().map(missing).filter(|(_, values)| values.size() > 0)
    }
}

/// Whether `copy` could be the open table's copy of `original`. The table cuts values that do not fit.
fn may_be_copy(copy: Datum<'_>, original: Datum<'_>) -> bool {
    match (copy, original) {
        (Datum::Elided, _) => true,
        (Datum::Str(copy), Datum::Str(original))
        | (Datum::Formatted(copy), Datum::Formatted(original))
        | (Datum::Bytes(copy), Datum::Bytes(original))
            if copy.cut =>
        {
            original.bytes.starts_with(copy.bytes)
        }
        // Compare the encoded bytes, so that NaN equals itself.
        _ => FieldsBuf::from_iter([copy]) == FieldsBuf::from_iter([original]),
    }
}
