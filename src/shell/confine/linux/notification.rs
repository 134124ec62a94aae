//! seccomp_unotify(2): a filter that stops a system call until a listener answers it.

use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use seccompiler::BpfProgram;

/// Stands for the first call of a 32-bit program, whose calls have other numbers.
pub const FOREIGN_PROGRAM_STARTS: libc::c_long = -2;

/// The x32 ABI shares x86-64's id, and sets this bit in each number.
pub const X32: libc::c_long = 0x4000_0000;

#[derive(Debug, Clone, Copy)]
pub struct SystemCall {
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// A system call that waits.
#[derive(Debug, Clone, Copy)]
pub struct Notification {
    id: u64,
    /// The thread that made it.
    pub thread: u32,
    pub call: SystemCall,
}

pub enum NotificationAnswer {
    /// The kernel carries the call out. It reads the caller's memory anew, so a check of that can be outrun.
    Continue,
    /// The call returns 0.
    Done,
    /// The call returns a copy of this descriptor. If that cannot have the given `number`, the call is carried out.
    Descriptor { descriptor: OwnedFd, close_on_exec: bool, number: Option<u32> },
}

pub struct NotificationListener(OwnedFd);

impl NotificationListener {
    /// Installs `filter` on this thread and all that it starts. Fails if an earlier filter has a listener.
    pub fn install(filter: &BpfProgram) -> io::Result<Self> {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: `program` describes `filter`, whose instructions have the kernel's layout and outlive the call.
            match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) }
            {
                // SAFETY: the call returned a new descriptor, which nothing else owns.
                descriptor @ 0.. => Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })),
                _ => Err(io::Error::last_os_error()),
            }
        };
        // From Linux 5.19, a signal no longer interrupts a call that the listener has taken.
        let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // From Linux 6.6, the caller hands its CPU straight to the listener, and gets it back.
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(listener.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Ok(listener)
    }

    /// Whether a call can be let through, which needs Linux 5.5.
    pub fn can_continue(&self) -> bool {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut to_nobody = libc::seccomp_notif_resp { id: 0, val: 0, error: 0, flags };
        // SAFETY: this is the request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut to_nobody) != Err(Errno::INVAL) }
    }

    /// Whether a call can be answered with a descriptor, which needs Linux 5.14.
    pub fn can_hand_over(&self) -> bool {
        let (flags, srcfd) = (libc::SECCOMP_ADDFD_FLAG_SEND as u32, self.0.as_raw_fd() as u32);
        let mut to_nobody = libc::seccomp_notif_addfd { id: 0, flags, srcfd, newfd: 0, newfd_flags: 0 };
        // SAFETY: this is the request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut to_nobody) == Err(Errno::NOENT) }
    }

    /// Waits for a call. False once no thread has the filter any more.
    pub fn wait(&self) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        while poll(&mut polled, None).is_err() {}
        !polled[0].revents().contains(PollFlags::HUP)
    }

    /// For when the listener is readable. `None` if the caller was interrupted meanwhile.
    pub fn receive(&self) -> Option<Notification> {
        const IS_64_BIT: u32 = 0x8000_0000;
        // SAFETY: it holds only integers, and the kernel insists on zeros.
        let mut received: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this is the request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut received) }.ok()?;
        let libc::seccomp_data { nr, arch, args: arguments, .. } = received.data;
        let is_native = arch & IS_64_BIT != 0 && libc::c_long::from(nr) & X32 == 0;
        let number = if is_native { nr.into() } else { FOREIGN_PROGRAM_STARTS };
        Some(Notification { id: received.id, thread: received.pid, call: SystemCall { number, arguments } })
    }

    /// False once the caller has been killed.
    pub fn is_waiting(&self, call: &Notification) -> bool {
        let mut id = call.id;
        // SAFETY: this is the request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) != Err(Errno::NOENT) }
    }

    /// If the answer cannot be given, as on an older kernel or to a process with too many files, the call fails.
    pub fn answer(&self, call: &Notification, answer: Result<NotificationAnswer, Errno>) {
        let respond = |error: i32, flags: libc::c_ulong| {
            let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: -error, flags: flags as u32 };
            // SAFETY: this is the request's type.
            unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
        };
        let answered = answer.and_then(|answer| match answer {
            NotificationAnswer::Continue => respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
            NotificationAnswer::Done => respond(0, 0),
            NotificationAnswer::Descriptor { descriptor, close_on_exec, number } => {
                let at_number = if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD } else { 0 };
                let mut addition = libc::seccomp_notif_addfd {
                    id: call.id,
                    flags: (libc::SECCOMP_ADDFD_FLAG_SEND | at_number) as u32,
                    srcfd: descriptor.as_raw_fd() as u32,
                    newfd: number.unwrap_or(0),
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                // SIGCHLD must not interrupt the handing over.
                let _blocked = BlockedSignals::all();
                // SAFETY: this is the request's type.
                match unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) } {
                    Err(_) if number.is_some() => respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
                    added => added,
                }
            }
        });
        if let Err(error) = answered {
            let _ = respond(error.raw_os_error(), 0);
        }
    }

    /// # Safety
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        // SAFETY: by this function's contract.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, ptr::from_mut(argument)) } {
            0.. => Ok(()),
            _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}

impl AsFd for NotificationListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Keeps signals from this thread until it is dropped.
pub struct BlockedSignals(MaybeUninit<libc::sigset_t>);

impl BlockedSignals {
    pub fn all() -> Self {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: the first call fills the set that the second reads.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        }
        Self(before)
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: `all` has filled the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.0.as_ptr(), ptr::null_mut()) };
    }
}
