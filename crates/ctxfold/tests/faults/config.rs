//! Settings that would do harm are refused by name.

use ctxfold::{Compactor, Config, ModelChoice};

use crate::scene::*;

fn compactor(loop_control: &str) -> Compactor {
    Compactor::new(&Config::from_toml(&format!("[loop_control]\n{loop_control}")).unwrap())
}

fn error(toml: &str) -> String {
    Config::from_toml(toml).unwrap_err().to_string()
}

#[test]
fn ratio_one_with_no_reserve_waits_until_the_window_is_full() {
    for ratio in ["1.0", "1"] {
        let compactor =
            compactor(&format!("compaction_trigger_ratio = {ratio}\nreserved_context_size = 0"));
        let [mut request, ..] = requests(&work("U", 8, 500, ""), 1);
        let tokens = request.history().tokens();
        for (window, is_due) in [(tokens + 1, false), (tokens, true)] {
            request.budget = compactor.budget(window, Some(1_000)).unwrap();
            assert_eq!(request.compact_if_due(&compactor).unwrap().is_some(), is_due);
        }
    }
}

#[test]
fn an_unset_reserve_is_the_output_cap_up_to_a_quarter_of_the_window() {
    let budget = |cap| compactor("").budget(32_000, cap).unwrap();
    assert_eq!(
        [None, Some(4_000), Some(128_000)].map(|cap| budget(cap).reserve()),
        [0, 4_000, 8_000]
    );
    assert_eq!(budget(None).trigger(), Some(27_200));
}

#[test]
fn a_value_out_of_range_is_named() {
    for ratio in ["0", "-0.5", "1.01", "85", "inf", "nan"] {
        let error = error(&format!("[loop_control]\ncompaction_trigger_ratio = {ratio}"));
        assert_in_order(&error.to_lowercase(), &["compaction_trigger_ratio", ratio]);
    }
    assert_in_order(
        &error("[loop_control]\nreserved_context_size = -5"),
        &["line 2", "reserved_context_size", "-5"],
    );
    for window in [32_000, 50_000] {
        let error = compactor("reserved_context_size = 50000").budget(window, None).unwrap_err();
        assert_in_order(&error.to_string(), &["50000", &window.to_string()]);
    }
}

#[test]
fn a_misspelt_or_misplaced_key_is_reported() {
    for (toml, key, hint) in [
        ("[loop_control]\ncompaction_triger_ratio = 0.5", "triger", "compaction_trigger_ratio"),
        ("[loop_contrl]", "loop_contrl", "loop_control"),
        ("[compaction]\natuo = false", "atuo", "`auto`"),
        ("[compaction]\nreserved_context_size = 1", "reserved_context_size", "[loop_control]"),
        ("[models.m]\nmax_context_sise = 1", "sise", "max_context_size"),
    ] {
        assert_in_order(&error(toml), &[key, hint]);
    }
    let config = Config::from_toml("[loop_control]\npatience = 3").unwrap();
    assert!(config.warnings()[0].contains("patience"));
}

#[tokio::test]
async fn kimi_clis_file_works_as_it_is() {
    let provider = summarising().api_key("sk-hush").start();
    let url = provider.base_url();
    let toml = format!(
        r#"
        default_model = "k2"
        default_thinking = true
        theme = "dark"
        hooks = []
        providers.moon = {{ type = "kimi", base_url = "{url}", api_key = "sk-hush" }}
        models.k2 = {{ provider = "moon", model = "kimi-k2", max_context_size = 262144, capabilities = ["thinking"] }}
        services.moonshot_search = {{ api_key = "sk-hush" }}
        mcp.client.tool_call_timeout_ms = 60000
        [loop_control]
        max_steps_per_turn = 100
        max_ralph_iterations = 0
        reserved_context_size = 50000
        "#
    );
    let config = Config::from_toml(&toml).unwrap();
    assert!(config.warnings().is_empty() && !format!("{config:?}").contains("hush"));
    let model = config.model(&ModelChoice::default()).unwrap().unwrap();
    let compactor = Compactor::new(&config).summariser(model);
    let [mut request, ..] = requests(&work("U", 8, 500, ""), 1);
    request.budget = compactor.budget(config.window(None).unwrap(), None).unwrap();
    assert_eq!(request.budget.trigger(), Some(212_144));
    request.compact(&compactor).await.unwrap();
    provider.assert_all_accepted();
    assert_eq!(provider.requests()[0].body["model"], "kimi-k2");
}

#[test]
fn no_error_echoes_a_secret() {
    for line in [
        "api_key = sk-hush",
        "api_key = \"sk-hush",
        "api_key = [\"sk-hush\"]",
        "api_kye = \"sk-hush\"",
        "custom_headers = \"sk-hush\"",
        "\"sk-hush==\"",
        "sk-hush==",
    ] {
        let error = error(&format!("[providers.p]\n{line}"));
        assert!(!error.contains("hush"), "{error}");
    }
}
