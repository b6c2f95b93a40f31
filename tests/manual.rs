//! Plays each page of the manual from top to bottom in an empty folder, and follows its links.
//!
//! - A `sh` block is run. A `cd` in it holds for later blocks.
//! - Each line of a `text` block, but `...`, must be in what the last `sh` block printed.
//! - Any other block is the file that its first line names, as in `-- models/orders.sql`.
//! - A block with ` ignore` after its language is passed over.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

use crate::children;
use crate::project::{Ended, Project, binary};
use crate::server::Server;

/// A block of just this starts the server, on ports that are free.
const SERVE: &str = "vulcan api --port 8000 --pg-port 5433\n";
const NEEDS_OTHER_PROGRAMS: &str = r"(?m)^```python$|^(psql|curl) ";
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:--|#) ([\w./-]+)\n").unwrap());

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().replace("\r\n", "\n")
}

fn pages() -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(root().join("docs")).sort_by_file_name();
    let paths = files.into_iter().map(|entry| entry.unwrap().into_path());
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

/// Someone who follows a page.
struct Visitor {
    /// Holds the folder in which the page starts.
    outside: Project,
    folder: PathBuf,
    printed: String,
    server: Option<Server>,
}

impl Visitor {
    fn play(page: &Path) {
        let outside = Project::empty();
        std::fs::remove_file(outside.path("config.yaml")).unwrap();
        let folder = outside.path("work");
        std::fs::create_dir(&folder).unwrap();
        let mut visitor = Self {
            outside,
            folder,
            printed: String::new(),
            server: None,
        };
        let page_name = page.display();
        for block in Regex::new(r"(?ms)^```([^\n]*)\n(.*?)^```$")
            .unwrap()
            .captures_iter(&read(page))
        {
            let (_, [language, text]) = block.extract();
            match language {
                _ if language.ends_with(" ignore") => {}
                "text" => {
                    for line in text.lines().filter(|line| line.trim() != "...") {
                        let printed = &visitor.printed;
                        assert!(
                            printed.contains(line),
                            "{page_name}: {line:?} is not in:\n{printed}"
                        );
                    }
                }
                "sh" if text == SERVE => {
                    let mut command = visitor.shell("exec vulcan api --port 0 --pg-port 0");
                    visitor.server = Some(Server::of(&mut command));
                }
                "sh" => {
                    let ended = visitor.run(text);
                    assert_eq!(
                        ended.status,
                        Some(0),
                        "{page_name}:\n{text}{}",
                        ended.text()
                    );
                }
                _ => {
                    let named = FILE_NAME.captures(text);
                    let named =
                        named.unwrap_or_else(|| panic!("{page_name}: this names no file:\n{text}"));
                    // CSV has no comments.
                    let content = if language == "csv" {
                        &text[named[0].len()..]
                    } else {
                        text
                    };
                    visitor
                        .outside
                        .write(visitor.folder.join(&named[1]), content);
                }
            }
        }
    }

    fn shell(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            binary().parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = children::command("sh");
        shell
            .args(["-ec", script])
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        shell
            .env("PATH", path)
            .env("no_proxy", "*")
            .env_remove("CLICOLOR_FORCE");
        shell
    }

    fn run(&mut self, script: &str) -> Ended {
        let mut script = format!("{script}\npwd > \"$LAST_FOLDER\"");
        if let Some(Server {
            url,
            postgres: Some(postgres),
            ..
        }) = &self.server
        {
            script = script.replace("http://127.0.0.1:8000", url);
            script = script.replace("postgresql://127.0.0.1:5433/vulcan", postgres);
        }
        let ended = Ended::of(
            self.shell(&script)
                .env("LAST_FOLDER", self.outside.path("last-folder")),
        );
        if ended.status == Some(0) {
            self.folder = self.outside.read("last-folder").trim_end().into();
        }
        self.printed = ended.text();
        ended
    }
}

fn play_pages(with_other_programs: bool) {
    let needs_others = Regex::new(NEEDS_OTHER_PROGRAMS).unwrap();
    let mut chosen = pages();
    chosen.retain(|page| needs_others.is_match(&read(page)) == with_other_programs);
    assert!(!chosen.is_empty());
    for page in chosen {
        Visitor::play(&page);
    }
}

#[test]
fn the_manual_does_what_it_says() {
    play_pages(false);
}

#[test]
#[ignore = "needs psql, curl, jq and Python"]
fn the_tutorial_and_the_pages_on_clients_do_what_they_say() {
    play_pages(true);
}

/// The text without its blocks of code.
fn prose(page: &Path) -> String {
    Regex::new(r"(?ms)^```.*?^```$")
        .unwrap()
        .replace_all(&read(page), "")
        .into_owned()
}

/// As GitHub makes them of the headings.
fn anchors(page: &Path) -> HashSet<String> {
    let text = prose(page).to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).replace(' ', "-");
        words.replace(
            |ch: char| !ch.is_alphanumeric() && ch != '-' && ch != '_',
            "",
        )
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_index_lists_every_page() {
    let index = root().join("docs/README.md");
    let mut unlisted: HashSet<PathBuf> =
        pages().into_iter().filter(|page| *page != index).collect();
    let mut broken = Vec::new();
    let others = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root().join(name));
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for page in pages().into_iter().chain(others) {
        for found in link.captures_iter(&prose(&page)) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name("").join(&found[1])
            };
            let anchor = found.get(2).map(|anchor| anchor.as_str());
            if !target.exists() || anchor.is_some_and(|anchor| !anchors(&target).contains(anchor)) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
            if page == index {
                unlisted.remove(&target);
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
    assert_eq!(unlisted, HashSet::new());
}
