//! Values that the open table has for a span whose begin survived, and whose own record was lost.

use std::collections::BTreeMap;

use crate::trace::{Datum, Fields, FieldsBuf, SpanId};

/// How many losses had been reported when a record came. A value can be out of date only if another loss followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Losses(pub(super) u64);

impl Losses {
    /// For a record that is newer than the table.
    pub(super) const ALL: Losses = Losses(u64::MAX);
}

#[derive(Default)]
pub(super) struct LateValues(BTreeMap<SpanId, Versions>);

#[derive(Default)]
struct Versions {
    in_table: FieldsBuf,
    in_records: FieldsBuf,
    /// By slot, for its last record.
    seen: BTreeMap<u16, Losses>,
}

impl LateValues {
    /// Starts to compare a span's records with what the table has.
    pub(super) fn watch(&mut self, span: SpanId, in_table: Fields<'_>) {
        self.0.insert(span, Versions { in_table: in_table.into(), ..Versions::default() });
    }

    /// Takes note of the values of a begin or an update.
    pub(super) fn saw(&mut self, span: SpanId, values: Fields<'_>, losses: Losses) {
        let Some(versions) = self.0.get_mut(&span) else { return };
        versions.in_records.update(values);
        versions.seen.extend(values.iter().map(|(slot, _)| (slot, losses)));
    }

    /// Each span's values that only the table has, given all `losses`.
    pub(super) fn take(&mut self, losses: Losses) -> impl Iterator<Item = (SpanId, FieldsBuf)> + use<> {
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

/// The table cuts what does not fit.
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
        // By their bytes, under which NaN equals itself.
        _ => FieldsBuf::from_iter([copy]) == FieldsBuf::from_iter([original]),
    }
}
