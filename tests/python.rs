//! When an interpreter starts and ends. These tests, and the stories in `cases/python.cases`, need
//! Python packages.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::children::Running;
use crate::project::Project;

const MACRO: &str = "import gadget\nfrom vulcan import macro\n\n@macro()\ndef twice(evaluator, x):\n    return f'{x} * 2 + {gadget.ONE}'\n";

/// With a package of its own, and an interpreter that counts its starts and sees no other package.
fn counting() -> Project {
    let project = Project::empty();
    project.write(
        "python",
        "#!/bin/sh\necho started >> starts\nPYTHONPATH=$PWD/site exec python3 -S \"$@\"\n",
    );
    std::fs::set_permissions(project.path("python"), PermissionsExt::from_mode(0o755)).unwrap();
    project.write("starts", "");
    project.write("site/gadget.py", "ONE = 1\n");
    project.write(
        "site/gadget.dist-info/METADATA",
        "Name: gadget\nVersion: 1.0\n",
    );
    project.write(
        "config.yaml",
        project.read("config.yaml") + "python: ./python\n",
    );
    project.write("macros/__init__.py", "# nothing\n");
    project.write(
        "models/m.sql",
        "MODEL (name x.m, kind FULL);\nSELECT 1 AS n",
    );
    project
}

#[test]
fn a_project_with_no_code_needs_no_python() {
    let project = counting();
    project.ok("plan --auto-apply");
    assert_eq!(project.read("starts"), "");
    project.write("macros/twice.py", MACRO);
    project.edit("config.yaml", "./python", "./absent");
    assert!(
        project
            .call("plan")
            .err
            .contains("install Python 3.9 or later")
    );
}

#[test]
#[ignore = "needs Python"]
fn an_unchanged_plan_starts_no_interpreter_and_a_new_package_rebuilds_nothing() {
    let project = counting();
    project.write("macros/twice.py", MACRO);
    project.edit("models/m.sql", "1 AS n", "@twice(20) AS n");
    project.ok("plan --auto-apply");
    assert_eq!(project.rows("SELECT n FROM x.m"), ["41"]);
    project.write("starts", "");
    assert!(project.ok("plan").contains("No changes"));
    assert_eq!(project.read("starts"), "");

    project.edit("site/gadget.dist-info/METADATA", "1.0", "2.0");
    let plan = project.json("plan --explain");
    assert_eq!(
        plan["settings"],
        serde_json::json!([{"name": "requirement gadget", "from": "1.0", "to": "2.0"}])
    );
    assert_eq!(
        [&plan["changes"], &plan["backfill"]].map(ToString::to_string),
        ["[]", "[]"]
    );
}

#[test]
#[ignore = "needs Python"]
fn code_that_reads_a_file_is_asked_each_time() {
    let project = counting();
    let model = "from vulcan import model\n\n@model(open('name').read(), is_sql=True)\ndef query(evaluator):\n    return 'SELECT 1 AS n'\n";
    project.write("models/named.py", model);
    for name in ["x.first", "x.second"] {
        project.write("name", name);
        assert!(project.ok("plan --auto-apply").contains(name));
    }
}

/// If this fails, the change would rebuild every user's Python models. It must hold on every
/// release of Python.
#[test]
#[ignore = "needs Python"]
fn a_fingerprint_of_python_never_moves() {
    let project = counting();
    let code = "class A(dict):\n    x: int = -1\n\n@macro()\ndef twice(e, *a, b=2, **c):\n    \
        return [f'{a[0]!s:>{b}}é' for _ in a[:1] if (lambda: b'')() is not None] or u'0'\n";
    project.write(
        "macros/twice.py",
        format!("from vulcan import macro\n{code}"),
    );
    project.write(
        "config.yaml",
        project.read("config.yaml") + "after_all: ['SELECT @twice(1)']\n",
    );
    project.ok("plan --auto-apply");
    project.edit("macros/twice.py", "b=2", "b=3");
    assert_eq!(
        project.json("plan --explain")["settings"][0]["from"],
        "twice in Python, b66d9044d20fd4e996cdf4c76113a31f"
    );
    // With imports, a docstring that names a macro, and text that releases cut differently.
    let code = "import math\nfrom os import sep\n\n@macro()\ndef twice(e, n):\n    'See @other(x), and @rate.'\n    \
        return repr(f'{math.pi:\\N{EM DASH}>5}' + sep)\n\n@macro()\ndef other(e):\n    return 1\n";
    project.write(
        "macros/twice.py",
        format!("from vulcan import macro\n{code}"),
    );
    let digest = || project.json("plan --explain")["settings"][0]["to"].clone();
    assert_eq!(
        digest(),
        "twice in Python, 4834054c6c5eb63055e4d4252c0db03c"
    );
    project.edit("macros/twice.py", "See @other(x), and @rate.", "No more.");
    assert_eq!(
        digest(),
        "twice in Python, 4834054c6c5eb63055e4d4252c0db03c"
    );
}

#[test]
#[ignore = "needs Python"]
fn no_worker_outlives_a_kill() {
    let project = counting();
    let busy =
        "import subprocess\nsubprocess.Popen(['sleep', '600'])\nprint('busy')\n10 ** 10 ** 9\n";
    project.write("macros/busy.py", busy);
    let mut plan = Running::start(
        project
            .command("plan")
            .stdout(Stdio::null())
            .stderr(Stdio::piped()),
    );
    let mut lines = BufReader::new(plan.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    assert!(lines.any(|line| line == "busy"));
    plan.kill().and_then(|()| plan.wait()).unwrap();
    // The pipe ends only once the worker and its child, which share it, are gone.
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(lines.count()));
    assert_eq!(
        ended.recv_timeout(std::time::Duration::from_secs(120)),
        Ok(0)
    );
}

#[test]
#[ignore = "needs Python"]
fn each_project_has_its_own_macros() {
    let project = Project::empty();
    for name in ["a", "b"] {
        let hook = format!("CREATE TABLE IF NOT EXISTS after_{name} AS SELECT @own() AS own");
        project.write(
            format!("{name}/config.yaml"),
            format!("project: {name}\nafter_all: ['{hook}']\n"),
        );
        let code = format!(
            "from sqlmesh import macro\n\n@macro()\ndef own(evaluator):\n    return \"'{name}'\"\n"
        );
        project.write(format!("{name}/macros/__init__.py"), code);
        project.write(
            format!("{name}/models/m.sql"),
            format!("MODEL (name {name}.m);\nSELECT @own() AS own"),
        );
    }
    project.ok("-p a -p b plan --auto-apply");
    let rows =
        project.ok("-p a fetchdf 'SELECT * FROM a.m, b.m AS n, after_a, after_b' --format csv");
    assert_eq!(rows.lines().last(), Some("a,b,a,b"));
}
