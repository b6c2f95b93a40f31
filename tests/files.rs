//! Files as people save them, down to the bytes.

use std::io::Write;

use crate::project::Project;

const CLEAN: &str =
    "id,name,zip,amount,day\n1,Åsa,01234,1234.5,2026-01-24\n2,NA,10001,0.25,2026-12-01\n";
const ROWS: [&str; 2] = [
    "1,Åsa,01234,1235.5,2026-01-25",
    "2,NA,10001,1.25,2026-12-02",
];
const TYPED: &str = "SELECT id, name, zip, amount + 1, day + 1 FROM";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

/// The same text from other editors and systems.
fn encodings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("plain", text.into()),
        ("bom", format!("\u{feff}{text}").into()),
        ("crlf", text.replace('\n', "\r\n").into()),
        ("cr", text.replace('\n', "\r").into()),
        ("utf16", utf16(&text.replace('\n', "\r\n"))),
        ("windows", encoding_rs::WINDOWS_1252.encode(text).0.into()),
    ]
}

fn spreadsheets() -> Vec<(&'static str, Vec<u8>)> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let layouts = [
        ("semicolons", CLEAN.replace(',', ";").replace('.', ",")),
        ("tabs", CLEAN.replace(',', "\t")),
        ("blanks", CLEAN.replace('\n', "\n\n,,,,\n")),
        ("title", format!("Orders of the year,,,,\n\n{CLEAN}")),
        ("wide_title", format!("Orders,by,day,and,zip\n\n{CLEAN}")),
        (
            "preamble",
            format!("Orders,,,,\nSaved,on,the,2026-01-01,\n{CLEAN}"),
        ),
        ("spaced", CLEAN.replace(',', ", ").replace("Åsa", "\"Åsa\"")),
        ("padded", CLEAN.replace("id,name", " ID , Name ")),
        (
            "dates",
            CLEAN
                .replace("2026-01-24", "24/01/2026")
                .replace("2026-12-01", "01/12/2026"),
        ),
    ];
    let layouts = layouts
        .into_iter()
        .map(|(name, text)| (name, text.into_bytes()));
    layouts
        .chain(encodings(CLEAN))
        .chain([("gzip", gzip.finish().unwrap())])
        .collect()
}

#[test]
fn a_source_reads_the_same_however_it_was_saved() {
    let project = Project::empty();
    for (name, bytes) in spreadsheets() {
        project.write("orders.csv", bytes);
        assert_eq!(
            project.rows(&format!("{TYPED} read_csv('orders.csv') ORDER BY id")),
            ROWS,
            "{name}"
        );
    }
    for (name, bytes) in encodings("{\"name\": \"Åsa\"}\n{\"name\": \"NA\"}\n") {
        project.write("names.json", bytes);
        assert_eq!(
            project.rows("SELECT name FROM read_json('names.json') ORDER BY 1"),
            ["NA", "Åsa"],
            "{name}"
        );
    }
}

#[test]
fn a_seed_reads_the_same_however_it_was_saved() {
    let project = Project::empty();
    for (name, bytes) in spreadsheets() {
        project.write(format!("seeds/{name}.csv"), bytes);
        let model = format!("MODEL (name saved.{name}, kind SEED (path '../seeds/{name}.csv'));");
        project.write(format!("models/{name}.sql"), model);
    }
    project.ok("plan --auto-apply @2026-01-02");
    for (name, _) in spreadsheets() {
        assert_eq!(
            project.rows(&format!("{TYPED} saved.{name} ORDER BY id")),
            ROWS,
            "{name}"
        );
    }
}

#[test]
fn a_blank_line_in_a_file_of_one_column_is_a_null() {
    let project = Project::empty();
    let export =
        "fetchdf 'FROM (VALUES (NULL), (1), (NULL), (NULL), (3), (NULL)) t(v)' --format csv";
    let exported = project.ok(export);
    for (name, bytes) in encodings(&exported) {
        project.write("v.csv", bytes);
        assert_eq!(
            project.ok("fetchdf \"FROM 'v.csv'\" --format csv"),
            exported,
            "{name}"
        );
    }
    let long = format!("v\n{}", "10\n\n\n".repeat(30_000));
    for (text, options, expected) in [
        ("\nv\n1\n\n3", "", "3,2"),
        ("v\n\n", "", "1,0"),
        ("v\n\"a\n\nb\"\n\"\"\n \n\nc\n", "", "5,3"),
        ("v\n1\n# note\n\n3\n", ", comment = '#'", "3,2"),
        ("v\na\n\nNA\n", ", nullstr = 'NA'", "2,1"),
        ("\n1\n\n3\n", ", header = false, names = ['v']", "4,2"),
        ("v,w\n1,2\n\n3,4\n\n", "", "2,2"),
        (long.as_str(), "", "90000,30000"),
    ] {
        project.write("v.csv", text);
        let counts = project.rows(&format!(
            "SELECT count(*), count(v) FROM read_csv('v.csv'{options})"
        ));
        assert_eq!(counts, [expected], "{text:.40}");
    }
}

#[test]
fn a_seed_of_one_column_ends_with_its_last_value() {
    let project = Project::empty();
    project.write("seeds/v.csv", "v\n1\n\n3\n\n\n");
    project.write(
        "models/v.sql",
        "MODEL (name saved.v, kind SEED (path '../seeds/v.csv'));",
    );
    project.ok("plan --auto-apply @2026-01-02");
    assert_eq!(
        project.rows("SELECT count(*), count(v) FROM saved.v"),
        ["3,2"]
    );
}

#[test]
fn a_file_may_be_compressed_with_zstd() {
    let project = Project::empty();
    let packed = zstd::encode_all("v,w\n1,a\n2,b\n".as_bytes(), 0).unwrap();
    project.write("v.csv.zst", &packed);
    assert_eq!(project.rows("FROM 'v.csv.zst'"), ["1,a", "2,b"]);
    project.write("v.csv.zst", &packed[..packed.len() - 3]);
    project.fails(
        "fetchdf \"FROM 'v.csv.zst'\"",
        &["v.csv.zst", "incomplete frame"],
    );
}

#[test]
fn saving_sql_and_yaml_another_way_changes_nothing() {
    let project = Project::empty();
    let config =
        encodings("# Café\nvariables:\n  city: Århus\nmodel_defaults:\n  start: 2026-01-01\n");
    let model =
        encodings("MODEL (name shop.city, kind FULL);\n-- Café\nSELECT @city || 'é\n!' AS city\n");
    for ((name, config), (_, model)) in config.into_iter().zip(model) {
        project.write("config.yaml", config);
        project.write("models/city.sql", model);
        if name == "plain" {
            project.ok("plan --auto-apply @2026-01-02");
        }
        assert_eq!(
            project.json("plan --explain @2026-01-02")["changes"],
            serde_json::json!([]),
            "{name}"
        );
    }
    assert_eq!(
        project.rows("SELECT replace(city, chr(10), '') FROM shop.city"),
        ["Århusé!"]
    );
}

#[test]
fn rows_of_units_and_totals_are_never_taken_for_data_unasked() {
    let project = Project::empty();
    let units = (
        CLEAN.replacen('\n', "\n,,,EUR,\n", 1),
        "units_row",
        "orders.csv:2",
    );
    let totals = (
        format!("{CLEAN}Total,,,1234.75,\n"),
        "totals_row",
        "orders.csv:4",
    );
    for (text, option, place) in [units, totals] {
        project.write("orders.csv", text);
        let refused = project.call("fetchdf \"SELECT * FROM 'orders.csv'\"");
        assert!(
            refused.err.contains(option) && refused.err.contains(place),
            "{}",
            refused.text()
        );
        assert_eq!(
            project.rows(&format!(
                "{TYPED} read_csv('orders.csv', {option} = true) ORDER BY id"
            )),
            ROWS
        );
        assert_eq!(
            project.rows(&format!(
                "SELECT count(*) FROM read_csv('orders.csv', {option} = false)"
            )),
            ["3"]
        );
    }
    project.write(
        "brands.csv",
        "brand,shops\n,NA\nTotal,3\nShell,4\nTotal,5\n",
    );
    assert_eq!(project.rows("SELECT count(*) FROM 'brands.csv'"), ["4"]);
}

#[test]
fn what_could_be_read_two_ways_is_refused_with_the_way_out() {
    let project = Project::empty();
    project.write("titled.csv", "Sales, Q1\nid,v\n1,2\n3,4\n");
    project.write("keys.json", r#"[{"id": 1, "ID": 2}]"#);
    assert!(
        project
            .call("fetchdf \"FROM 'titled.csv'\"")
            .err
            .contains("add skip = 1")
    );
    assert_eq!(
        project.rows("SELECT sum(v) FROM read_csv('titled.csv', skip = 1)"),
        ["6"]
    );
    assert_eq!(
        project.rows("SELECT count(*) FROM read_csv('titled.csv', skip = 0)"),
        ["3"]
    );
    assert!(
        project
            .call("fetchdf \"FROM 'keys.json'\"")
            .err
            .contains("`id` and `ID` differ only in case")
    );
    assert_eq!(
        project.rows("FROM read_json('keys.json', columns = {'ID': 'INT'})"),
        ["2"]
    );

    project.write("settings.csv", "name,value\nmode,fast\nretries,3\n");
    assert_eq!(
        project.rows("FROM 'settings.csv' WHERE name = 'mode'"),
        ["mode,fast"]
    );
}

#[test]
fn json_objects_that_are_keyed_by_ids_are_maps() {
    let project = Project::empty();
    let lines = |ids: std::ops::Range<usize>| -> String {
        ids.map(|id| {
            format!(
                "{{\"id\": {id}, \"by\": {{\"u{id}\": {{\"n\": 1}}, \"U{id}\": {{\"n\": 2}}}}}}\n"
            )
        })
        .collect()
    };
    project.write("in/1.json", lines(0..12));
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT * FROM 'in/*.json'",
    );
    project.ok("plan --auto-apply @2026-01-02");
    project.write("in/2.json", lines(12..20_000));
    project.ok("run @2026-01-03");
    assert_eq!(
        project.rows("SELECT count(*), sum(t.by[concat('U', id)].n) FROM s.a t"),
        ["20000,40000"]
    );
    assert_eq!(
        project.json("plan --explain @2026-01-03")["changes"],
        serde_json::json!([])
    );
    project.write(
        "in/3.json",
        "{\"by\": {\"x\": {\"n\": 1}}}\n{\"by\": {\"y\": {\"n\": 0.5}}}\n",
    );
    project.fails(
        "run @2026-01-04",
        &["in/3.json:2", "does not fit the column `by`"],
    );

    let users = |count: usize| {
        let users: Vec<String> = (0..count)
            .map(|id| format!("\"u{id}\": {{\"age\": {id}}}"))
            .collect();
        format!("{{{}}}\n", users.join(","))
    };
    project.write("users.json", users(300));
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT unnest(map_keys(json)) AS id FROM 'users.json'",
    );
    project.ok("plan --auto-apply @2026-01-04");
    project.write("users.json", users(3));
    project.ok("run @2026-01-05");
    assert_eq!(project.rows("FROM s.a ORDER BY id"), ["u0", "u1", "u2"]);
    assert_eq!(project.rows("SELECT u2.age FROM 'users.json'"), ["2"]);
}

#[test]
fn a_compressed_or_parquet_file_that_is_cut_short_is_an_error() {
    let project = Project::empty();
    let hook = "before_all: [\"COPY (FROM range(1000)) TO 'whole.parquet'\"]\n";
    project.write("config.yaml", project.read("config.yaml") + hook);
    project.ok("plan --auto-apply");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    zipped.write_all(CLEAN.as_bytes()).unwrap();
    let parquet = std::fs::read(project.path("whole.parquet")).unwrap();
    for (name, whole) in [
        ("cut.csv.gz", zipped.finish().unwrap()),
        ("cut.parquet", parquet),
    ] {
        for length in [0, 1, 10, whole.len() / 2, whole.len() - 1] {
            project.write(name, &whole[..length]);
            project.age(name);
            project.fails(
                &format!("fetchdf \"SELECT count(*) FROM '{name}'\""),
                &[name],
            );
        }
    }
}

#[test]
fn a_line_that_is_being_written_is_never_read_in_part() {
    let project = Project::empty();
    project.write("log.csv", "n\n12345\n12");
    let mut log = std::fs::File::options()
        .append(true)
        .open(project.path("log.csv"))
        .unwrap();
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let answers: Vec<String> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                log.write_all(b"345\n12").unwrap();
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let answers = (0..3)
            .map(|_| {
                project
                    .call("fetchdf \"SELECT min(n) FROM 'log.csv'\"")
                    .text()
            })
            .collect();
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        answers
    });
    assert!(
        answers.iter().all(|answer| answer.contains("12345")),
        "{answers:?}"
    );
}

#[test]
fn a_file_is_known_by_its_content_and_not_by_its_size_and_time() {
    let project = Project::empty();
    project.write(
        "models/a.sql",
        "MODEL (name s.a, kind FULL); SELECT * FROM read_csv('n.csv')",
    );
    project.write("n.csv", "n\n1\n");
    project.age("n.csv");
    // Only the status of a file that has rested is trusted, and that is the path to be tried here.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    project.ok("plan --auto-apply @2026-01-02");

    project.replace_keeping_time("n.csv", "n\n2\n");
    project.ok("run @2026-01-03");
    assert_eq!(project.rows("SELECT n FROM s.a"), ["2"]);

    project.write("n.csv", "n\n2\n");
    assert_eq!(
        project.json("run @2026-01-04")["unchanged"],
        serde_json::json!(["s.a"])
    );
}
