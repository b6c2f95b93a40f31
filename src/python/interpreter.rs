//! Which Python a project uses.

use std::path::{Path, PathBuf};

use super::PythonSetup;
use crate::error::{Error, Result};

const IN_AN_ENVIRONMENT: &str = if cfg!(windows) {
    "Scripts/python.exe"
} else {
    "bin/python"
};

impl PythonSetup {
    /// The config's, else that of the active environment, else that of one in the project, else
    /// `python3`. Links are not followed, since a virtual environment is told by the path that
    /// starts it.
    pub(super) fn find_interpreter(&self) -> Result<PathBuf> {
        let variable = |name: &str| self.env_vars.get(name).filter(|value| !value.is_empty());
        let on_path = |name: &str| {
            let mut candidates = std::env::split_paths(variable("PATH")?)
                .map(|folder| self.root.join(folder).join(name));
            candidates.find(|path| path.is_file())
        };
        let inside = |folder: &Path| {
            Some(self.root.join(folder).join(IN_AN_ENVIRONMENT)).filter(|path| path.is_file())
        };
        if let Some(named) = &self.interpreter {
            let as_path = Some(self.root.join(named)).filter(|path| path.is_file());
            return as_path
                .or_else(|| inside(named.as_ref()))
                .or_else(|| on_path(named))
                .ok_or_else(|| {
                    Error::not_found(format!(
                        "there is no Python at `{named}`, which the config names"
                    ))
                    .hint("install Python 3.9 or later there, or mend `python: {interpreter: ...}`")
                });
        }
        // A shell is often in conda's base environment without anyone having chosen it.
        let folders = [
            variable("VIRTUAL_ENV").map(String::as_str),
            Some(".venv"),
            Some("venv"),
        ];
        let mut folders = folders
            .into_iter()
            .flatten()
            .chain(variable("CONDA_PREFIX").map(String::as_str));
        folders
            .find_map(|folder| inside(folder.as_ref()))
            .or_else(|| on_path("python3"))
            .ok_or_else(|| {
                Error::not_found("the project has Python code, and there is no `python3` to run it")
                    .hint(
                        "install Python 3.9 or later, or name it in config.yaml: \
                         `python: {interpreter: PATH}`",
                    )
            })
    }
}
