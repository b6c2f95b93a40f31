//! Starts the tests' processes so that none outlives them, even if a test fails or the tests are
//! killed.

use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};

/// To be used in place of `Command::new`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove("RUST_LOG");
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, unix::WATCHDOG.id() as i32);
    command
}

/// A process that is killed when it is dropped.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let child = command.spawn();
        Self(child.unwrap_or_else(|cause| {
            panic!("cannot start {}: {cause}", command.get_program().display())
        }))
    }

    /// `name` is as in `TERM`.
    pub fn signal(&self, name: &str) {
        assert!(
            command("sh")
                .args(["-c", &format!("kill -{name} {}", self.id())])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};
    use std::sync::LazyLock;
    use std::time::Duration;

    use tokio::signal::unix::{SignalKind, signal};

    use super::{Running, command};

    /// Leads the process group of all children, and kills it when its input ends, as that does with
    /// this process.
    pub static WATCHDOG: LazyLock<Child> = LazyLock::new(|| {
        catch_interrupts();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "read line; kill -KILL 0"])
            .process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });

    /// A script's background job ignores SIGINT, and its children would too. One that is caught is
    /// not handed down.
    fn catch_interrupts() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let mut interrupts = runtime
            .block_on(async { signal(SignalKind::interrupt()) })
            .unwrap();
        std::thread::spawn(move || {
            runtime.block_on(interrupts.recv());
            std::process::exit(130)
        });
    }

    /// It runs itself as a second process, with SIGINT ignored, and kills that.
    #[test]
    fn a_child_can_be_interrupted_and_does_not_outlive_killed_tests() {
        if std::env::var_os("VULCAN_AWAIT_KILL").is_some() {
            let interrupted = command("sh").args(["-c", "kill -INT $$"]).status().unwrap();
            assert_eq!(interrupted.code(), None);
            command("sh")
                .args(["-c", "sleep 600 & echo started >&2; wait"])
                .status()
                .unwrap();
            return;
        }
        let mut tests = command("sh");
        tests
            .args(["-c", "trap '' INT; exec \"$0\" a_child_can_be_interrupted"])
            .arg(std::env::current_exe().unwrap());
        let mut tests = Running::start(
            tests
                .env("VULCAN_AWAIT_KILL", "1")
                .stdout(Stdio::null())
                .stderr(Stdio::piped()),
        );
        let mut lines = BufReader::new(tests.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        assert!(lines.any(|line| line == "started"));
        drop(tests);
        // The pipe ends only once all who share it are gone.
        let (sender, ended) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(lines.count()));
        assert_eq!(ended.recv_timeout(Duration::from_secs(120)), Ok(0));
    }
}
