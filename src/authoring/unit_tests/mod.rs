//! Unit tests: a model's query is run on rows that the test gives, and compared with rows that it
//! expects.
//!
//! Nothing here reads the state or a stored table.

mod compare;
mod data;
pub mod file;
mod run;
mod values;
mod write;

use std::collections::BTreeMap;

pub use compare::Difference;
pub use file::{find_tests, read_tests};
use serde::Serialize;
pub use write::{NewTest, compose_test};

use crate::error::{Error, Problem};
use crate::name::ModelName;
use crate::sql::macros::Value;
use crate::time::TimeSpec;

pub struct UnitTest {
    pub name: String,
    pub file: String,
    pub line: usize,
    pub model: ModelName,
    description: Option<String>,
    inputs: BTreeMap<ModelName, data::TestData>,
    /// By the name of a CTE, or by none for the whole query.
    outputs: Vec<(Option<String>, data::TestData)>,
    vars: Vars,
}

#[derive(Default)]
struct Vars {
    start: Option<TimeSpec>,
    end: Option<TimeSpec>,
    execution_time: Option<TimeSpec>,
    others: BTreeMap<String, Value>,
}

#[derive(Serialize)]
pub struct TestResult {
    pub name: String,
    pub file: String,
    pub line: usize,
    pub model: ModelName,
    pub description: Option<String>,
    pub status: TestStatus,
    pub differences: Vec<Difference>,
    /// Why the test could not be run.
    #[serde(serialize_with = "problems")]
    pub errors: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TestStatus {
    Passed,
    Failed,
    /// Its model does not exist, or is not enabled.
    Skipped,
}

impl TestResult {
    /// Each thing that is wrong, under the test's name. Diffs show at most `rows` rows.
    pub fn failure(&self, rows: usize) -> Option<Error> {
        let title = format!("the test {} failed", self.name);
        let differences = self.differences.iter().map(|difference| {
            let about = self
                .description
                .iter()
                .flat_map(|text| text.trim().lines())
                .map(|line| format!("{line}\n"));
            Error::invalid(format!("{title}: {}", difference.summary(&self.model)))
                .at_line(self.line)
                .in_file(&self.file, "")
                .detail(about.collect::<String>() + &difference.table(rows))
        });
        let errors = self.errors.clone().map(|error| {
            error
                .context(&title)
                .at_line(self.line)
                .in_file(&self.file, "")
        });
        Error::all(differences.chain(errors)).err()
    }
}

fn problems<S: serde::Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error
        .as_ref()
        .map_or::<&[Problem], _>(&[], Error::problems)
        .serialize(to)
}
