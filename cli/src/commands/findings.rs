//! The views of findings, which `why` and `slow` share.

use std::io;

use aftertrace_core::trace::Catalog;
use serde::Serialize;

use super::native_stack::{NativeStackJson, stack_json};
use crate::analysis::findings::{Certainty, Culprit, Finding, FindingKind};
use crate::print::Printer;

/// Writes nothing if there are none. `is_cause` is `false` if the report has already named another cause.
pub fn write_findings(findings: &[Finding], is_cause: bool, out: &mut Printer<'_>) -> io::Result<()> {
    for (index, finding) in findings.iter().enumerate() {
        match index {
            0 if is_cause => out.heading("Likeliest cause")?,
            0 => out.heading("Also found")?,
            1 if is_cause => out.heading("Also found")?,
            _ => {}
        }
        let mark = if finding.certainty == Certainty::Inferred { " (inferred)" } else { "" };
        out.paragraph(2, &format!("{}{mark}", finding.summary))?;
        finding.evidence.iter().try_for_each(|line| out.hanging("    - ", line))?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct FindingJson<'a> {
    kind: FindingKind,
    summary: &'a str,
    certainty: Certainty,
    culprit: Option<&'a Culprit>,
    from_ns: u64,
    to_ns: u64,
    ongoing: bool,
    evidence: &'a [String],
    threads: Vec<ThreadJson>,
    spans: Vec<u64>,
    stacks: Vec<NativeStackJson<'a>>,
}

#[derive(Serialize)]
struct ThreadJson {
    /// `None` if the thread has never recorded.
    thread: Option<u64>,
    tid: u64,
}

pub fn findings_json<'a>(catalog: &Catalog, findings: &'a [Finding]) -> Vec<FindingJson<'a>> {
    let numbers: std::collections::HashMap<_, _> = catalog.threads().map(|(_, it)| (it.tid, it.number)).collect();
    let json = |finding: &'a Finding| FindingJson {
        kind: finding.kind,
        summary: &finding.summary,
        certainty: finding.certainty,
        culprit: finding.culprit.as_ref(),
        from_ns: finding.time.from.0,
        to_ns: finding.time.to.0,
        ongoing: finding.is_ongoing,
        evidence: &finding.evidence,
        threads: finding.tids.iter().map(|&tid| ThreadJson { thread: numbers.get(&tid).copied(), tid }).collect(),
        spans: finding.spans.iter().map(|span| span.get()).collect(),
        stacks: finding.stacks.iter().map(|stack| stack_json(catalog, stack)).collect(),
    };
    findings.iter().map(json).collect()
}
