//! Dimensions with many keys in no order, from which one may leave while others come.

use redb::{ReadableDatabase, ReadableTableMetadata, TableDefinition};

use crate::project::Project;

const MODEL: &str = "MODEL (name s.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
SELECT day, sum(price) AS total FROM read_csv('orders/*.csv') JOIN read_csv('products.csv') USING (product)
WHERE day BETWEEN @start_date AND @end_date GROUP BY day";

fn id(number: u32) -> String {
    blake3::hash(&number.to_le_bytes()).to_hex()[..32].to_owned()
}

fn export(project: &Project, products: impl Iterator<Item = u32>, price: u32) {
    let rows: String = products
        .map(|number| format!("{},{price}\n", id(number)))
        .collect();
    project.write("products.csv", format!("product,price\n{rows}"));
}

/// Products 7 and 8 are sold, and after the janitor has been a late order for 7 comes.
fn shop() -> Project {
    let project = Project::empty();
    project.write("models/daily.sql", MODEL);
    project.write(
        "orders/1.csv",
        format!("product,day\n{},2026-01-01\n{},2026-01-01\n", id(7), id(8)),
    );
    export(&project, 0..3000, 10);
    project.ok("plan @2026-01-02 --auto-apply");
    export(&project, 0..4000, 10);
    project.ok("run @2026-01-03");
    project.ok("janitor --ignore-ttl");
    project.write(
        "orders/late.csv",
        format!("product,day\n{},2026-01-01\n", id(7)),
    );
    project
}

#[test]
fn a_key_that_leaves_takes_no_stored_rows_along() {
    let project = shop();
    export(&project, (0..8000).filter(|number| *number != 8), 10);
    let ended = project.call("run @2026-01-03");
    assert!(
        ended.err.contains("s.daily keeps its rows of 2026-01-01"),
        "{}",
        ended.err
    );
    assert_eq!(project.rows("SELECT total FROM s.daily"), ["30"]);
}

#[test]
fn the_janitor_removes_the_keys_of_files_that_are_replaced() {
    let project = shop();
    let key_sets = || {
        let state = redb::ReadOnlyDatabase::open(project.path(".vulcan/state.redb")).unwrap();
        let blobs = state
            .begin_read()
            .unwrap()
            .open_table(TableDefinition::<&str, &[u8]>::new("blobs"));
        blobs.unwrap().len().unwrap()
    };
    assert_eq!(key_sets(), 1);
    export(&project, 0..8000, 10);
    project.ok("run @2026-01-03");
    assert_eq!(key_sets(), 2);
    project.ok("janitor --ignore-ttl");
    assert_eq!(key_sets(), 1);
}

#[test]
fn new_keys_and_lower_prices_hold_back_no_late_row() {
    let project = shop();
    export(&project, 0..8000, 5);
    project.ok("run @2026-01-03");
    assert_eq!(project.rows("SELECT total FROM s.daily"), ["15"]);
}
