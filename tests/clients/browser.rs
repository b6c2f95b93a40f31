//! The web page, and the file of `vulcan dag`.

use super::{MARKUP, python};
use crate::project::Project;
use crate::server::Server;

const CHECKS: &str = "kind: dq
depends_on: store.orders
profiles: [amount]
rules:
  - row_count > 0
  - missing_count(customer_id) = 0
";

fn described() -> Project {
    let project = Project::of("store");
    project.edit("seeds/customers.csv", "=1+1", "<b>x</b>");
    project.write("checks/orders.yml", CHECKS);
    let query = "SELECT status, sum(amount) AS total FROM store.orders GROUP BY status";
    project.write(
        "models/totals.sql",
        format!("MODEL (name other.totals, kind FULL, description '{MARKUP}');\n{query}"),
    );
    project
}

fn browse(project: &Project, check: &str, url: &str) {
    python(project, "browser.py", &[check, url]);
}

fn browse_file(project: &Project, check: &str) {
    project.ok("dag graph.html");
    browse(
        project,
        check,
        &format!("file://{}", project.path("graph.html").display()),
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_models_and_activity() {
    let project = described();
    project.write(
        "config.yaml",
        project.read("config.yaml") + "api: {token: open sesame}\n",
    );
    project.ok("plan --auto-apply @2026-01-03");
    project.ok("run @2026-01-05");
    project.edit(
        "models/totals.sql",
        "AS total",
        "AS total, count(*) AS orders",
    );
    project.ok("plan --auto-apply @2026-01-05");
    let audited = "MODEL (name other.broken, kind FULL, audits (forall(criteria := (note = ''))))";
    project.write(
        "models/broken.sql",
        format!("{audited};\nSELECT '{MARKUP}' AS note"),
    );
    project.fails("plan --auto-apply @2026-01-05", &["forall"]);
    let server = Server::start(&project, "");
    for route in ["product", "graph", "models/store.orders", "operations/1"] {
        assert_eq!(server.get(&format!("/page/{route}")).status, 401);
    }
    browse(&project, "the_page_shows_models_and_activity", &server.url);
}

#[test]
#[ignore = "needs Chromium"]
fn the_explorer_draws_a_query() {
    let project = described();
    project.ok("plan --auto-apply @2026-01-05");
    browse(
        &project,
        "the_explorer_draws_a_query",
        &Server::start(&project, "").url,
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_file_shows_the_graph() {
    browse_file(&described(), "the_file_shows_the_graph");
}

#[test]
#[ignore = "needs Chromium"]
fn two_thousand_models_can_be_searched() {
    let project = Project::empty();
    for n in 0..2000_usize {
        let query = n
            .checked_sub(50)
            .map_or("SELECT 1 AS id, 2 AS n".to_owned(), |above| {
                format!(
                    "SELECT a.id, a.n + b.n AS n FROM big.m{above} a, big.m{} b",
                    above / 50 * 50 + (above + 1) % 50
                )
            });
        project.write(
            format!("models/m{n}.sql"),
            format!("MODEL (name big.m{n}, kind FULL);\n{query}"),
        );
    }
    browse_file(&project, "two_thousand_models_can_be_searched");
}

#[test]
fn the_file_takes_a_selection_and_replaces_only_html() {
    let project = described();
    project.ok("dag graph.html --select-model +other.totals");
    let page = project.read("graph.html");
    assert!(
        page.contains(r#""name":"store.orders""#)
            && !page.contains("store.lines")
            && !page.contains("<img")
    );
    project.fails("dag config.yaml", &["is no HTML file"]);
    project.fails("dag absent/graph.html", &["cannot write", "hint"]);
}
