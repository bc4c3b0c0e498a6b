/// Whether this process ignores SIGHUP, as one that `nohup` started does. Listening for the signal would undo that.
#[allow(unsafe_code)]
pub fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
