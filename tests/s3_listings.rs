//! What a glob takes from a store's listing. The store is a stub, as clients cannot put a key that
//! ends in a slash.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::project::Project;

type Objects = &'static [(&'static str, &'static str)];

fn project_on(objects: Objects) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|client| answer(client, objects))
    });
    let project = Project::empty();
    project.connect(
        &json!({"storage": {"endpoint": endpoint, "access_key_id": "a", "secret_access_key": "b"}}),
    );
    project
}

fn answer(mut client: TcpStream, objects: Objects) {
    let head: Vec<_> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let target = percent_encoding::percent_decode_str(head[0].split(' ').nth(1).unwrap())
        .decode_utf8_lossy();
    let (status, extra, body) = if let Some((_, query)) = target.split_once('?') {
        let prefix = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("prefix="))
            .unwrap_or_default();
        let is_listed = |rest: &str| !query.contains("delimiter") || !rest.contains('/');
        let listed = objects
            .iter()
            .filter(|(key, _)| key.strip_prefix(prefix).is_some_and(is_listed));
        let entry = |(key, content): &(&str, &str)| {
            let about = format!(
                "<Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>",
                content.len()
            );
            format!("<Contents><Key>{key}</Key>{about}</Contents>")
        };
        (
            200,
            String::new(),
            format!(
                "<ListBucketResult>{}</ListBucketResult>",
                listed.map(entry).collect::<String>()
            ),
        )
    } else {
        match objects
            .iter()
            .find(|(key, _)| target.strip_prefix("/lake/") == Some(key))
        {
            Some((_, "")) => (200, String::new(), String::new()),
            Some((_, text)) => (
                206,
                format!(
                    "content-range: bytes 0-{}/{}\r\n",
                    text.len() - 1,
                    text.len()
                ),
                (*text).into(),
            ),
            None => (404, String::new(), String::new()),
        }
    };
    let headers = format!(
        "{extra}etag: \"1\"\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    _ = write!(client, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}");
}

#[test]
fn the_markers_of_folders_are_no_files() {
    let project = project_on(&[
        ("in/", ""),
        ("in/a.csv", "n\n1\n"),
        ("in/b.csv/", ""),
        ("in/b.csv/part.csv", "n\n2\n"),
        ("in/c", ""),
        ("in/c/part.csv", "n\n4\n"),
        ("in/c_$folder$", ""),
        ("in/unused/", ""),
        ("late/a.csv", ""),
    ]);
    for (glob, sum) in [("**", "7"), ("**/*.csv", "7"), ("b.csv/*", "2")] {
        assert_eq!(
            project.rows(&format!(
                "SELECT sum(n) FROM read_csv('s3://lake/in/{glob}')"
            )),
            [sum],
            "{glob}"
        );
    }
    project.fails(
        "fetchdf \"FROM read_csv('s3://lake/late/*')\"",
        &["late/a.csv", "the file is empty"],
    );
}

#[test]
fn a_glob_over_a_delta_or_iceberg_table_says_what_it_is() {
    let project = project_on(&[
        ("t/d/_delta_log/00000000000000000000.json", "{\"n\": 1}"),
        ("t/d/day=1/a.parquet", "?"),
        ("t/i/data/day=1/a.parquet", "?"),
        ("t/i/metadata/v1.metadata.json", "{}"),
    ]);
    for (glob, what) in [
        ("d/**/*.parquet", "a Delta table, `s3://lake/t/d`"),
        ("d/day=1/*", "a Delta table"),
        ("i/data/*/*.parquet", "an Iceberg table, `s3://lake/t/i`"),
        ("*/data/*/*.parquet", "an Iceberg table"),
    ] {
        project.fails(
            &format!("fetchdf \"FROM read_parquet('s3://lake/t/{glob}')\""),
            &[what],
        );
    }
    assert_eq!(
        project.rows("FROM 's3://lake/t/d/_delta_log/*.json'"),
        ["1"]
    );
}
