//! What only a run of the compiler shows: errors, other editions, other crates, and `--cfg aftertrace_off`.

use crate::toolchain::{Compiler, succeeded};

#[test]
fn misuse_gets_one_clear_error() {
    trybuild::TestCases::new().compile_fail("tests/attribute/errors/*.rs");
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn twenty_four_async_functions_nest_and_are_send_in_another_crate() {
    let compiler = Compiler::new(false);
    let size = |options: &str| -> usize {
        succeeded(compiler.compile("chain", &format!("--edition=2024 --crate-type=lib{options}")));
        compiler.run("chain_user", "--edition=2024 --extern=chain").trim().parse().unwrap()
    };
    let (untraced, traced) = (size(""), size(" --cfg=traced"));
    let parameters = size_of::<(u64, [u8; 256])>();
    assert!(untraced > 24 * 1024 && traced > untraced);
    assert!((traced - untraced) / 24 <= parameters + 80, "{untraced} bytes became {traced}");
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn older_editions_keep_their_rules() {
    let compiler = Compiler::new(false);
    for edition in ["2018", "2021"] {
        assert_eq!(compiler.run("edition", &format!("--edition={edition} -Dwarnings")), "1 2 b 4\n");
    }
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn compiled_out_code_is_that_of_no_attribute() {
    let compiler = Compiler::new(true);
    let instructions = |options: &str| -> Vec<String> {
        let options = format!("--edition=2024 --crate-type=lib --emit=asm -O -Dwarnings{options}");
        succeeded(compiler.compile("compiled_out", &options));
        let assembly = std::fs::read_to_string(compiler.out.path().join("compiled_out.s")).unwrap();
        let is_instruction = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
        assembly.lines().filter(is_instruction).map(String::from).collect()
    };
    let untraced = instructions("");
    assert!(untraced.len() > 10);
    assert_eq!(instructions(" --cfg=traced"), untraced);
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn the_dependency_can_be_renamed() {
    for off in [false, true] {
        let file = "tests/attribute/programs/renamed.rs".as_ref();
        let options = "--edition=2024 --crate-type=lib --emit=metadata -Dwarnings";
        succeeded(Compiler::new(off).invoke("rustc", file, "recorder", options));
    }
}

#[test]
#[ignore = "needs rustc, and a build of its own"]
fn a_macro_that_nests_the_body_draws_no_lint() {
    let compiler = Compiler::new(false);
    succeeded(compiler.compile("nesting", "--edition=2024 --crate-type=proc-macro"));
    let options = "--edition=2024 --crate-type=lib --emit=metadata --extern=nesting -Dwarnings";
    succeeded(compiler.compile("nesting_user", options));
}

/// These messages quote the compiler, whose wording changes, so only their places and our own words are compared.
#[test]
#[ignore = "needs rustc, and a build of its own"]
fn type_errors_point_at_the_users_code() {
    let output = Compiler::new(false).compile("mistakes", "--edition=2024 --crate-type=lib --error-format=json");
    let mut errors: Vec<(u64, String)> = Vec::new();
    for line in String::from_utf8(output.stderr).unwrap().lines() {
        let message: serde_json::Value = serde_json::from_str(line).unwrap();
        let primary = message["spans"].as_array().unwrap().iter().find(|span| span["is_primary"] == true);
        if let Some(span) = primary.filter(|_| message["level"] == "error") {
            errors.push((span["line_start"].as_u64().unwrap(), message["rendered"].as_str().unwrap().to_owned()));
        }
    }
    errors.sort();
    let lines = (1..).zip(include_str!("programs/mistakes.rs").lines());
    let expected: Vec<_> = lines.filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1))).collect();
    let mut places: Vec<u64> = errors.iter().map(|(line, _)| *line).collect();
    places.dedup();
    assert_eq!(places, expected.iter().map(|(line, _)| *line).collect::<Vec<_>>(), "{errors:#?}");
    for (place, words) in expected {
        assert!(errors.iter().any(|(line, text)| *line == place && text.contains(words)), "no `{words}` at {place}");
    }
}
