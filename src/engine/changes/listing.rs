//! What has become of each file of a source since it was recorded.

use std::collections::HashMap;

use crate::engine::Engine;
use crate::error::Result;
use crate::snapshot::{FileStamp, SourceRead};

/// One source's files as they are, beside its record.
#[derive(Default)]
pub struct Listing {
    /// Each with what it was before, unless it is new.
    pub files: Vec<(FileStamp, Fate)>,
    pub gone: Vec<FileStamp>,
}

pub enum Fate {
    Same,
    New,
    Grown(FileStamp),
    Rewritten(FileStamp),
    /// To another path, where the path gives its rows values.
    Moved(FileStamp),
}

impl Listing {
    pub fn of(engine: &Engine, source: &SourceRead) -> Result<Self> {
        let listed =
            engine.stamps(&source.paths).or_else(|error| error.is_missing_file().then(Vec::new).ok_or(error))?;
        Ok(Self::compare(engine, source, listed))
    }

    pub fn compare(engine: &Engine, source: &SourceRead, listed: Vec<FileStamp>) -> Self {
        let mut known: HashMap<&str, &FileStamp> = source.files.iter().map(|file| (file.path.as_str(), file)).collect();
        let mut files = Vec::with_capacity(listed.len());
        for file in listed {
            files.push(match known.remove(file.path.as_str()) {
                None => (file, Fate::New),
                Some(old) if old.has_same_content(&file) => {
                    (FileStamp { time: old.time, rows: old.rows.clone(), ..file }, Fate::Same)
                }
                Some(old) if engine.has_only_grown(old, &file) => (file, Fate::Grown(old.clone())),
                Some(old) => (file, Fate::Rewritten(old.clone())),
            });
        }
        let gone = source.files.iter().filter(|file| known.contains_key(file.path.as_str())).cloned().collect();
        Self { files, gone }
    }

    pub fn changed(&self) -> impl Iterator<Item = &(FileStamp, Fate)> {
        self.files.iter().filter(|(_, fate)| !matches!(fate, Fate::Same))
    }

    pub fn is_unchanged(&self) -> bool {
        self.gone.is_empty() && self.changed().next().is_none()
    }

    /// A file that has only been given another name is the same file.
    pub fn follow_moves(&mut self, has_path_columns: bool) {
        for (file, fate) in self.files.iter_mut().filter(|(_, fate)| matches!(fate, Fate::New)) {
            if let Some(old) = take_same(&mut self.gone, file) {
                (file.time, file.rows) = (old.time, old.rows.clone());
                *fate = if has_path_columns { Fate::Moved(old) } else { Fate::Same };
            }
        }
    }
}

pub fn take_same(files: &mut Vec<FileStamp>, wanted: &FileStamp) -> Option<FileStamp> {
    let position = files.iter().position(|file| file.content.is_some() && file.content == wanted.content)?;
    Some(files.remove(position))
}
