//! Filters that refuse system calls, as a container or a sandbox sets them up.

use std::ffi::{c_int, c_long};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// Makes `call` fail with `errno` on all threads of this process, now and later.
pub fn refuse(call: c_long, errno: c_int) {
    install(call, None, libc::SECCOMP_RET_ERRNO | errno as u32);
}

/// Makes `call` kill this process.
pub fn kill_for(call: c_long) {
    install(call, None, libc::SECCOMP_RET_KILL_PROCESS);
}

/// As [`refuse`], for `madvise` with this `advice` only.
pub fn refuse_advice(advice: c_int, errno: c_int) {
    install(libc::SYS_madvise, Some(advice as u32), libc::SECCOMP_RET_ERRNO | errno as u32);
}

fn install(call: c_long, third_argument: Option<u32>, action: u32) {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let checks = [Some((0, call as u32)), third_argument.map(|value| (32, value))];
    let mut program = vec![instruction(BPF_RET, action, 0)];
    for (offset, value) in checks.into_iter().flatten() {
        let skip_the_rest = instruction(BPF_JMP | BPF_JEQ, value, program.len() as u8);
        program.splice(..0, [instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0), skip_the_rest]);
    }
    program.push(instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the pointer is to a program of ours, which the kernel copies.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter), 0);
    }
}
