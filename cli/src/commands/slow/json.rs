//! `slow --json`.

use aftertrace_core::trace::{Catalog, SpanId};

use super::Report;
use crate::analysis::slow::breakdown::{Doing, Overlap};
use crate::analysis::slow::diagnosis::Compared;
use crate::analysis::slow::selection::Call;
use crate::commands::stats::with_figures;
use crate::print::json::Object;

pub fn report(report: &Report<'_>) -> Object {
    let (summary, row) = (&report.profile.summary, report.target.row);
    let catalog = &summary.catalog;
    let histogram = report.histogram.iter().map(|it| Object::new().raw("from_ns", it.from.0).raw("count", it.count));
    let calls = report.findings.iter().map(|finding| {
        call(catalog, &finding.call)
            .raw("triggered", finding.call.triggered)
            .text("cause", finding.cause())
            .text("explanation", &finding.verdict(catalog))
            .list("parts", finding.parts.iter().map(|compared| part(catalog, compared)))
            .nullable("blocker", finding.blocker.as_ref().map(|other| overlap(catalog, other)))
            .list("meanwhile", finding.meanwhile.iter().map(|other| overlap(catalog, other)))
            .text("open", &report.open_command(&finding.call))
    });
    with_figures(summary.report("slow").site(catalog.site(row.site)), row)
        .list("histogram", histogram)
        .raw("typical", call(catalog, &report.typical))
        .list("calls", calls)
}

fn call(catalog: &Catalog, call: &Call) -> Object {
    let object = Object::new().thread(catalog, call.thread).nullable("id", call.span.map(SpanId::get));
    let object = object.raw("time_ns", call.since.0).raw("duration_ns", call.duration().0);
    object.fields(catalog, call.site, call.fields.as_fields())
}

fn part(catalog: &Catalog, part: &Compared) -> Object {
    let object = match part.doing {
        Doing::Running(site) => Object::new().text("state", "running").site(catalog.site(site)),
        Doing::Waiting(site) => Object::new().text("state", "waiting").site(catalog.site(site)),
        Doing::Lost => Object::new().text("state", "lost"),
    };
    object.raw("self_ns", part.this.time).raw("typical_ns", part.typical.time)
}

fn overlap(catalog: &Catalog, other: &Overlap) -> Object {
    Object::new()
        .thread(catalog, other.thread)
        .site(catalog.site(other.site))
        .fields(catalog, other.site, other.fields.as_fields())
        .raw("time_ns", other.since.0)
        .nullable("duration_ns", other.end.map(|end| end.since(other.since).0))
        .raw("overlap_ns", other.shared.0)
}
