//! Each record is on the processor that the trace says, however the thread finds that out.

use aftertrace::trace::{Datum, Kind};

use crate::subjects::{Named, Sandbox, named};

pub const SUBJECTS: &[Named] = named![moves_between_processors];
pub const TESTS: &[Named] = named![a_move_to_another_processor_is_recorded];

const MOVES: usize = 200;

fn moves_between_processors() {
    aftertrace::try_init().unwrap();
    // SAFETY: a `cpu_set_t` is plain bits, and each pointer is to one of ours.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&allowed), &raw mut allowed), 0);
        let processors = (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed));
        for cpu in processors.take(2).cycle().take(MOVES) {
            let mut only: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut only);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&only), &raw const only), 0);
            aftertrace::event!("on", cpu);
        }
    }
}

fn a_move_to_another_processor_is_recorded() {
    for rseq in ["glibc.pthread.rseq=1", "glibc.pthread.rseq=0"] {
        let sandbox = Sandbox::new();
        sandbox
            .run_well("moves_between_processors", &[("GLIBC_TUNABLES", rseq), ("AFTERTRACE_DUMP_AT_EXIT", "always")]);
        let (trace, mut processor, mut events) = (sandbox.only_trace("dumps"), None, 0);
        for record in trace.records.iter() {
            if let Kind::Cpu { cpu } = record.kind {
                processor = Some(Datum::Uint(cpu.into()));
            } else {
                assert_eq!(record.fields.get(0), processor, "event {events} with {rseq}");
                events += 1;
            }
        }
        assert_eq!(events, MOVES);
    }
}
