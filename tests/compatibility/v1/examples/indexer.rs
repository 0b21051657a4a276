//! Indexes the words of all text files under a folder on several threads, and prints the most widespread ones.
//!
//! ```text
//! indexer [FOLDER] [--threads N] [--passes N] [--die]
//! ```
//!
//! With `--die` it is killed halfway, as by the kernel's out-of-memory killer: no destructor or handler gets to run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io, thread};

use aftertrace::{event, scope, traced};

struct Options {
    folder: PathBuf,
    threads: usize,
    passes: usize,
    die: bool,
}

/// How often each word occurs in one file.
type Counts<'a> = HashMap<&'a str, u32>;

/// For each word, the files that have it, and how often.
#[derive(Default)]
struct Index {
    postings: HashMap<String, Vec<(usize, u32)>>,
}

#[traced]
impl Index {
    #[traced(args(file, words = counts.len()))]
    fn add(&mut self, file: usize, counts: &Counts<'_>, die: bool) {
        if die {
            get_killed();
        }
        for (&word, &count) in counts {
            match self.postings.get_mut(word) {
                Some(files) => files.push((file, count)),
                None => drop(self.postings.insert(word.to_owned(), vec![(file, count)])),
            }
        }
    }

    fn most_widespread(&self, count: usize) -> Vec<(&str, usize)> {
        let mut words: Vec<_> = self.postings.iter().map(|(word, files)| (word.as_str(), files.len())).collect();
        words.sort_unstable_by_key(|&(word, files)| (std::cmp::Reverse(files), word));
        words.truncate(count);
        words
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    aftertrace::init();
    let options = parse_options().ok_or("usage: indexer [FOLDER] [--threads N] [--passes N] [--die]")?;
    let mut files = Vec::new();
    find_files(&options.folder, &mut files)?;
    let mut index = Index::default();
    for pass in 0..options.passes {
        let _pass = scope!("pass", pass);
        index = build_index(&files, &options);
    }
    println!("{} files, {} different words", files.len(), index.postings.len());
    for (word, files) in index.most_widespread(5) {
        println!("{files:6} files have `{word}`");
    }
    Ok(())
}

fn parse_options() -> Option<Options> {
    let mut options = Options { folder: ".".into(), threads: 4, passes: 1, die: false };
    let mut arguments = std::env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let mut count = || arguments.next()?.to_str()?.parse().ok().filter(|&count| count > 0);
        match argument.to_str() {
            Some("--threads") => options.threads = count()?,
            Some("--passes") => options.passes = count()?,
            Some("--die") => options.die = true,
            Some(flag) if flag.starts_with('-') => return None,
            _ => options.folder = argument.into(),
        }
    }
    Some(options)
}

#[traced(args(folder), err)]
fn find_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if name.as_encoded_bytes().starts_with(b".") || name == "target" {
            continue;
        }
        if kind.is_dir() {
            find_files(&entry.path(), files)?;
        } else if kind.is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
}

#[traced(args(files = files.len(), threads = options.threads))]
fn build_index(files: &[PathBuf], options: &Options) -> Index {
    let (index, next) = (Mutex::default(), AtomicUsize::new(0));
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (file, path) in claimed.map_while(|file| Some((file, files.get(file)?))) {
            index_file(&index, file, path, options.die && file >= files.len() / 2);
        }
    };
    thread::scope(|threads| {
        for worker in 1..=options.threads {
            thread::Builder::new()
                .name(format!("worker-{worker}"))
                .spawn_scoped(threads, work)
                .expect("a thread starts");
        }
    });
    index.into_inner().expect("no worker panicked")
}

#[traced(args(path))]
fn index_file(index: &Mutex<Index>, file: usize, path: &Path, die: bool) {
    let Ok(text) = read_text(path) else { return event!("skipped", path) };
    let counts = count_words(&text);
    let waiting = scope!("wait for the index");
    let mut index = index.lock().expect("no worker panicked");
    drop(waiting);
    index.add(file, &counts, die);
}

#[traced(err)]
fn read_text(path: &Path) -> io::Result<String> {
    fs::read_to_string(path).map(|text| text.to_lowercase())
}

#[traced(args(bytes = text.len()))]
fn count_words(text: &str) -> Counts<'_> {
    let mut counts = Counts::new();
    text.lines().for_each(|line| count_line(line, &mut counts));
    counts
}

#[traced]
fn count_line<'a>(line: &'a str, counts: &mut Counts<'a>) {
    for word in line.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3) {
        *counts.entry(word).or_default() += 1;
    }
}

fn get_killed() -> ! {
    #[cfg(unix)]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::raise(libc::SIGKILL)
    };
    std::process::abort()
}
