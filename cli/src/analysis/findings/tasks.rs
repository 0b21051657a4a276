//! Futures that nothing can wake, and those that were woken and that nobody polls.

use std::collections::{BTreeMap, HashMap, HashSet};

use aftertrace_core::trace::{Nanos, Open, OpenSpan, SiteId, SpanId};

use super::finding::{Certainty, Culprit, Finding, FindingKind};
use super::scene::Scene;
use crate::analysis::waits::{Interval, millis};
use crate::input::summary::Summary;
use crate::print::{call_text, plural};

/// A future is stuck once it has been so for this long.
const STUCK: Nanos = millis(500);
const DEEPEST: usize = 32;
const LISTED_SPANS: usize = 100;

pub(super) fn find(scene: &Scene<'_, '_>, summary: &Summary, open: &Open) -> Vec<Finding> {
    let (spans, tasks) = (open.spans(), &scene.log.tasks);
    let running: HashSet<_> = open.stacks().flat_map(|(_, stack)| stack).filter_map(|frame| frame.span).collect();
    let polled_by = |span: &OpenSpan| tasks.get(&span.span).and_then(|state| state.polled_by).or(span.parent);
    // The newest of the futures inside each, since the spans come the oldest first.
    let inner: HashMap<SpanId, &OpenSpan> = spans.iter().filter_map(|&span| Some((polled_by(span)?, span))).collect();
    let has_woken_inner: HashSet<_> = spans
        .iter()
        .filter(|span| tasks.get(&span.span).is_some_and(|it| it.wake.is_some()))
        .filter_map(|it| polled_by(it))
        .collect();
    let mut stuck = BTreeMap::<(FindingKind, SiteId), Vec<(Nanos, &OpenSpan)>>::new();
    for span in spans.iter().copied().filter(|span| !running.contains(&span.span)) {
        let Some(state) = tasks.get(&span.span) else { continue };
        // The poll after an older wake may be among the lost records.
        let wake = state
            .wake
            .as_ref()
            .filter(|wake| wake.time >= summary.complete_from() && !has_woken_inner.contains(&span.span));
        let innermost = std::iter::successors(Some(span), |span| inner.get(&span.span).copied()).take(DEEPEST).last();
        let (kind, since, span) = match (state.abandoned, wake) {
            (Some(since), _) => (FindingKind::NeverWoken, since, innermost.unwrap_or(span)),
            (None, Some(wake)) => (FindingKind::WokenNotPolled, wake.time, span),
            (None, None) => continue,
        };
        // A `main` often ends in `pending()`, to leave the work to its tasks.
        let is_main = scene.catalog.site(span.site).name.rsplit("::").next() == Some("main");
        if scene.end.since(since) >= STUCK && !is_main {
            stuck.entry((kind, span.site)).or_default().push((since, span));
        }
    }
    stuck.into_iter().filter_map(|((kind, _), spans)| finding(scene, open, kind, &spans)).collect()
}

fn finding(scene: &Scene<'_, '_>, open: &Open, kind: FindingKind, spans: &[(Nanos, &OpenSpan)]) -> Option<Finding> {
    let &(since, span) = spans.iter().min_by_key(|(since, _)| since)?;
    let text = |span: &OpenSpan| call_text(scene.catalog, span.site, span.fields.as_fields());
    let time = Interval { from: since, to: scene.end };
    let (name, at, when) = (text(span), scene.at(span.site), scene.when(time, true));
    let summary = match kind {
        FindingKind::NeverWoken => format!("{name}{at} can never go on: it has been pending with no waker {when}."),
        _ => format!("{name}{at} was woken, but nobody has polled it {when}."),
    };
    let mut finding = Finding::new(kind, Certainty::Recorded, time, true, summary);
    finding.culprit = Some(Culprit::of_site(scene.catalog.site(span.site)));
    finding.spans = spans.iter().take(LISTED_SPANS).map(|(_, span)| span.span).collect();
    let wake = scene.log.tasks.get(&span.span).and_then(|state| state.wake.as_ref());
    if let Some(waker) = wake.filter(|wake| !wake.is_after_end).and_then(|wake| wake.waker.as_ref()) {
        finding.evidence.push(format!("It was woken by {}.", scene.actor_text(waker)));
    }
    finding
        .evidence
        .extend(span.parent.and_then(|parent| open.span(parent)).map(|it| format!("It is inside {}.", text(it))));
    finding.evidence.extend(
        (spans.len() > 1).then(|| format!("The same goes for {}.", plural(spans.len() as u64 - 1, "more such future"))),
    );
    Some(finding)
}
