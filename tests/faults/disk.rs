//! Runs the real binary on a disk that fails, or loses power, at a chosen call.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use walkdir::WalkDir;

use crate::children;
use crate::project::{Ended, Project};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One call fails.
    Once,
    /// Every call from then on fails.
    Full,
    /// No call is chosen: files can grow only by as many bytes as have been removed.
    NoRoom,
    Kill,
    /// A kill, after which the bytes that were not synced are gone, but every file has its latest
    /// name.
    LoseBytes,
    /// The names that were not synced are gone too.
    LoseAll,
}

pub const FAULTS: [Fault; 5] = [
    Fault::Once,
    Fault::Full,
    Fault::Kill,
    Fault::LoseBytes,
    Fault::LoseAll,
];

pub struct Struck {
    pub ended: Ended,
    /// The call that was hit, unless the command made fewer. Power is then lost after its end.
    pub call: Option<String>,
    pub calls: u64,
}

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = "tests/faults/disk.c";
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("disk.so");
    let draft = library.with_extension(std::process::id().to_string());
    let mut compile = children::command("cc");
    compile.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o",
    ]);
    assert!(compile.arg(&draft).status().unwrap().success());
    std::fs::rename(draft, &library).map(|()| library).unwrap()
});

pub fn strike(project: &Project, line: &str, fault: Fault, at: u64) -> Struck {
    let root = project.path("").components().collect::<PathBuf>();
    let durable = tempfile::tempdir().unwrap();
    let record = |path: &Path| {
        durable
            .path()
            .join(path.metadata().unwrap().ino().to_string())
    };
    for entry in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let content = if entry.file_type().is_dir() {
            entries(entry.path()).into()
        } else {
            std::fs::read(entry.path()).unwrap()
        };
        std::fs::write(record(entry.path()), content).unwrap();
    }
    let action = match fault {
        Fault::Once => "once",
        Fault::Full => "full",
        Fault::NoRoom => "no room",
        _ => "kill",
    };
    let mut command = project.command(line);
    command
        .env("LD_PRELOAD", &*LIBRARY)
        .env("FAULT_ROOT", &root)
        .env("FAULT_DURABLE", durable.path());
    let ended = Ended::of(command.env("FAULT", action).env("FAULT_AT", at.to_string()));
    let home = root.join(".vulcan");
    if fault == Fault::LoseBytes {
        for file in WalkDir::new(&home)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            std::fs::write(
                file.path(),
                std::fs::read(record(file.path())).unwrap_or_default(),
            )
            .unwrap();
        }
    } else if fault == Fault::LoseAll && home.exists() {
        std::fs::remove_dir_all(&home).unwrap();
        let listed = std::fs::read_to_string(record(&root)).unwrap();
        for line in listed.lines().filter(|line| line.ends_with(" .vulcan")) {
            rebuild(&root, line, durable.path());
        }
    }
    let noted = |name| std::fs::read_to_string(durable.path().join(name)).ok();
    let calls = noted("count")
        .and_then(|count| count.split(' ').next()?.parse().ok())
        .unwrap_or(0);
    Struck {
        ended,
        call: noted("fault"),
        calls,
    }
}

/// As `disk.c` writes them.
fn entries(folder: &Path) -> String {
    let line = |entry: std::fs::DirEntry| {
        let about = entry.metadata().unwrap();
        format!(
            "{} {} {}\n",
            about.ino(),
            u8::from(about.is_dir()),
            entry.file_name().display()
        )
    };
    std::fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .map(line)
        .collect()
}

fn rebuild(folder: &Path, entry: &str, durable: &Path) {
    let [inode, is_folder, name] = entry.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{entry}")
    };
    let path = folder.join(name);
    let content = std::fs::read(durable.join(inode)).unwrap_or_default();
    if is_folder == "0" {
        return std::fs::write(path, content).unwrap();
    }
    std::fs::create_dir(&path).unwrap();
    for entry in String::from_utf8(content).unwrap().lines() {
        rebuild(&path, entry, durable);
    }
}
