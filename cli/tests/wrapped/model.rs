//! What the cuts mean, worked out the slow way from a whole trace in memory.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

/// The records of `show --json`, with what each is inside. A call or span is known by the index of its opening record.
pub struct Model {
    pub records: Vec<Value>,
    /// For each record: the calls and spans around it, and itself or the call or span that it belongs to.
    pub inside: Vec<BTreeSet<usize>>,
    /// For each record: the call or span that it belongs to, or for an event, the innermost one on its stack.
    innermost: Vec<Option<usize>>,
    /// For each call, span and event: its values, from all its records.
    values: HashMap<usize, Vec<(String, Value)>>,
    /// How long each call, span and poll took, if it ended.
    pub durations: HashMap<usize, u64>,
}

/// One value of a cut that selects.
#[derive(Clone, Debug)]
pub enum Lookup {
    Where(&'static str, u64),
    Grep(String),
    Span(u64),
    Name(&'static str),
}

pub fn time(record: &Value) -> u64 {
    record["time_ns"].as_u64().unwrap()
}

impl Model {
    pub fn new(records: Vec<Value>) -> Model {
        let (inside, innermost, values, durations) = Default::default();
        let mut model = Model { records: Vec::new(), inside, innermost, values, durations };
        let (mut stacks, mut spans) = (HashMap::<_, Vec<usize>>::new(), HashMap::new());
        for (index, record) in records.iter().enumerate() {
            let (stack, kind) =
                (stacks.entry(record["thread"].as_u64()).or_default(), record["kind"].as_str().unwrap());
            let span = |key: &str| spans.get(&record[key].as_u64()).copied();
            let (top, parent, own_span) = (stack.last().copied(), span("parent"), span("id"));
            let (owner, around, opened_by) = match kind {
                "enter" | "begin" | "event" => (Some(index), vec![top, parent], None),
                "resume" => (own_span, vec![top, own_span], None),
                "exit" => (top, vec![top], stack.pop()),
                "suspend" => (own_span, vec![top], stack.pop()),
                _ => (own_span, vec![own_span], own_span.filter(|_| kind == "end")),
            };
            let inside = around.into_iter().flatten().flat_map(|outer| &model.inside[outer]).copied().chain(owner);
            model.inside.push(inside.collect());
            model.innermost.push(if kind == "event" { top.and_then(|top| model.innermost[top]) } else { owner });
            if let (Some(owner), Some(fields)) = (owner, record["fields"].as_object()) {
                model.values.entry(owner).or_default().extend(fields.clone());
            }
            model.durations.extend(opened_by.map(|opening| (opening, time(record) - time(&records[opening]))));
            stack.extend(matches!(kind, "enter" | "resume").then_some(index));
            spans.extend((kind == "begin").then_some((record["id"].as_u64(), index)));
        }
        Model { records, ..model }
    }

    /// Whether the lookups, which must all differ in kind or field, and the duration keep a call's entry or an event.
    pub fn keeps(&self, index: usize, lookups: &[Lookup], min_duration: u64) -> bool {
        let duration = self.innermost[index].and_then(|owner| self.durations.get(&owner));
        let is_met = |lookup| self.inside[index].iter().any(|&outer| self.matches(outer, lookup));
        duration.is_none_or(|&duration| duration >= min_duration) && lookups.iter().all(is_met)
    }

    fn matches(&self, owner: usize, lookup: &Lookup) -> bool {
        let (record, mut values) = (&self.records[owner], self.values[&owner].iter());
        match lookup {
            Lookup::Where(field, wanted) => values.any(|(name, value)| name == field && value == wanted),
            Lookup::Grep(text) => values.any(|(_, value)| value.as_str().is_some_and(|it| it.contains(text))),
            Lookup::Span(id) => record["id"] == *id,
            Lookup::Name(name) => record["name"].as_str().unwrap().ends_with(name),
        }
    }
}
