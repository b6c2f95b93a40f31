//! Tools for those who write a project: the linter, the formatter, unit tests, and `external_models.yaml`.

mod edit_files;
mod external_models;
mod formatting;
mod lint;
mod unit_tests;

pub use external_models::{Listing, list_externals};
pub use formatting::{FormatRequest, Formatted, format_files, format_style};
pub use lint::{Linter, Severity, Violation};
pub use unit_tests::{NewTest, Status, TestResult, UnitTest, compose_test, find_tests, read_tests};
