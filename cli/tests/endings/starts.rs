//! What a start does to the outputs, and what keeps them whole afterwards.

use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use aftertrace::{Builder, WhenFull, traced};

use crate::subjects::{Named, Sandbox, named, say_ready};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![fails_to_start, changes_its_folder, waits_for_its_output];
pub const TESTS: &[Named] = named![
    a_start_that_fails_changes_nothing,
    companion_files_stay_beside_their_output_after_a_change_of_folder,
    a_stop_of_the_whole_process_is_no_stall_of_its_output,
];

fn fails_to_start() {
    println!("{}", aftertrace::try_init().unwrap_err());
}

fn a_start_that_fails_changes_nothing() {
    let cases = [
        ("AFTERTRACE_LIVE_DIR", "file/live", "live file"),
        ("AFTERTRACE_OUT", "out/old.aftertrace,out/new.xray,out/new.ctf,file/last.json", "file/last.json"),
        ("AFTERTRACE_OUT", "out/old.aftertrace,out/new.xray,xray=tcp://127.0.0.1:9", "only heph"),
        ("AFTERTRACE_OUT", "out/old.aftertrace,ctf=.", "a folder of its own"),
    ];
    for (name, value, cause) in cases {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("out")).unwrap();
        ["file", "out/old.aftertrace"].iter().for_each(|name| fs::write(sandbox.path(name), "earlier").unwrap());
        let output = sandbox.run("fails_to_start", &[("AFTERTRACE_OUT", "out/old.aftertrace"), (name, value)]);
        assert!(String::from_utf8_lossy(&output.stdout).contains(cause), "{output:?}");
        assert_eq!((sandbox.files("out").len(), sandbox.files("live").len()), (1, 0), "{value}");
        assert_eq!(fs::read_to_string(sandbox.path("out/old.aftertrace")).unwrap(), "earlier");
    }
}

fn changes_its_folder() {
    #[traced]
    fn serve() {}
    aftertrace::init();
    fs::create_dir("elsewhere").unwrap();
    std::env::set_current_dir("elsewhere").unwrap();
    serve();
}

fn companion_files_stay_beside_their_output_after_a_change_of_folder() {
    let sandbox = Sandbox::new();
    sandbox.run_well("changes_its_folder", &[("AFTERTRACE_OUT", "a.xray,a.cacheray,a.ctf")]);
    assert_eq!(sandbox.files("elsewhere").len(), 0);
    for name in ["a.xray", "a.ctf"] {
        assert!(sandbox.trace(name).lines()[0].ends_with("serve"), "{name}");
    }
}

fn waits_for_its_output() {
    /// Its first write lasts until a while after the test has stopped and continued the process.
    struct Held(fs::File, bool);
    impl Write for Held {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if std::mem::take(&mut self.1) {
                std::thread::sleep(Duration::from_millis(300));
                say_ready();
                eventually("the process is continued", || fs::exists("continued").unwrap());
                std::thread::sleep(Duration::from_millis(200));
            }
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let held = Held(fs::File::create("out.aftertrace").unwrap(), true);
    Builder::new().memory(256 << 10).when_full(WhenFull::Wait).stream(held).init();
    let flusher = spawn("flusher", aftertrace::flush);
    count(0..50_000);
    flusher.join().unwrap().unwrap();
}

fn a_stop_of_the_whole_process_is_no_stall_of_its_output() {
    let sandbox = Sandbox::new();
    let mut subject = sandbox.start("waits_for_its_output", &[]);
    send(subject.0.id(), libc::SIGSTOP);
    std::thread::sleep(Duration::from_millis(5200));
    fs::write(sandbox.path("continued"), "").unwrap();
    send(subject.0.id(), libc::SIGCONT);
    assert!(subject.0.wait().unwrap().success());
    assert!(has_numbers(&sandbox.trace("out.aftertrace"), 0..50_000));
}
