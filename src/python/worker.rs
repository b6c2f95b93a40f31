//! One interpreter, and the frames on its pipes: a tag, a length of eight bytes, and JSON or one
//! Arrow IPC stream.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::PythonSetup;
use crate::error::{Code, Error, Result};

/// Whatever the interpreter prints before this line is not ours.
const GREETING: &[u8] = b"vulcan worker\n";
const JSON: u8 = b'J';
const ARROW: u8 = b'A';
/// A child of the worker can keep the pipe open, so its end is also looked for this often.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

macro_rules! modules {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("vulcan_worker/", $name, ".py")))),*]
    };
}

/// Each module after those that it imports.
pub static PACKAGE: LazyLock<String> = LazyLock::new(|| {
    let modules = modules!(
        "channel" "dates" "values" "frames" "contexts" "api" "importer" "sources" "analysis"
        "header" "faults" "io_audit" "discover" "calls" "config_py" "serve"
    );
    serde_json::json!(modules).to_string()
});

pub enum Frame {
    Json(Vec<u8>),
    Rows(Vec<RecordBatch>),
}

pub struct Worker {
    process: Child,
    /// When it closes, the worker's watchdog ends whatever the worker started.
    input: ChildStdin,
    frames: Receiver<(u8, Vec<u8>)>,
}

impl Worker {
    pub fn start(setup: &PythonSetup) -> Result<Self> {
        let interpreter = setup.find_interpreter()?;
        let mut command = Command::new(&interpreter);
        command
            .args([
                "-u",
                "-c",
                include_str!("boot.py"),
                &PACKAGE.len().to_string(),
            ])
            .current_dir(&setup.root)
            // SQL is hashed, so that which is made from a set must come out the same each time.
            .env("PYTHONHASHSEED", "0")
            .envs(&*setup.env_vars);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = started.map_err(|cause| Error::io("start", &interpreter, cause))?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (input, output) = pipes.ok_or_else(|| Error::bug("the Python worker has no pipes"))?;
        // With no room in between, a model that yields faster than we write has to wait.
        let (sender, frames) = sync_channel(0);
        let mut worker = Self {
            process,
            input,
            frames,
        };
        let reading = std::thread::Builder::new().spawn(move || read_frames(output, &sender));
        reading.map_err(|cause| Error::io("listen to", &interpreter, cause))?;
        worker.write(&[PACKAGE.as_bytes()])?;
        Ok(worker)
    }

    pub fn if_alive(mut self) -> Option<Self> {
        matches!(self.process.try_wait(), Ok(None)).then_some(self)
    }

    pub fn send(&mut self, message: &serde_json::Value) -> Result<()> {
        self.write_frame(JSON, message.to_string().as_bytes())
    }

    pub fn send_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        stream.write(batch)?;
        self.write_frame(ARROW, &stream.into_inner()?)
    }

    /// `None` once the deadline has passed.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Frame>> {
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            match self.frames.recv_timeout(POLL_INTERVAL) {
                Ok((ARROW, bytes)) => {
                    let batches =
                        StreamReader::try_new(&bytes[..], None)?.collect::<Result<_, _>>()?;
                    return Ok(Some(Frame::Rows(batches)));
                }
                Ok((_, bytes)) => return Ok(Some(Frame::Json(bytes))),
                Err(RecvTimeoutError::Timeout) if matches!(self.process.try_wait(), Ok(None)) => {}
                Err(_) => return Err(self.exit_error()),
            }
        }
        Ok(None)
    }

    fn write_frame(&mut self, tag: u8, payload: &[u8]) -> Result<()> {
        self.write(&[&[tag], &(payload.len() as u64).to_le_bytes(), payload])
    }

    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        parts
            .iter()
            .try_for_each(|part| self.input.write_all(part))
            .map_err(|_| self.exit_error())
    }

    /// The pipes close a moment before the process has its status.
    fn exit_error(&mut self) -> Error {
        let status = (0..100).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            self.process.try_wait().ok()?
        });
        let how = status.map_or("it closed its pipes".to_owned(), |status| {
            status.to_string()
        });
        Error::new(
            Code::Unavailable,
            format!("the Python worker ended before it was done ({how})"),
        )
        .hint("if it printed no cause above, it crashed or was killed, perhaps for lack of memory")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn read_frames(output: ChildStdout, frames: &SyncSender<(u8, Vec<u8>)>) -> std::io::Result<()> {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while line != GREETING {
        line.clear();
        if output.read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
    }
    loop {
        let mut head = [0; 9];
        output.read_exact(&mut head)?;
        let [tag, length @ ..] = head;
        let length = u64::from_le_bytes(length);
        let mut payload = Vec::new();
        let is_whole = output.by_ref().take(length).read_to_end(&mut payload)? as u64 == length;
        if !is_whole || frames.send((tag, payload)).is_err() {
            return Ok(());
        }
    }
}
