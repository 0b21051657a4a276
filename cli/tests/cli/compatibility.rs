//! The JSON reports of the frozen version 1 recordings keep every value that version 0.1.0 printed.
//!
//! That version's command wrote the files in `tests/fixtures/v1`. They are frozen: never regenerate one.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::run::Folder;

/// The paths of the values in `old` that `new` lacks or has changed. An object may gain keys.
fn differences(path: &str, old: &Value, new: Option<&Value>) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Some(Value::Object(new))) => {
            old.iter().flat_map(|(key, old)| differences(&format!("{path}.{key}"), old, new.get(key))).collect()
        }
        (Value::Array(old), Some(Value::Array(new))) if old.len() == new.len() => (0..old.len())
            .flat_map(|index| differences(&format!("{path}[{index}]"), &old[index], new.get(index)))
            .collect(),
        _ if Some(old) == new => Vec::new(),
        _ => vec![format!("{path}: was {old}, is {}", new.map_or("missing".to_owned(), Value::to_string))],
    }
}

#[test]
fn reports_of_version_1_recordings_keep_their_values() {
    let (package, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), Folder::new());
    for recording in ["crash.aftertrace", "stream.aftertrace", "killed.live"] {
        fs::copy(package.join("tests/fixtures/recordings-v1").join(recording), folder.path(recording)).unwrap();
        for report in ["why", "show", "stats", "stats --tree", "stats --by-thread", "slow"] {
            let frozen = format!("tests/fixtures/v1/{recording}.{}.jsonl", report.replace(" --", "-"));
            let frozen = fs::read_to_string(package.join(frozen)).unwrap();
            let old: Value = frozen.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
            let new = Value::Array(folder.json_lines(&format!("{report} {recording}")));
            assert_eq!(differences("", &old, Some(&new)), [""; 0], "{report} {recording}");
        }
    }
}

#[test]
fn only_an_added_key_is_no_difference() {
    let old = json!({"calls": [{"id": null, "count": 2}]});
    let compared = |new: Value| differences("", &old, Some(&new));
    assert_eq!(compared(json!({"calls": [{"id": null, "count": 2, "added": 1}]})), [""; 0]);
    assert_eq!(compared(json!({"calls": [{"count": 2}]})), [".calls[0].id: was null, is missing"]);
    assert_eq!(compared(json!({"calls": [{"id": null, "count": 3}]})), [".calls[0].count: was 2, is 3"]);
    assert_eq!(compared(json!({"calls": []})).len(), 1);
}
