//! Flags beat variables, which beat the configuration file.

use std::fs;

use assert_cmd::assert::Assert;
use ctxfold_testkit::{Answer, Provider};

use crate::support::*;

fn configured(config: &str, variables: &[(&str, &str)], args: &[&str]) -> Assert {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config).unwrap();
    let mut run = ctxfold(args);
    run.arg(EXAMPLE).env("CTXFOLD_CONFIG", file.path()).envs(variables.iter().copied()).assert()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let config = "default_model = 'm'\n[models.m]\nmax_context_size = 10000";
    let window = |variable, flags: &[&str]| {
        let args = [&["inspect", "--json"], flags].concat();
        configured(config, &[("CTXFOLD_WINDOW", variable)], &args).success().json()["window"].take()
    };
    assert_eq!(window("", &[]), 10_000);
    assert_eq!(window("20k", &[]), 20_000);
    assert_eq!(window("20k", &["--window", "30,000"]), 30_000);
}

#[test]
fn empty_variables_are_unset() {
    let names = ["CONFIG", "WINDOW", "STRATEGY", "MODEL", "BASE_URL", "API", "API_KEY"];
    let variables = names.map(|name| (format!("CTXFOLD_{name}"), ""));
    ctxfold(&["compact", EXAMPLE]).envs(variables).assert().success().says("no model was named");
}

#[test]
fn the_file_names_a_provider_whose_window_is_asked_for() {
    let provider = Provider::builder().api_key("sesame").window(9000).list_window();
    let provider = provider.respond(|_| Answer::text("The refunds command is half done.")).start();
    let config = format!(
        "default_model = 'm'\n[models.m]\nprovider = 'p'\nmodel = '{}'\n\
         [providers.p]\nbase_url = '{}'\napi_key_env = 'TEST_KEY'",
        Provider::MODEL,
        provider.base_url()
    );
    let run = configured(&config, &[("TEST_KEY", "sesame")], &["compact"]).success();
    run.says("in a window of 9,000").says("written by test-model");
    assert!(!run.err().contains("sesame"));
}

#[test]
fn auto_off_stops_only_if_needed() {
    let run = |args| configured("[compaction]\nauto = false", &[("CTXFOLD_WINDOW", "8k")], args);
    run(&["compact", "--if-needed"]).success().says("automatic compaction is off");
    run(&["compact"]).success().says("Compacted: ");
}

#[test]
fn a_bad_setting_is_bad_usage() {
    for (setting, cause) in [
        ("compaction_trigger_ratio = 1.5", "is 1.5"),
        ("reserved_context_size = 8000", "fills the window of 8000"),
        ("compaction_triger_ratio = 0.5", "did you mean `compaction_trigger_ratio`"),
    ] {
        let config = format!("[loop_control]\n{setting}");
        configured(&config, &[], &["compact", "--window", "8k"]).code(2).says(cause);
    }
}
