//! A seccomp filter that refuses what Docker's default profile refuses.
//!
//! It is assembled here because seccompiler handles one architecture per filter and kills 32-bit programs.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// Calls that fail with EPERM, where the architecture has them.
const REFUSED: &str = "\
    _sysctl acct add_key afs_syscall bdflush bpf clock_settime clock_settime64 create_module delete_module \
    fanotify_init finit_module fsconfig fsmount fsopen fspick get_kernel_syms get_mempolicy getpmsg init_module \
    io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl \
    lookup_dcookie lsm_get_self_attr lsm_list_modules lsm_set_self_attr mbind migrate_pages mount mount_setattr \
    move_mount move_pages nfsservctl open_by_handle_at open_tree pciconfig_iobase pciconfig_read pciconfig_write \
    perf_event_open pidfd_getfd pivot_root process_madvise putpmsg query_module quotactl quotactl_fd reboot \
    request_key security set_mempolicy set_mempolicy_home_node setdomainname sethostname setns settimeofday \
    stime swapoff swapon sysfs syslog tuxcall umount umount2 unshare uselib userfaultfd ustat vhangup vm86 \
    vm86old vserver";

/// `removexattrat`. Later calls are unknown to this filter and fail as they would on an older kernel.
const NEWEST_CALL: u32 = 466;
/// Linux, 32-bit Linux, their variants that report kernel 2.6, and the query.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];
/// The kernel's cryptography, and the way to a hypervisor.
pub(crate) const REFUSED_FAMILIES: [i32; 2] = [libc::AF_ALG, libc::AF_VSOCK];
/// `SYS_SOCKET`, as the first argument of `socketcall`.
const SOCKETCALL_SOCKET: u32 = 1;
const NEW_NAMESPACES: i32 = libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

struct Architecture {
    audit_id: u32,
    number_of: fn(&str) -> Option<u32>,
    /// Calls outside the common numbering.
    private_calls: &'static [u32],
}

macro_rules! architecture {
    ($audit_id:literal, $table:ident, $private_calls:expr) => {
        Architecture {
            audit_id: $audit_id,
            number_of: |name| name.parse::<syscalls::$table::Sysno>().ok().map(|call| call.id() as u32),
            private_calls: &$private_calls,
        }
    };
}

#[cfg(target_arch = "x86_64")]
const ARCHITECTURES: &[Architecture] =
    &[architecture!(0xc000_003e, x86_64, []), architecture!(0x4000_0003, x86, [])];
#[cfg(target_arch = "aarch64")]
const ARCHITECTURES: &[Architecture] = &[
    architecture!(0xc000_00b7, aarch64, []),
    architecture!(0x4000_0028, arm, [0xf_0001, 0xf_0002, 0xf_0005]),
];
#[cfg(target_arch = "riscv64")]
const ARCHITECTURES: &[Architecture] = &[architecture!(0xc000_00f3, riscv64, [])];

/// Whether a call that was handed over is the one called `name`.
pub(crate) fn is_call(call: &libc::seccomp_data, name: &str) -> bool {
    ARCHITECTURES
        .iter()
        .any(|known| known.audit_id == call.arch && (known.number_of)(name) == Some(call.nr as u32))
}

pub(crate) fn filter(hands_over_syncs: bool) -> Vec<sock_filter> {
    let mut filter = vec![load(ARCHITECTURE)];
    for architecture in ARCHITECTURES {
        filter.extend(when(BPF_JEQ, architecture.audit_id, &rules(architecture, hands_over_syncs)));
    }
    filter.push(fail(libc::ENOSYS));
    filter
}

fn rules(architecture: &Architecture, hands_over_syncs: bool) -> Vec<sock_filter> {
    let allow = statement(BPF_RET, libc::SECCOMP_RET_ALLOW);
    let refuse = fail(libc::EPERM);
    let on = |name, body: &[sock_filter]| {
        (architecture.number_of)(name).map(|number| when(BPF_JEQ, number, body)).unwrap_or_default()
    };
    let by_argument = |test, values: &[u32], action| {
        let cases = values.iter().flat_map(|value| when(test, *value, &[action]));
        [load(FIRST_ARGUMENT)].into_iter().chain(cases).chain([allow]).collect::<Vec<_>>()
    };
    let hand_over = statement(BPF_RET, libc::SECCOMP_RET_USER_NOTIF);
    let personalities = PERSONALITIES.map(|value| when(BPF_JEQ, value, &[allow])).concat();

    let mut rules = vec![load(NUMBER)];
    rules.extend(architecture.private_calls.iter().flat_map(|number| when(BPF_JEQ, *number, &[allow])));
    rules.extend(when(BPF_JGT, NEWEST_CALL, &[fail(libc::ENOSYS)]));
    // A filter cannot read the flags of clone3; C libraries then fall back to clone.
    rules.extend(on("clone3", &[fail(libc::ENOSYS)]));
    rules.extend(on("clone", &by_argument(BPF_JSET, &[NEW_NAMESPACES as u32], refuse)));
    rules.extend(on("socket", &by_argument(BPF_JEQ, &REFUSED_FAMILIES.map(|family| family as u32), refuse)));
    rules.extend(on("socketcall", &by_argument(BPF_JEQ, &[SOCKETCALL_SOCKET], hand_over)));
    if hands_over_syncs {
        rules.extend(["sync", "syncfs"].iter().flat_map(|name| on(name, &[hand_over])));
    }
    rules.extend(on("personality", &[vec![load(FIRST_ARGUMENT)], personalities, vec![refuse]].concat()));
    rules.extend(REFUSED.split(' ').flat_map(|name| on(name, &[refuse])));
    rules.push(allow);
    rules
}

/// Runs `body` if the loaded word passes `test`. A conditional jump spans at most 255 instructions.
fn when(test: u32, value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let jump = |jt, jf| sock_filter { code: (BPF_JMP | test) as u16, jt, jf, k: value };
    match u8::try_from(body.len()) {
        Ok(length) => [&[jump(0, length)], body].concat(),
        Err(_) => [&[jump(1, 0), statement(BPF_JMP | libc::BPF_JA, body.len() as u32)], body].concat(),
    }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn fail(errno: i32) -> sock_filter {
    statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
