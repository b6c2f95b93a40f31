//! Plays `docs/tutorial.md`. A `sh` block is run, each line of a `text` block must be in what the last one printed, and
//! any other block is the file that its first line names.

use std::process::Stdio;

use regex::Regex;

use crate::children;
use crate::project::{Ended, Project, binary};
use crate::server::Server;

const SERVE: &str = "vulcan api --port 8000 --pg-port 5433\n";

#[test]
#[ignore = "needs psql and curl"]
fn the_tutorial_does_what_it_says() {
    let project = Project::empty();
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut printed = String::new();
    let mut server = None::<Server>;
    for block in Regex::new(r"(?s)```(\w+)\n(.*?)```").unwrap().captures_iter(include_str!("../docs/tutorial.md")) {
        let kind = &block[1];
        let mut text = block[2].to_owned();
        match kind {
            "text" => text.lines().for_each(|line| assert!(printed.contains(line), "{line:?} is not in:\n{printed}")),
            "sh" if text == SERVE => server = Some(Server::start(&project, "-p shop --pg-port 0")),
            "sh" => {
                if let Some(Server { url, postgres: Some(postgres), .. }) = &server {
                    text = text
                        .replace("http://127.0.0.1:8000", url)
                        .replace("postgresql://127.0.0.1:5433/vulcan", postgres);
                }
                let folder = project.path(if project.path("shop").exists() { "shop" } else { "" });
                let mut shell = children::command("sh");
                shell
                    .args(["-ec", &text])
                    .current_dir(folder)
                    .env("PATH", &path)
                    .env("no_proxy", "*")
                    .stdin(Stdio::null());
                let ended = Ended::of(&mut shell);
                assert_eq!(ended.status, Some(0), "{text}{}", ended.text());
                printed = ended.text();
            }
            _ => project.write(format!("shop/{}", text.split_whitespace().nth(1).unwrap()), &text),
        }
    }
    assert!(server.is_some());
}
