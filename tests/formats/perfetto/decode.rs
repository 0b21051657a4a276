//! Enough of a protobuf reader to check an export where Perfetto's bindings are not installed.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::scenes::Drawn;

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A length delimiter is a varint.
fn varint(bytes: &mut &[u8]) -> u64 {
    prost::decode_length_delimiter(bytes).unwrap() as u64
}

struct Message<'a>(Vec<(u64, Wire<'a>)>);

impl<'a> Message<'a> {
    fn parse(mut bytes: &'a [u8]) -> Message<'a> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = varint(&mut bytes);
            let value = match key & 7 {
                0 => Wire::Number(varint(&mut bytes)),
                1 => Wire::Number(u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap())),
                2 => {
                    let length = varint(&mut bytes) as usize;
                    Wire::Bytes(bytes.split_off(..length).unwrap())
                }
                other => panic!("wire type {other}"),
            };
            fields.push((key >> 3, value));
        }
        Message(fields)
    }

    fn number(&self, tag: u64) -> Option<u64> {
        self.0.iter().find_map(|&field| match field {
            (found, Wire::Number(number)) if found == tag => Some(number),
            _ => None,
        })
    }

    fn bytes(&self, tag: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter_map(move |&field| match field {
            (found, Wire::Bytes(bytes)) if found == tag => Some(bytes),
            _ => None,
        })
    }

    fn text(&self, tag: u64) -> Option<String> {
        self.bytes(tag).next().map(|bytes| str::from_utf8(bytes).unwrap().into())
    }

    fn messages(&self, tag: u64) -> impl Iterator<Item = Message<'a>> {
        self.bytes(tag).map(Message::parse)
    }
}

/// Names by their table and iid.
type Interned = HashMap<(u64, u64), String>;

/// The track events. A thread's track is given as `name/tid`, and any other as `name/uuid`.
pub fn events(file: &[u8]) -> Vec<Drawn> {
    let (mut tracks, mut names, mut events) = (HashMap::new(), Interned::new(), Vec::new());
    for (count, packet) in Message::parse(file).messages(1).enumerate() {
        assert_eq!(packet.number(10), Some(1));
        assert_eq!(packet.number(13) == Some(1), count == 0, "only the first packet clears what is interned");
        for track in packet.messages(60) {
            let uuid = track.number(1).unwrap();
            let thread = track.messages(4).next().map(|thread| (thread.text(5).unwrap(), thread.number(2).unwrap()));
            let (name, id) = thread.unwrap_or_else(|| (track.text(2).unwrap_or_default(), uuid));
            tracks.insert(uuid, format!("{name}/{id}"));
        }
        for (interned, table) in packet.messages(12).flat_map(|data| data.0).map(|(table, entry)| (entry, table)) {
            let Wire::Bytes(entry) = interned else { panic!("an interned entry is a message") };
            let entry = Message::parse(entry);
            assert_eq!(names.insert((table, entry.number(1).unwrap()), entry.text(2).unwrap()), None);
        }
        for event in packet.messages(11) {
            assert_eq!(packet.number(13), Some(2));
            let phase = ['B', 'E', 'I'][event.number(9).unwrap() as usize - 1];
            let name = event.number(10).map(|iid| names[&(2, iid)].clone()).or(event.text(23)).unwrap_or_default();
            let track = tracks[&event.number(11).unwrap()].clone();
            events.push((phase, packet.number(8).unwrap(), track, name, dictionary(&event, 4, &names)));
        }
    }
    events
}

fn dictionary(owner: &Message<'_>, tag: u64, names: &Interned) -> Value {
    let name = |entry: &Message<'_>| entry.text(10).unwrap_or_else(|| names[&(3, entry.number(1).unwrap())].clone());
    Value::Object(owner.messages(tag).map(|entry| (name(&entry), value(&entry, names))).collect())
}

fn value(annotation: &Message<'_>, names: &Interned) -> Value {
    match *annotation.0.last().unwrap() {
        (2, Wire::Number(truth)) => json!(truth != 0),
        (3 | 7, Wire::Number(number)) => json!(number),
        (4, Wire::Number(number)) => json!(number as i64),
        (5, Wire::Number(bits)) => json!(f64::from_bits(bits)),
        (6, _) => json!(annotation.text(6)),
        (11, _) => dictionary(annotation, 11, names),
        (12, _) => annotation.messages(12).map(|item| value(&item, names)).collect(),
        (tag, _) => panic!("an annotation ends with field {tag}"),
    }
}
