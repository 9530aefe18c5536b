//! Where the result goes. The input is never damaged.

use std::fs::{self, File};
use std::process::Stdio;

use assert_cmd::assert::{Assert, OutputAssertExt};
use ctxfold_testkit::Provider;
use tempfile::TempDir;

use crate::support::*;

fn folder_with_input() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.json"), original()).unwrap();
    folder
}

fn compact_to(folder: &TempDir, target: &str) -> Assert {
    ctxfold(&["compact", "in.json", "-o", target]).current_dir(folder).assert()
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

fn original() -> String {
    to_lines(&chat_messages())
}

fn compacted() -> String {
    piped("compact", &[], original()).success().out()
}

#[test]
fn a_file_gets_what_standard_output_would() {
    let folder = folder_with_input();
    compact_to(&folder, "out.json").success().stdout("");
    assert_eq!(read(&folder, "out.json"), compacted());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn replacing_the_input_keeps_every_original() {
    let folder = folder_with_input();
    compact_to(&folder, "./in.json").success().says("in.json.orig");
    assert_eq!(read(&folder, "in.json"), compacted());
    compact_to(&folder, "in.json").success();
    assert_eq!(read(&folder, "in.json.orig"), original());
    assert_eq!(read(&folder, "in.json.orig.2"), compacted());
}

#[test]
fn a_failure_leaves_the_input_alone() {
    let folder = folder_with_input();
    let mut run = ctxfold(&["compact", "in.json", "-o", "in.json", "--window", "10"]);
    run.current_dir(&folder).assert().code(1).says("no room");
    assert_eq!(read(&folder, "in.json"), original());
}

#[test]
fn appending_to_the_input_is_refused() {
    let folder = folder_with_input();
    let appending = File::options().append(true).open(folder.path().join("in.json")).unwrap();
    let mut run = process(&["compact", "in.json"]);
    run.current_dir(&folder).stdout(appending).assert().code(2).says("use -o");
    assert_eq!(read(&folder, "in.json"), original());
}

#[test]
fn a_missing_folder_is_found_before_the_model_is_called() {
    let (folder, provider) = (folder_with_input(), Provider::builder().start());
    let mut run = ctxfold(&["compact", "in.json", "-o", "absent/out.json", "--model", "m"]);
    run.args(["--base-url", &provider.base_url()]).current_dir(&folder);
    run.assert().code(1).says("the folder absent does not exist");
    assert!(provider.all_requests().is_empty());
}

#[cfg(unix)]
#[test]
fn links_are_written_through() {
    let folder = folder_with_input();
    for (link, file) in [("to-new", "new.json"), ("to-input", "in.json")] {
        std::os::unix::fs::symlink(file, folder.path().join(link)).unwrap();
        compact_to(&folder, link).success();
        assert!(folder.path().join(link).is_symlink());
        assert_eq!(read(&folder, file), compacted());
    }
    assert_eq!(read(&folder, "in.json.orig"), original());
}

#[cfg(unix)]
#[test]
fn a_new_file_is_private_and_an_existing_one_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = folder_with_input();
    let path = |name| folder.path().join(name);
    fs::set_permissions(path("in.json"), fs::Permissions::from_mode(0o644)).unwrap();
    for mode in [0o600, 0o640] {
        compact_to(&folder, "out.json").success();
        assert_eq!(fs::metadata(path("out.json")).unwrap().permissions().mode() & 0o777, mode);
        fs::set_permissions(path("out.json"), fs::Permissions::from_mode(0o640)).unwrap();
    }
    fs::set_permissions(path("out.json"), fs::Permissions::from_mode(0o440)).unwrap();
    compact_to(&folder, "out.json").code(1).says("read-only");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for command in ["compact", "inspect"] {
        process(&[command, EXAMPLE]).stdout(closed()).stderr(closed()).assert().success();
    }
}
