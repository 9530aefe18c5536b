//! A request body, as the proxy splits it without the parser. The first line is the window.
#![no_main]

use std::sync::Arc;

use ctxfold::{Compactor, Format};
use ctxfold_core::{ReadCache, Request, chain_ids};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::value::RawValue;

fn check(format: Format, body: &str, window: usize) -> Option<()> {
    let cache = ReadCache::default();
    let read = |text: &str| Request::parse(format, Arc::new(text.into()), &cache);
    let assert_json = |text: &str| {
        serde_json::from_str::<&RawValue>(text).unwrap_or_else(|why| panic!("{why}:\n{text}"));
    };
    let mut request = read(body)?;
    assert_json(body);
    let again = read(body).expect("the cache changes nothing");
    assert_eq!(chain_ids("", &again.history), chain_ids("", &request.history));

    let budget = Compactor::default().budget(window, request.output_cap().asked).ok()?;
    ctxfold_fuzz::compact(&mut request.history, budget);
    let sent = request.body(Some(budget.reserve()).filter(|cap| *cap > 0))?;
    assert_json(&sent);
    let reread = read(&sent).unwrap_or_else(|| panic!("what was sent is unreadable:\n{sent}"));
    if request.history.fold().is_some() {
        assert_eq!(reread.history.view(), request.history.view());
    }
    Some(())
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    ctxfold_fuzz::mutate(data, size, max_size, seed)
});

fuzz_target!(|input: &[u8]| {
    let Some((window, bytes)) = ctxfold_fuzz::numbered(input) else { return };
    let Ok(body) = str::from_utf8(bytes) else { return };
    for format in [Format::Chat, Format::Anthropic, Format::Responses, Format::Gemini] {
        check(format, body, window.into());
    }
});
