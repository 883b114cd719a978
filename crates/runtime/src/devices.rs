//! The program that keeps a container from all but Docker's default devices.

use overply_sys::process::BpfInstruction;

/// null, zero, full, random, urandom, tty and ptmx.
const CHARACTER_DEVICES: [(i32, i32); 7] = [(1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 2)];
const PSEUDO_TERMINAL_MAJOR: i32 = 136;

/// Allows creating any node, and opening the listed ones.
pub(crate) fn program() -> Vec<BpfInstruction> {
    const LOAD_WORD: u8 = 0x61;
    const SHIFT_RIGHT: u8 = 0x77;
    const AND: u8 = 0x57;
    const SET: u8 = 0xb7;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const SKIP_IF_EQUAL: u8 = 0x15;
    const EXIT: u8 = 0x95;
    const ACCESS_MKNOD: i32 = 1;
    const KIND_CHARACTER: i32 = 2;
    // Registers; the first holds the kernel's `struct bpf_cgroup_dev_ctx`.
    let (verdict, context, access, kind, major, minor) = (0, 1 << 4, 2, 3, 4, 5);
    let op = |code, registers, offset, immediate| BpfInstruction { code, registers, offset, immediate };
    let exit = op(EXIT, 0, 0, 0);
    let mut program = vec![
        op(LOAD_WORD, access | context, 0, 0),
        op(SHIFT_RIGHT, access, 0, 16),
        op(LOAD_WORD, kind | context, 0, 0),
        op(AND, kind, 0, 0xffff),
        op(LOAD_WORD, major | context, 4, 0),
        op(LOAD_WORD, minor | context, 8, 0),
        op(SET, verdict, 0, 1),
        op(SKIP_UNLESS_EQUAL, access, 1, ACCESS_MKNOD),
        exit,
        op(SKIP_IF_EQUAL, kind, 2, KIND_CHARACTER),
        op(SET, verdict, 0, 0),
        exit,
        op(SKIP_UNLESS_EQUAL, major, 1, PSEUDO_TERMINAL_MAJOR),
        exit,
    ];
    for (allowed_major, allowed_minor) in CHARACTER_DEVICES {
        program.push(op(SKIP_UNLESS_EQUAL, major, 2, allowed_major));
        program.extend([op(SKIP_UNLESS_EQUAL, minor, 1, allowed_minor), exit]);
    }
    program.extend([op(SET, verdict, 0, 0), exit]);
    program
}
