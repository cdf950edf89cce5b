//! What a broker needs of the process that it runs in.

use std::io;

use tokio::runtime::{Builder, Runtime};

use crate::config::ServerSettings;

/// Also raises the process's soft limit on open files.
pub fn runtime(given: &ServerSettings) -> io::Result<Runtime> {
    raise_file_limit();
    match given.threads.map_or(1, usize::from) {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

/// The usual soft limit of 1,024 is for programs that use `select`.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        /// macOS reports no hard limit, but refuses a soft one above this.
        const OPEN_MAX: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: current.map(|current| current.max(maximum.unwrap_or(OPEN_MAX))), maximum },
        );
    }
}
