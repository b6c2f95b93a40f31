//! Every built-in audit passes and fails where it should, in every dialect.

use crate::project::Project;

const ROWS: &str = "SELECT * FROM (VALUES
    (1, 10, 20, 'ab', 'a@b.io', 'https://b.io/x', 'GET', '123e4567-e89b-42d3-a456-426614174000', 'x', 'p', 7),
    (2, 20, 30, 'cde', 'c@d.io', 'ftp://d.io', 'PUT', '123E4567-E89B-42D3-A456-426614174001', 'x', 'p', NULL),
    (3, 30, 40, '', NULL, NULL, NULL, NULL, 'y', 'q', NULL),
    (4, 40, 90, 'fg', NULL, NULL, NULL, NULL, 'y', 'q', NULL)
  ) AS t(id, low, high, s, email, url, verb, uuid, a, b, rare)";

/// Each audit with arguments under which it passes, and with some under which it fails.
const CASES: [(&str, &str, &str); 38] = [
    (
        "forall",
        "criteria := (id > 0, low < high OR id = 9)",
        "criteria := (id > 0, id < 4)",
    ),
    (
        "forall",
        "criteria := (id < 4), condition := a = 'x' OR id = 3",
        "criteria := id < 4, condition := a = 'y'",
    ),
    ("number_of_rows", "threshold := 3", "threshold := 4"),
    (
        "not_null",
        "columns := (id, s)",
        "columns := (id, rare + 1)",
    ),
    (
        "at_least_one",
        "column := rare",
        "column := rare, condition := id > 1",
    ),
    (
        "not_null_proportion",
        "column := rare, threshold := 0.75",
        "column := rare, threshold := 0.7",
    ),
    ("not_constant", "column := a", "column := rare"),
    ("unique_values", "columns := [id, s]", "columns := (id, a)"),
    (
        "unique_combination_of_columns",
        "columns := (a, id)",
        "columns := (a, b)",
    ),
    (
        "accepted_values",
        "column := verb, is_in := ('GET', 'PUT')",
        "column := verb, is_in := ['GET']",
    ),
    (
        "accepted_values",
        "column := verb, is_in := ('GET', 'PUT', NULL)",
        "column := id, is_in := (1, 2, NULL)",
    ),
    (
        "accepted_range",
        "column := CAST(rare AS FLOAT8), min_v := 0",
        "column := CAST('NaN' AS FLOAT8) + id, min_v := 0",
    ),
    (
        "mean_in_range",
        "column := CAST(id AS FLOAT8), min_v := 0",
        "column := CAST('NaN' AS FLOAT8) + id, min_v := 0",
    ),
    (
        "not_accepted_values",
        "column := a, is_in := ('z')",
        "column := id, is_in := (0, 4)",
    ),
    (
        "sequential_values",
        "column := low, interval := 10",
        "column := low",
    ),
    (
        "accepted_range",
        "column := id, min_v := 1, max_v := 4",
        "column := id, max_v := 4, inclusive := false",
    ),
    (
        "accepted_range",
        "column := rare, min_v := 7",
        "column := id, min_v := 1 + 1",
    ),
    (
        "mutually_exclusive_ranges",
        "lower_bound_column := low, upper_bound_column := high",
        "lower_bound_column := id, upper_bound_column := low",
    ),
    ("not_empty_string", "column := a", "column := s"),
    (
        "string_length_equal",
        "column := verb, v := 3",
        "column := s, v := 2",
    ),
    (
        "string_length_between",
        "column := s, min_v := 0, max_v := 3",
        "column := s, min_v := 1",
    ),
    ("valid_uuid", "column := uuid", "column := s"),
    ("valid_email", "column := email", "column := url"),
    ("valid_url", "column := url", "column := email"),
    ("valid_http_method", "column := verb", "column := a"),
    (
        "match_regex_pattern_list",
        r"column := url, patterns := ('^\w+s:', 'io$')",
        "column := url, patterns := ('^h')",
    ),
    (
        "not_match_regex_pattern_list",
        "column := s, patterns := ('z', '^b')",
        "column := s, patterns := ('z', 'b')",
    ),
    (
        "match_like_pattern_list",
        "column := verb, patterns := ('G%', '_UT')",
        "column := verb, patterns := ('G%')",
    ),
    (
        "not_match_like_pattern_list",
        "column := s, patterns := ('b%')",
        "column := s, patterns := ('z', '%b')",
    ),
    (
        "mean_in_range",
        "column := id, min_v := 2.5, max_v := 3",
        "column := id, min_v := 2.5, inclusive := false",
    ),
    (
        "stddev_in_range",
        "column := id, min_v := 1.29, max_v := 1.3",
        "column := id, max_v := 1.29",
    ),
    (
        "z_score",
        "column := high, threshold := 1.45",
        "column := high, threshold := 1.44",
    ),
    (
        "kl_divergence",
        "column := a, target_column := a, threshold := 0",
        "column := a, target_column := b, threshold := 9",
    ),
    // Shares of 3/4 and 1/4 against 1/2 and 1/2 give ln(3) / 4.
    (
        "kl_divergence",
        "column := id > 1, target_column := id > 2, threshold := 0.275",
        "source_column := id > 1, target_column := id > 2, threshold := 0.274",
    ),
    (
        "chi_square",
        "column := a, target_column := b, critical_value := 4",
        "column := a, target_column := b, critical_value := 3.9",
    ),
    (
        "chi_square",
        "column_a := a, column_b := b, critical_value := 3.9",
        "column_a := a, column_b := id % 2, critical_value := 0.1",
    ),
    ("not_null", "columns := id", "columns := rare"),
    (
        "unique_values",
        "columns := (rare), condition := rare IS NOT NULL",
        "columns := (rare)",
    ),
];

#[test]
fn each_built_in_audit_finds_its_own_fault_and_no_other() {
    let project = Project::empty();
    let mut expected = Vec::new();
    for dialect in ["duckdb", "postgres", "datafusion"] {
        for (index, (audit, passes, fails)) in CASES.iter().enumerate() {
            // Only the second is told not to block, so the plan fails if the first does.
            let audits = format!("{audit}({passes}), {audit}_non_blocking({fails})");
            let name = format!("{dialect}.m{index}");
            let model = format!(
                "MODEL (name {name}, dialect {dialect}, audits ({audits}));\nSELECT * FROM x.rows"
            );
            project.write(format!("models/{name}.sql"), model);
            expected.push(format!("the audit {audit} failed on {name}:"));
        }
    }
    project.write(
        "models/rows.sql",
        format!("MODEL (name x.rows, kind FULL);\n{ROWS}"),
    );
    let ended = project.call("plan @2026-01-02 --auto-apply");
    assert_eq!(ended.status, Some(0), "{}", ended.err);
    expected.retain(|warning| !ended.err.contains(warning));
    assert_eq!(expected, [""; 0]);
}
