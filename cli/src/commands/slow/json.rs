//! `slow --json`.

use aftertrace_core::trace::{Catalog, SpanId};
use serde::Serialize;

use super::explanation::{explain, open_command};
use crate::analysis::slow::SlowCalls;
use crate::analysis::slow::breakdown::{Activity, Overlap};
use crate::analysis::slow::diagnosis::{ComparedActivity, SlowCause};
use crate::analysis::slow::selection::{Bucket, WholeCall};
use crate::analysis::stats::RowFigures;
use crate::analysis::thread_time::ThreadTime;
use crate::commands::findings::{FindingJson, findings_json};
use crate::commands::native_stack::{NativeStackJson, missing_notes, stack_json};
use crate::print::json::{FieldsJson, SiteJson, ThreadJson, site_json, thread_json};

#[derive(Serialize)]
pub struct SlowJson<'a> {
    findings: Vec<FindingJson<'a>>,
    #[serde(flatten)]
    site: SiteJson<'a>,
    #[serde(flatten)]
    figures: RowFigures,
    histogram: &'a [Bucket],
    typical: CallJson<'a>,
    calls: Vec<DiagnosisJson<'a>>,
    missing: Vec<String>,
}

#[derive(Serialize)]
struct CallJson<'a> {
    #[serde(flatten)]
    thread: ThreadJson,
    id: Option<u64>,
    time_ns: u64,
    duration_ns: u64,
    fields: FieldsJson<'a>,
}

#[derive(Serialize)]
struct DiagnosisJson<'a> {
    #[serde(flatten)]
    call: CallJson<'a>,
    triggered: bool,
    cause: SlowCause,
    explanation: String,
    chain: &'a [String],
    parts: Vec<ActivityJson<'a>>,
    blocker: Option<OverlapJson<'a>>,
    meanwhile: Vec<OverlapJson<'a>>,
    on_thread: Option<OnThreadJson<'a>>,
    open: String,
}

#[derive(Serialize)]
struct OnThreadJson<'a> {
    #[serde(flatten)]
    thread: ThreadJson,
    #[serde(flatten)]
    time: ThreadTime,
    stack: Option<NativeStackJson<'a>>,
}

#[derive(Serialize)]
struct ActivityJson<'a> {
    state: &'a str,
    #[serde(flatten)]
    site: Option<SiteJson<'a>>,
    self_ns: u64,
    typical_ns: u64,
}

#[derive(Serialize)]
struct OverlapJson<'a> {
    #[serde(flatten)]
    thread: ThreadJson,
    #[serde(flatten)]
    site: SiteJson<'a>,
    fields: FieldsJson<'a>,
    time_ns: u64,
    duration_ns: Option<u64>,
    overlap_ns: u64,
}

pub fn slow_json<'a>(result: &'a SlowCalls, source: &str) -> SlowJson<'a> {
    let (catalog, row) = (&result.summary.catalog, &result.target.row);
    let calls = result.diagnoses.iter().map(|diagnosis| DiagnosisJson {
        call: call_json(catalog, &diagnosis.call),
        triggered: diagnosis.call.triggered,
        cause: diagnosis.cause(),
        explanation: explain(&result.summary.labelled, diagnosis),
        chain: &diagnosis.chain.links,
        parts: diagnosis.parts.iter().map(|part| activity_json(catalog, part)).collect(),
        blocker: diagnosis.blocker.as_ref().map(|other| overlap_json(catalog, other)),
        meanwhile: diagnosis.meanwhile.iter().map(|other| overlap_json(catalog, other)).collect(),
        on_thread: diagnosis.on_thread.as_ref().map(|it| OnThreadJson {
            thread: thread_json(catalog, it.thread),
            time: it.time,
            stack: it.wait.as_ref().map(|stack| stack_json(catalog, stack)),
        }),
        open: open_command(source, &diagnosis.call),
    });
    let (site, typical) = (site_json(catalog.site(row.site)), call_json(catalog, &result.typical));
    SlowJson {
        findings: findings_json(catalog, &result.findings),
        site,
        figures: RowFigures::of(row),
        histogram: &result.histogram,
        typical,
        calls: calls.collect(),
        missing: missing_notes(&catalog.observations, &result.symbol_problems),
    }
}

fn call_json<'a>(catalog: &'a Catalog, call: &'a WholeCall) -> CallJson<'a> {
    let (thread, fields) = (thread_json(catalog, call.thread), FieldsJson(catalog, call.site, call.fields.as_fields()));
    CallJson { thread, id: call.span.map(SpanId::get), time_ns: call.since.0, duration_ns: call.duration().0, fields }
}

fn activity_json<'a>(catalog: &'a Catalog, part: &ComparedActivity) -> ActivityJson<'a> {
    let (state, site) = match part.activity {
        Activity::Running(site) => ("running", Some(site_json(catalog.site(site)))),
        Activity::Waiting(site) => ("waiting", Some(site_json(catalog.site(site)))),
        Activity::Inside(site) => ("lost", Some(site_json(catalog.site(site)))),
        Activity::Lost => ("lost", None),
    };
    ActivityJson { state, site, self_ns: part.this.time, typical_ns: part.typical.time }
}

fn overlap_json<'a>(catalog: &'a Catalog, other: &'a Overlap) -> OverlapJson<'a> {
    OverlapJson {
        thread: thread_json(catalog, other.thread),
        site: site_json(catalog.site(other.site)),
        fields: FieldsJson(catalog, other.site, other.fields.as_fields()),
        time_ns: other.since.0,
        duration_ns: other.end.map(|end| end.since(other.since).0),
        overlap_ns: other.shared.0,
    }
}
