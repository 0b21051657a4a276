//! An output is replaced whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use aftertrace::formats::Format;
use aftertrace::trace::{Datum, Kind};

use crate::fixtures::{crash, function, rehash};
use crate::run::Folder;
use crate::traces::Trace;

/// Every file and folder under `folder`, hidden ones too.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    found
}

fn hidden(folder: &Folder) -> Vec<PathBuf> {
    let is_hidden = |path: &PathBuf| path.file_name().unwrap().as_encoded_bytes().starts_with(b".");
    fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().path()).filter(is_hidden).collect()
}

/// A folder with a good output in every format, and `long.aftertrace`, whose conversion takes a while.
fn with_good_outputs() -> Folder {
    let folder = Folder::with(&crash());
    for format in Format::ALL {
        folder.text(&format!("convert t.aftertrace -o {format}.out --to {format}"));
    }
    let access = crash().records.iter().map(|record| record.kind).find(|kind| matches!(kind, Kind::Write(_)));
    let mut long = Trace::new();
    let (thread, site) = (long.thread("main"), function(&mut long, "step", &["number"]));
    for number in 0..100_000 {
        long.enter(10 * number, thread, site, &[Datum::Uint(number)]);
        long.push(10 * number + 1, thread, access.unwrap(), &[]);
        long.exit(10 * number + 2, thread, site);
    }
    folder.save("long.aftertrace", &long);
    folder
}

#[test]
fn a_failed_write_changes_nothing() {
    let folder = with_good_outputs();
    let before = contents(&folder.path(""));
    for format in Format::ALL {
        // Writes fail beyond the limit on a file's size, as they do on a full disk.
        let script =
            format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" convert long.aftertrace -o {format}.out --to {format}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_aftertrace")]).current_dir(folder.path(""));
        let message = String::from_utf8(shell.output().unwrap().stderr).unwrap();
        assert!(message.contains(&format!("cannot write {format}.out")), "{format}: {message}");
        assert!(contents(&folder.path("")) == before, "{format}");
    }
}

#[test]
fn a_signal_changes_nothing() {
    let folder = with_good_outputs();
    let before = contents(&folder.path(""));
    for (format, signal) in Format::ALL.iter().flat_map(|format| [(format, libc::SIGTERM), (format, libc::SIGKILL)]) {
        let mut command = folder.command(&format!("convert long.aftertrace -o {format}.out --to {format}"));
        let earlier = hidden(&folder);
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        while !hidden(&folder).iter().any(|area| !earlier.contains(area) && area.join("output").exists()) {
            assert_eq!(child.try_wait().unwrap(), None, "{format} was never seen unfinished");
            std::thread::yield_now();
        }
        // SAFETY: `kill` has no preconditions, and the child has not been waited for.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().signal(), Some(signal), "{format}");
        // What a kill leaves is removed by the next conversion.
        let left = hidden(&folder);
        assert_eq!(left.len(), usize::from(signal == libc::SIGKILL), "{format}");
        let mut after = contents(&folder.path(""));
        after.retain(|path, _| !left.iter().any(|area| path.starts_with(area)));
        assert!(after == before, "{format}, signal {signal}");
    }
}

#[test]
fn links_and_permissions_stay() {
    let folder = Folder::with(&crash());
    folder.save("new.aftertrace", &rehash());
    fs::create_dir(folder.path("real")).unwrap();
    for name in ["t.xray", "t.ctf"] {
        let real = folder.path("real").join(name);
        symlink(Path::new("real").join(name), folder.path(name)).unwrap();
        folder.text(&format!("convert t.aftertrace -o {name}"));
        fs::set_permissions(&real, Permissions::from_mode(0o750)).unwrap();
        folder.text(&format!("convert new.aftertrace -o {name}"));
        assert!(folder.path(name).is_symlink());
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o750);
        assert_eq!(folder.json(&format!("stats {name}"))["rows"][0]["name"], "store::get");
    }
    assert_eq!(fs::read_dir(folder.path("real")).unwrap().count(), 2);
    // Only root may write a read-only file.
    fs::set_permissions(folder.path("t.xray"), Permissions::from_mode(0o400)).unwrap();
    let may_write = fs::File::options().write(true).open(folder.path("t.xray")).is_ok();
    assert_eq!(folder.command("convert t.aftertrace -o t.xray").output().unwrap().status.success(), may_write);
}

#[test]
fn a_ctf_folder_keeps_what_is_not_the_traces() {
    let folder = Folder::with(&crash());
    folder.save("new.aftertrace", &rehash());
    folder.text("convert t.aftertrace -o deep/t.ctf");
    fs::write(folder.path("deep/t.ctf/.notes"), "mine").unwrap();
    folder.text("convert new.aftertrace -o deep/t.ctf");
    folder.text("convert new.aftertrace -o fresh.ctf");
    assert_eq!(fs::read_to_string(folder.path("deep/t.ctf/.notes")).unwrap(), "mine");
    assert_eq!(folder.json_lines("show deep/t.ctf")[1..], folder.json_lines("show fresh.ctf")[1..]);
    fs::write(folder.path("deep/t.ctf/notes"), "mine").unwrap();
    assert!(folder.failure("convert t.aftertrace -o deep/t.ctf").1.contains("notes is not part of a CTF trace"));
}

#[test]
fn pipes_and_descriptors_are_written_in_place() {
    let folder = Folder::with(&crash());
    folder.text("convert t.aftertrace -o t.json");
    let (expected, pipe) = (fs::read_to_string(folder.path("t.json")).unwrap(), folder.path("pipe.json"));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    folder.text("convert t.aftertrace -o pipe.json");
    assert!(folder.path("pipe.json").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), expected);

    let redirected = fs::File::options().read(true).write(true).create_new(true).open(folder.path("log")).unwrap();
    let mut command = folder.command("convert t.aftertrace -o /dev/fd/2 --to chrome");
    assert!(command.stderr(redirected.try_clone().unwrap()).output().unwrap().status.success());
    assert_eq!(std::io::read_to_string(redirected).unwrap(), expected);
}
