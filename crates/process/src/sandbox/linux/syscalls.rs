//! The seccomp filter. A refused call fails with `EPERM`.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::sandbox::Enforcement;

/// The Landlock versions that first govern truncation and connecting to a Unix socket's path.
const ABI_TRUNCATE: i32 = 3;
pub(super) const ABI_UNIX_SOCKETS: i32 = 9;

const ALWAYS_REFUSED: &[i64] = &[
    // Makes sockets without the calls that are filtered here.
    libc::SYS_io_uring_setup,
    // The kernel's keyrings hold credentials.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
];

/// Without a namespace, these reach the memory and queues of the host's processes.
const SHARED_WITH_HOST: &[i64] = &[
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// An argument's index and a test on its low 32 bits.
type ArgumentTest = (u8, SeccompCmpOp, i32);

pub(super) fn filter(enforcement: Enforcement) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};

    let Enforcement { landlock_abi: abi, namespaces, .. } = enforcement;
    let mut refused = Refused::default();
    refused.always(ALWAYS_REFUSED);
    if !namespaces {
        refused.always(SHARED_WITH_HOST);
    }

    let mut families = vec![libc::AF_NETLINK];
    if enforcement.localhost {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if enforcement.unix_sockets {
        families.push(libc::AF_UNIX);
    }
    if abi < ABI_UNIX_SOCKETS {
        // A datagram can be sent to any path without `connect`, which alone the supervisor sees.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            refused.when(libc::SYS_socketpair, [(1, MaskedEq(0xf), kind)])?;
            refused.when(libc::SYS_socket, [(0, Eq, libc::AF_UNIX), (1, MaskedEq(0xf), kind)])?;
        }
    }
    if enforcement.supervised {
        // TCP Fast Open connects without `connect` too.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            refused.when(call, [(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)])?;
        }
        // Once ours is gone, a command's own supervisor would be asked in its place.
        let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        refused.when(libc::SYS_seccomp, [(1, MaskedEq(listener), listener as i32)])?;
    }
    refused.when(libc::SYS_socket, families.into_iter().map(|family| (0, Ne, family)))?;
    refused.when(libc::SYS_socketpair, [(0, Ne, libc::AF_UNIX)])?;

    if abi < ABI_TRUNCATE {
        // These empty a file without opening it for writing, which is all that Landlock then checks.
        refused.always(&[libc::SYS_truncate, libc::SYS_openat2]);
        for mode in [libc::O_RDONLY, libc::O_RDWR | libc::O_WRONLY] {
            let truncates = |index| [(index, MaskedEq(libc::O_TRUNC as u64 | 3), libc::O_TRUNC | mode)];
            refused.when(libc::SYS_openat, truncates(2))?;
            #[cfg(target_arch = "x86_64")]
            refused.when(libc::SYS_open, truncates(1))?;
        }
    }

    // No limit of another process may be set, nor the one by which the guard knows its descendants.
    let locks = libc::RLIMIT_LOCKS as i32;
    refused.when(libc::SYS_setrlimit, [(0, Eq, locks)])?;
    for test in [(0, Ne, 0), (1, Eq, locks)] {
        let sets = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
        refused.0.entry(libc::SYS_prlimit64).or_default().push(SeccompRule::new(vec![condition(test)?, sets])?);
    }

    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(refused.0, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(refuse_x32().into_iter().chain(BpfProgram::try_from(filter)?).collect())
}

#[derive(Default)]
struct Refused(BTreeMap<i64, Vec<SeccompRule>>);

impl Refused {
    fn always(&mut self, calls: &[i64]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    fn when(&mut self, call: i64, all: impl IntoIterator<Item = ArgumentTest>) -> Result<(), BackendError> {
        let rule = SeccompRule::new(all.into_iter().map(condition).collect::<Result<_, _>>()?)?;
        self.0.entry(call).or_default().push(rule);
        Ok(())
    }
}

fn condition((index, comparison, value): ArgumentTest) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
}

/// x86-64 offers every call under a second number, which seccompiler's check of the architecture lets through.
fn refuse_x32() -> [sock_filter; 3] {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 0x4000_0000, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ]
}
