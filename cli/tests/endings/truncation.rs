//! A live file that is cut short under its running program.

use std::fs::File;

use crate::subjects::{Named, Sandbox, named};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![loses_its_live_file];
pub const TESTS: &[Named] = named![a_program_outlives_the_truncation_of_its_live_file];

fn loses_its_live_file() {
    aftertrace::init();
    start_lapping();
    count(0..3);
    aftertrace::flush().unwrap();
    let live_file =
        std::fs::read_dir("live").unwrap().flatten().find(|it| it.path().extension() == Some("live".as_ref()));
    let file = File::options().write(true).open(live_file.unwrap().path()).unwrap();
    variable("SIZES").split(' ').for_each(|size| file.set_len(size.parse().unwrap()).unwrap());
    count(3..100_000);
    println!("done");
    std::process::exit(5);
}

fn a_program_outlives_the_truncation_of_its_live_file() {
    for sizes in ["0", "5000", "0 2097152"] {
        let sandbox = Sandbox::new();
        let variables = [("SIZES", sizes), ("AFTERTRACE_OUT", "out.aftertrace"), SMALL];
        let output = sandbox.run("loses_its_live_file", &variables);
        assert_eq!((status(&output), &*output.stdout), (5, &b"done\n"[..]), "{sizes}: {}", stderr(&output));
        assert_eq!(said(&output), ["the live file was truncated; its records are lost, and recording has stopped"]);
        assert!(kinds(&sandbox).is_empty() && sandbox.files("live").is_empty());
        let streamed = sandbox.trace("out.aftertrace");
        assert!(streamed.catalog.process.pid != 0 && streamed.catalog.damage_count() == 0);
    }
}
