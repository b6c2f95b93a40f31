//! Answers clients' queries from the applied state: the query service with its cache, and
//! Postgres's catalog.

mod empty_queries;
mod pg_catalog;
mod query_tables;
mod served;
mod service;
mod state_tables;

pub use empty_queries::EmptyQueries;
pub use pg_catalog::{PG_SETTINGS, PgCatalog};
pub use query_tables::QUERY_TABLES;
pub use served::ServedEnvironment;
pub use service::{PerspectiveEdit, QueryService, StatementDetails, Submission, sweep_results};
pub use state_tables::STATE_TABLES;
