//! Compiles per-call rules into one seccomp program.
//!
//! Our own check of the architecture comes first, since seccompiler's would kill a 32-bit program with no record. Then
//! come the fixed errors, and last the rules that need the listener, for which seccompiler has no action. Those are a
//! binary search, because the kernel runs the program for every call's number when it is installed.

use std::collections::BTreeMap;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::core::filter::calls::{ARCHITECTURE, Fixed, LAST_KNOWN, X32};
use crate::core::sys::Instruction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Allow,
    Notify,
    /// With 0, the call does nothing and succeeds.
    Fail(i32),
}

/// A test of one argument. All but `IsHigh` look at its low 32 bits, which is all that the kernel reads of an `int`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Test {
    Is(usize, u32),
    IsHigh(usize, u32),
    HasAny(usize, u32),
    Neither(usize, u32, u32),
    /// The argument under a mask, and the value.
    Masked(usize, u32, u32),
}

/// Cases of which the first whose tests all hold decides. A call that meets none is allowed.
pub(super) type Cases = Vec<(Vec<Test>, Action)>;

const NUMBER: u32 = 0;
const ARCH: u32 = 4;

const fn low(argument: usize) -> u32 {
    16 + 8 * argument as u32
}

fn statement(code: u32, value: u32) -> Instruction {
    Instruction { code: code as u16, if_true: 0, if_false: 0, value }
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> Instruction {
    Instruction { code: (BPF_JMP | test | BPF_K) as u16, if_true, if_false, value }
}

fn load(offset: u32) -> Instruction {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn give(action: Action) -> Instruction {
    let value = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Notify => libc::SECCOMP_RET_USER_NOTIF,
        Action::Fail(error) => libc::SECCOMP_RET_ERRNO | error as u32,
    };
    statement(BPF_RET | BPF_K, value)
}

/// Calls of another architecture or interface get `foreign`, and those above the last known one get `ENOSYS`.
pub(super) fn compile(
    fixed: &[&Fixed],
    calls: &BTreeMap<u32, Cases>,
    foreign: Action,
) -> Result<Vec<Instruction>, BackendError> {
    let mut program = vec![load(ARCH), jump(BPF_JEQ, ARCHITECTURE, 1, 0), give(foreign), load(NUMBER)];
    // A tracer skips a call by setting its number to -1.
    program.extend([jump(BPF_JGT, LAST_KNOWN as u32, 0, 4), jump(BPF_JEQ, u32::MAX, 2, 0), jump(BPF_JSET, X32, 0, 1)]);
    program.extend([give(foreign), give(Action::Fail(libc::ENOSYS))]);
    for rows in fixed.chunk_by(|a, b| a.error == b.error) {
        program.extend(fail(rows)?);
    }
    program.push(load(NUMBER));

    // Neighbouring numbers with the same code share a range.
    let mut ranges = vec![(0, vec![give(Action::Allow)])];
    for (&number, cases) in calls {
        for (first, code) in [(number, decide(cases)), (number + 1, vec![give(Action::Allow)])] {
            ranges.pop_if(|(start, _)| *start == first);
            if ranges.last().is_none_or(|(_, last)| *last != code) {
                ranges.push((first, code));
            }
        }
    }
    program.extend(search(&ranges));
    Ok(program)
}

/// Code that gives these rows' one error, and runs on into what follows for every other call.
fn fail(rows: &[&Fixed]) -> Result<Vec<Instruction>, BackendError> {
    let (mut rules, mut error) = (BTreeMap::new(), 0);
    for row in rows {
        let conditions = row.when.iter().map(|&(argument, mask, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(mask.into()), value.into())
        });
        let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
        let rule = (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
        rules.entry(row.number).or_insert_with(Vec::new).extend(rule);
        error = row.error as u32;
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let code = BpfProgram::try_from(SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(error),
        architecture,
    )?)?;
    let adapt = |(step, left): (&seccompiler::sock_filter, u32)| {
        let step = Instruction { code: step.code, if_true: step.jt, if_false: step.jf, value: step.k };
        if step == give(Action::Allow) { statement(BPF_JMP | BPF_JA, left) } else { step }
    };
    Ok(code.iter().zip((0..code.len() as u32).rev()).map(adapt).collect())
}

fn search(ranges: &[(u32, Vec<Instruction>)]) -> Vec<Instruction> {
    if let [(_, code)] = ranges {
        return code.clone();
    }
    let (lower, upper) = ranges.split_at(ranges.len() / 2);
    let (boundary, below) = (upper[0].0, search(lower));
    let branch = match u8::try_from(below.len()) {
        Ok(distance) => vec![jump(BPF_JGE, boundary, distance, 0)],
        Err(_) => vec![jump(BPF_JGE, boundary, 0, 1), statement(BPF_JMP | BPF_JA, below.len() as u32)],
    };
    [branch, below, search(upper)].concat()
}

fn decide(cases: &Cases) -> Vec<Instruction> {
    let mut code = Vec::new();
    for (tests, action) in cases {
        // Built from its end, so that each failed test knows how far the next case is.
        let mut case = vec![give(*action)];
        for test in tests.iter().rev() {
            let skip = case.len() as u8;
            let check = match *test {
                Test::Is(argument, value) => vec![load(low(argument)), jump(BPF_JEQ, value, 0, skip)],
                Test::IsHigh(argument, value) => vec![load(low(argument) + 4), jump(BPF_JEQ, value, 0, skip)],
                Test::HasAny(argument, bits) => vec![load(low(argument)), jump(BPF_JSET, bits, 0, skip)],
                Test::Neither(argument, a, b) => {
                    vec![load(low(argument)), jump(BPF_JEQ, a, skip + 1, 0), jump(BPF_JEQ, b, skip, 0)]
                }
                Test::Masked(argument, mask, value) => {
                    vec![load(low(argument)), statement(BPF_ALU | BPF_AND | BPF_K, mask), jump(BPF_JEQ, value, 0, skip)]
                }
            };
            case.splice(0..0, check);
        }
        code.extend(case);
        if tests.is_empty() {
            return code;
        }
    }
    code.push(give(Action::Allow));
    code
}

#[cfg(test)]
pub(super) fn run(program: &[Instruction], architecture: u32, number: u32, arguments: [u64; 6]) -> Action {
    let (mut next, mut held) = (0, 0);
    loop {
        let Instruction { code, if_true, if_false, value } = program[next];
        let branch = |holds: bool| usize::from(if holds { if_true } else { if_false });
        next += 1;
        match u32::from(code) {
            code if code == BPF_LD | BPF_W | BPF_ABS => {
                held = match value {
                    NUMBER => number,
                    ARCH => architecture,
                    _ => (arguments[(value as usize - 16) / 8] >> (value % 8 * 8)) as u32,
                }
            }
            code if code == BPF_ALU | BPF_AND => held &= value,
            code if code == BPF_JMP | BPF_JA => next += value as usize,
            code if code == BPF_JMP | BPF_JEQ => next += branch(held == value),
            code if code == BPF_JMP | BPF_JGE => next += branch(held >= value),
            code if code == BPF_JMP | BPF_JGT => next += branch(held > value),
            code if code == BPF_JMP | BPF_JSET => next += branch(held & value != 0),
            _ if value == libc::SECCOMP_RET_ALLOW => return Action::Allow,
            _ if value == libc::SECCOMP_RET_USER_NOTIF => return Action::Notify,
            _ => return Action::Fail((value & 0xffff) as i32),
        }
    }
}
