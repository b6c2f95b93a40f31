//! Clients that stall or hang up.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::children;
use crate::project::{Project, binary};
use crate::server::{Server, eventually};

const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 1000000000000) AS n WHERE n % 7 = 9";

fn store() -> Project {
    let project = Project::of("store");
    project.ok("plan --auto-apply @2026-01-10");
    project
}

fn address(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

fn message(tag: &[u8], body: &[u8]) -> Vec<u8> {
    [tag, &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn logged_in(server: &Server) -> TcpStream {
    let mut socket = TcpStream::connect(address(server.postgres.as_ref().unwrap())).unwrap();
    socket
        .write_all(&message(b"", b"\0\x03\0\0user\0x\0\0"))
        .unwrap();
    until_ready(&mut socket);
    socket
}

fn until_ready(socket: &mut TcpStream) -> String {
    let mut answer = Vec::new();
    let mut byte = [0];
    while !answer.ends_with(&message(b"Z", b"I")) {
        socket.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn a_postgres_client_that_hangs_up_cancels_its_query() {
    let project = store();
    let server = Server::start(&project, "--pg-port 0 --workers 1");
    let simple = message(b"Q", format!("{ENDLESS}\0").as_bytes());
    let extended = [
        message(b"P", format!("\0{ENDLESS}\0\0\0").as_bytes()),
        message(b"B", &[0; 8]),
        message(b"E", &[0; 5]),
        message(b"S", b""),
    ];
    let count = |status: &str| {
        project.rows(&format!(
            "SELECT count(*) FROM _query_requests WHERE execution_status = '{status}'"
        ))
    };
    let clients = [
        (simple.clone(), Vec::new()),
        (simple, message(b"X", b"")),
        (extended.concat(), Vec::new()),
    ];
    for (before, (query, farewell)) in clients.into_iter().enumerate() {
        let mut socket = logged_in(&server);
        socket.write_all(&query).unwrap();
        eventually(|| (count("IN_PROGRESS") == ["1"]).then_some(()));
        socket.write_all(&farewell).unwrap();
        drop(socket);
        eventually(|| (count("CANCELLED") == [(before + 1).to_string()]).then_some(()));
    }
    assert_eq!(
        server.ended(&server.sql("SELECT 1"))["status"],
        "SUCCESS",
        "the only worker is free"
    );
}

#[test]
fn a_thousand_half_sent_requests_lock_nobody_out() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let project = store();
    let mut limited = children::command("sh");
    limited
        .args([
            "-c",
            "ulimit -n 128 && exec \"$0\" api --port 0 --pg-port 0",
        ])
        .arg(binary());
    let server = Server::of(limited.current_dir(project.path("")));
    let mut session = logged_in(&server);
    let halves: [(&str, &[u8]); 4] = [
        (&server.url, b""),
        (&server.url, b"GET /livez HTTP/1.1\r\nHost: local"),
        (&server.url, b"POST /api/v1/query/statement HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"),
        (server.postgres.as_ref().unwrap(), b"\0\0"),
    ];
    let stall = |(url, half): &(&str, &[u8])| {
        let mut socket = TcpStream::connect(address(url)).unwrap();
        _ = socket.write_all(half);
        socket
    };
    let _stalled: Vec<TcpStream> = halves.iter().cycle().take(1000).map(stall).collect();

    // Each on a connection of its own, as an idle one may be closed to make room.
    let alone = |line: &str| server.send(line, &[("connection", "close")], "").status;
    assert_eq!([alone("GET /livez"), alone("GET /readyz")], [200, 200]);
    for socket in [&mut session, &mut logged_in(&server)] {
        socket
            .write_all(&message(b"Q", b"SELECT 'all ' || 'well'\0"))
            .unwrap();
        assert!(until_ready(socket).contains("all well"));
    }
}
