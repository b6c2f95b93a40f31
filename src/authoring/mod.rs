//! Tools for those who write a project: the linter, the formatter, unit tests, and
//! `external_models.yaml`.

mod edit_files;
mod external_models;
mod external_models_text;
mod formatting;
mod lint;
mod lint_rules;
mod unit_tests;

pub use external_models::{ExternalsReport, list_externals};
pub use formatting::{FormatRequest, Formatted, format_files, format_style};
pub use lint::{Linter, Severity, Violation};
pub use unit_tests::{
    NewTest, TestResult, TestStatus, UnitTest, compose_test, find_tests, read_tests,
};
