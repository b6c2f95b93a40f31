//! What has become of each file of a source since it was recorded.

use std::collections::{HashMap, HashSet};

use crate::engine::{EarlierFiles, Engine};
use crate::error::Result;
use crate::snapshot::{FileStamp, SourceRead};

/// So many files that have gone are remembered one by one, and older ones only by their times.
const GONE_FILES_KEPT: usize = 1000;

/// One source's files as they are now, compared with those that were recorded.
#[derive(Clone, Default)]
pub struct SourceListing {
    pub files: Vec<(FileStamp, FileStatus)>,
    pub gone: Vec<FileStamp>,
}

/// What has happened to a file. The stamp in a variant is the recorded one.
#[derive(Clone)]
pub enum FileStatus {
    Same,
    New,
    Grown(FileStamp),
    Rewritten(FileStamp),
    /// Renamed, where the path gives the rows values. Any other renamed file is `Same`.
    Moved(FileStamp),
}

impl FileStatus {
    pub fn rewritten(&self) -> Option<&FileStamp> {
        if let Self::Rewritten(old) = self {
            Some(old)
        } else {
            None
        }
    }
}

impl SourceListing {
    pub fn read(engine: &Engine, source: &SourceRead) -> Result<Self> {
        let listed = match engine.sources.stamps(&source.paths) {
            Ok(listed) => listed,
            Err(error) if error.is_missing_file() => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(Self::compare(engine, source, listed))
    }

    pub fn compare(engine: &Engine, source: &SourceRead, listed: Vec<FileStamp>) -> Self {
        let mut known: HashMap<&str, &FileStamp> = source
            .files
            .iter()
            .map(|file| (file.path.as_str(), file))
            .collect();
        let mut files = Vec::with_capacity(listed.len());
        for file in listed {
            files.push(match known.remove(file.path.as_str()) {
                None => (file, FileStatus::New),
                Some(old) if old.has_same_content(&file) => {
                    (file.with_contents_of(old), FileStatus::Same)
                }
                Some(old) if engine.sources.has_only_grown(old, &file) => {
                    (file, FileStatus::Grown(old.clone()))
                }
                Some(old) => (file, FileStatus::Rewritten(old.clone())),
            });
        }
        let gone = source
            .files
            .iter()
            .filter(|file| known.contains_key(file.path.as_str()))
            .cloned()
            .collect();
        Self { files, gone }
    }

    pub fn changed(&self) -> impl Iterator<Item = &(FileStamp, FileStatus)> {
        self.files
            .iter()
            .filter(|(_, status)| !matches!(status, FileStatus::Same))
    }

    pub fn is_unchanged(&self) -> bool {
        self.gone.is_empty() && self.changed().next().is_none()
    }

    /// Pairs each new file with one that has gone and had the same content: it was only renamed.
    pub fn follow_moves(&mut self, has_path_columns: bool) {
        for (file, status) in self
            .files
            .iter_mut()
            .filter(|(_, status)| matches!(status, FileStatus::New))
        {
            if let Some(old) = take_same(&mut self.gone, file) {
                *file = file.clone().with_contents_of(&old);
                *status = if has_path_columns {
                    FileStatus::Moved(old)
                } else {
                    FileStatus::Same
                };
            }
        }
    }
}

impl EarlierFiles {
    /// These files, without what they have gained by growing.
    pub fn of(files: Vec<(FileStamp, FileStatus)>) -> Self {
        let mut earlier = Self::default();
        for (file, status) in files {
            match status {
                FileStatus::Grown(old) => earlier.grown.push(old),
                _ => earlier.paths.push(file.path),
            }
        }
        earlier
    }
}

/// Removes from `files` the one with the content of `wanted`, and returns it.
pub fn take_same(files: &mut Vec<FileStamp>, wanted: &FileStamp) -> Option<FileStamp> {
    let position = files
        .iter()
        .position(|file| file.content.is_some() && file.content == wanted.content)?;
    Some(files.remove(position))
}

/// The files that `before` had or already lacked, and that `now` has under no name. Those that
/// `is_replaced` accepts do not count. `as_recorded` gives the stamp to keep for each.
pub fn still_gone(
    before: &SourceRead,
    now: &SourceRead,
    is_replaced: impl Fn(&FileStamp) -> bool,
    as_recorded: impl Fn(&FileStamp) -> FileStamp,
) -> Vec<FileStamp> {
    let paths: HashSet<_> = now.files.iter().map(|file| &file.path).collect();
    let missing = before
        .files
        .iter()
        .filter(|file| !paths.contains(&file.path) && !is_replaced(file));
    let is_back = is_among(&now.files);
    let mut gone = before
        .gone
        .iter()
        .chain(missing)
        .filter(|file| !is_back(file))
        .map(as_recorded)
        .collect();
    forget_oldest(&mut gone);
    gone
}

/// Tells whether one of `files` has a file's content.
pub fn is_among<'f>(files: impl IntoIterator<Item = &'f FileStamp>) -> impl Fn(&FileStamp) -> bool {
    let contents: HashSet<_> = files.into_iter().filter_map(|file| file.content).collect();
    move |file| {
        file.content
            .is_some_and(|content| contents.contains(&content))
    }
}

/// Folds the oldest files into the next one, until no more than `GONE_FILES_KEPT` are left.
pub fn forget_oldest(gone: &mut Vec<FileStamp>) {
    while gone.len() > GONE_FILES_KEPT {
        let oldest = gone.remove(0);
        gone[0].time = oldest
            .time
            .zip(gone[0].time)
            .map(|(oldest, next)| oldest.hull(next));
        gone[0].content = None;
        gone[0].ids = None;
    }
}
