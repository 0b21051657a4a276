//! Builds the files of `corpus/` with and without `#[traced]`, and compares everything that a user could see.
//!
//! In those files each `#[traced]` has a line to itself, so removing it moves no other token.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::PathBuf;
use std::process::{Command, Output};

use crate::toolchain::{Compiler, succeeded};

const RUSTC_LINTS: &str = "-Wunused -Wrust-2018-idioms -Wlet-underscore -Wunused-qualifications -Wunused-results \
    -Wunused-lifetimes -Wsingle-use-lifetimes -Wtrivial-casts -Wunsafe-code -Wmissing-docs -Wunreachable-pub";
const CLIPPY_LINTS: &str = "-Wclippy::pedantic -Wclippy::nursery";

/// What becomes of the attributes in a file.
#[derive(Clone, Copy, Debug)]
enum Attributes {
    Removed,
    WithoutOptions,
    AsWritten,
}

struct Corpus {
    compiler: Compiler,
    source: String,
}

impl Corpus {
    fn open(name: &str) -> Corpus {
        let source = std::fs::read_to_string(format!("tests/attribute/corpus/{name}.rs")).unwrap();
        Corpus { compiler: Compiler::new(false), source }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.compiler.out.path().join(file)
    }

    fn build(&self, attributes: Attributes, tool: &str, options: &str) -> Output {
        let rewrite = |line: &str| match (line.trim_start().strip_prefix("#[traced"), attributes) {
            (None, _) => format!("{line}\n"),
            (Some(_), Attributes::Removed) => "\n".to_owned(),
            (Some(_), Attributes::WithoutOptions) => "#[aftertrace::traced]\n".to_owned(),
            (Some(rest), Attributes::AsWritten) => format!("#[aftertrace::traced{rest}\n"),
        };
        std::fs::write(self.path("corpus.rs"), self.source.lines().map(rewrite).collect::<String>()).unwrap();
        self.compiler.invoke(tool, &self.path("corpus.rs"), "aftertrace", options)
    }

    /// The line, level and code of each warning and error.
    fn diagnostics(&self, attributes: Attributes, tool: &str, options: &str) -> BTreeSet<(usize, String, String)> {
        let output = self.build(attributes, tool, &format!("--emit=metadata --error-format=json {options}"));
        let parse = |line: &str| {
            let message: serde_json::Value = serde_json::from_str(line).unwrap();
            let primary = message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            let code = message["code"]["code"].as_str().or(message["message"].as_str())?;
            Some((primary["line_start"].as_u64()? as usize, message["level"].as_str()?.to_owned(), code.to_owned()))
        };
        String::from_utf8(output.stderr).unwrap().lines().filter_map(parse).collect()
    }

    /// Runs the program that was built last, while recording.
    fn run(&self) -> String {
        let mut program = Command::new(self.path("corpus"));
        program.env("LLVM_PROFILE_FILE", self.path("counts.profraw"));
        program.env("AFTERTRACE_DIR", self.path("dumps")).env("AFTERTRACE_LIVE_DIR", self.path("live"));
        succeeded(program.output().unwrap())
    }

    /// The number and text of each line that ends in a `//~` comment.
    fn annotations(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.source.lines()).filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1)))
    }
}

/// Asserts that `observe` sees the same with the attributes as without them, and returns what it sees.
#[track_caller]
fn assert_unchanged<T: Ord + Debug>(observe: impl Fn(Attributes) -> BTreeSet<T>) -> BTreeSet<T> {
    let expected = observe(Attributes::Removed);
    let differences = [Attributes::WithoutOptions, Attributes::AsWritten].map(|attributes| {
        let seen = observe(attributes);
        let lost = expected.difference(&seen).map(|item| format!("{attributes:?} loses {item:?}\n"));
        lost.chain(seen.difference(&expected).map(|item| format!("{attributes:?} adds {item:?}\n"))).collect::<String>()
    });
    assert!(differences.iter().all(String::is_empty), "{}", differences.concat());
    expected
}

#[test]
#[ignore = "needs clippy, and a build of its own"]
fn rustc_and_clippy_accept_the_same_functions() {
    let corpus = Corpus::open("accepted");
    for (tool, edition) in [("rustc", 2021), ("rustc", 2024), ("clippy-driver", 2024)] {
        let options = format!("--edition={edition} --crate-type=lib {RUSTC_LINTS} {CLIPPY_LINTS}");
        let found = assert_unchanged(|attributes| corpus.diagnostics(attributes, tool, &options));
        assert!(found.iter().all(|(_, level, _)| level == "warning"), "{found:?}");
    }
}

#[test]
#[ignore = "needs clippy, and a build of its own"]
fn rustc_and_clippy_reject_the_same_functions() {
    let corpus = Corpus::open("rejected");
    for tool in ["rustc", "clippy-driver"] {
        // The codes may differ, as when a borrow escapes a closure and not a function.
        let lines = assert_unchanged(|attributes| {
            let found = corpus.diagnostics(attributes, tool, "--edition=2024 --crate-type=lib -Awarnings");
            found.into_iter().map(|(line, ..)| line).collect()
        });
        assert_eq!(lines, corpus.annotations().map(|(line, _)| line).collect());
    }
}

#[test]
#[ignore = "needs clippy, and a build of its own"]
fn rustc_and_clippy_give_the_same_lints() {
    let corpus = Corpus::open("linted");
    let options = format!("--edition=2024 --crate-type=lib --cap-lints=warn {RUSTC_LINTS} {CLIPPY_LINTS}");
    for tool in ["rustc", "clippy-driver"] {
        let found = assert_unchanged(|attributes| corpus.diagnostics(attributes, tool, &options));
        for (line, lint) in corpus.annotations().filter(|(_, lint)| tool != "rustc" || !lint.starts_with("clippy")) {
            assert!(found.contains(&(line, "warning".into(), lint.into())), "{tool} gives no {lint} at line {line}");
        }
    }
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn values_are_dropped_in_the_same_order() {
    let corpus = Corpus::open("drops");
    for edition in [2021, 2024] {
        let logs = assert_unchanged(|attributes| {
            succeeded(corpus.build(attributes, "rustc", &format!("--edition={edition} -Awarnings")));
            corpus.run().lines().map(String::from).collect()
        });
        assert!(logs.len() > 20 && logs.iter().all(|log| log.contains(": ")), "{logs:?}");
    }
}

#[test]
#[ignore = "needs llvm-profdata-19 and llvm-cov-19"]
fn coverage_counts_the_same_lines_and_regions() {
    let corpus = Corpus::open("covered");
    let counts = assert_unchanged(|attributes| {
        succeeded(corpus.build(attributes, "rustc", "--edition=2024 -Awarnings -Cinstrument-coverage"));
        corpus.run();
        let llvm = |tool: &str, arguments: &str| {
            let mut command = Command::new(tool);
            succeeded(command.args(arguments.split(' ')).current_dir(corpus.path("")).output().unwrap())
        };
        llvm("llvm-profdata-19", "merge counts.profraw -o counts.profdata");
        let export = |format| llvm("llvm-cov-19", &format!("export corpus -instr-profile=counts.profdata {format}"));
        let by_line = export("-format=lcov").lines().filter(|line| line.starts_with("DA:")).map(String::from).collect();
        let report: serde_json::Value = serde_json::from_str(&export("-format=text")).unwrap();
        // Each segment is a line, a column, a count, whether the count holds, and whether a region starts there.
        let segments = report["data"][0]["files"][0]["segments"].as_array().unwrap().iter();
        let unreached = segments.filter(|segment| segment[2] == 0 && segment[3] == true && segment[4] == true);
        let places = unreached.map(|segment| [0, 1].map(|index| segment[index].as_u64().unwrap() as usize));
        // A body that runs in a closure has one more region, its opening brace, which shares the signature's count.
        let unreached = places.filter(|&[line, column]| {
            let text = corpus.source.lines().nth(line - 1).unwrap();
            !(text.starts_with("fn ") && column == text.len())
        });
        let unreached = unreached.map(|[line, column]| format!("unreached at {line}:{column}")).collect();
        BTreeSet::<String>::union(&by_line, &unreached).cloned().collect()
    });
    for (line, count) in corpus.annotations() {
        assert!(counts.contains(&format!("DA:{line},{count}")), "line {line} did not run {count} times");
    }
}
