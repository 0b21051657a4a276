use std::fs;

use aftertrace::formats::Format;

use crate::fixtures::{crash, rehash};
use crate::run::Folder;

#[test]
fn a_native_copy_has_the_same_records() {
    let folder = Folder::with(&crash());
    folder.text("convert t.aftertrace -o copy.bin --to native");
    assert_eq!(folder.json_lines("show copy.bin")[1..], folder.json_lines("show t.aftertrace")[1..]);
}

#[test]
fn writes_every_format() {
    let folder = Folder::with(&crash());
    for format in Format::ALL {
        let report = folder.json(&format!("convert t.aftertrace -o {format}.out --to {format}"));
        assert!(report["format"] == format.name() && report["bytes"].as_u64() > Some(0), "{report}");
    }
}

#[test]
fn stats_are_the_same_in_the_formats_that_carry_times() {
    let folder = Folder::with(&rehash());
    let total = |source: &str| folder.json(&format!("stats {source}"))["rows"][0]["total_ns"].clone();
    for name in ["t.xray", "t.ctf", "t.heph"] {
        folder.text(&format!("convert t.aftertrace -o {name}"));
        assert_eq!(total(name), total("t.aftertrace"), "{name}");
    }
    fs::rename(folder.path("t.xray.names"), folder.path("elsewhere")).unwrap();
    assert_eq!(folder.json("stats t.xray --names elsewhere")["rows"][0]["name"], "store::get");
}

#[test]
fn from_names_a_format_whose_ending_misleads() {
    let folder = Folder::with(&crash());
    folder.text("convert t.aftertrace -o memory.trace --to cacheray");
    assert!(folder.failure("show memory.trace").1.contains("name that with --from"));
    assert!(folder.text("show memory.trace --from cacheray").contains("write 8 bytes at 0x1000, atomic"));
}

#[test]
fn says_what_the_format_could_not_carry() {
    let folder = Folder::with(&crash());
    let omitted = &folder.json("convert t.aftertrace -o t.cacheray")["omitted"][0];
    let line = format!("could not carry everything: {} {}", omitted["count"], omitted["what"].as_str().unwrap());
    let words = folder.words("convert t.aftertrace -o t.cacheray");
    assert!(words.replace(',', "").contains(&line.replace(',', "")), "{words}");
}

#[test]
fn never_writes_over_its_source() {
    let folder = Folder::with(&crash());
    let before = fs::read(folder.path("t.aftertrace")).unwrap();
    fs::hard_link(folder.path("t.aftertrace"), folder.path("link.json")).unwrap();
    fs::hard_link(folder.path("t.aftertrace"), folder.path("x.xray.names")).unwrap();
    folder.text("convert t.aftertrace -o t.ctf");
    for arguments in [
        "convert t.aftertrace -o ./t.aftertrace",
        "convert . -o t.aftertrace",
        "convert t.aftertrace -o link.json",
        "convert t.aftertrace -o x.xray",
        "convert t.aftertrace -o . --to ctf",
        "convert t.ctf -o t.ctf",
        "convert t.ctf -o t.ctf/inside.json",
        "flame t.aftertrace -o link.json",
    ] {
        let (status, message) = folder.failure(arguments);
        assert!(status == 2 && message.contains("would damage the source"), "{arguments}: {message}");
    }
    assert_eq!(fs::read(folder.path("t.aftertrace")).unwrap(), before);
}

#[test]
fn a_bad_source_leaves_the_destination_alone() {
    let folder = Folder::new();
    fs::write(folder.path("bad.aftertrace"), "this is no trace at all, whatever its name says").unwrap();
    fs::write(folder.path("out.json"), "precious").unwrap();
    let (status, message) = folder.failure("convert bad.aftertrace -o out.json");
    assert!(status == 1 && message.contains("cannot read bad.aftertrace"), "{message}");
    assert_eq!(fs::read_to_string(folder.path("out.json")).unwrap(), "precious");
}
