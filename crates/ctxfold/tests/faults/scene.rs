//! Short ways to set a scene.

use ctxfold::{Compactor, HttpModel, LedgerCompaction, Role, SimpleCompaction};
use ctxfold_testkit::{Answer, Api, Provider, ProviderBuilder, Rules, Script, count_tokens};

use crate::support::{Request, SUMMARY, Summariser, budget, format};

/// The script in every format, with an eighth of the window reserved.
pub(crate) fn requests(script: &Script, window: usize) -> [Request; 4] {
    Api::ALL.map(|api| Request::new(api, script, budget(window, window / 8)))
}

/// [`requests`], each folded by `compactor` and found to be valid and to fit.
#[track_caller]
pub(crate) fn folded(script: &Script, window: usize, compactor: &Compactor) -> [Request; 4] {
    let mut requests = requests(script, window);
    for request in &mut requests {
        let result = request.compact_now(compactor).unwrap();
        assert!(result.fold.is_some(), "{}", result.receipt);
        assert_accepted(request);
    }
    requests
}

#[track_caller]
pub(crate) fn assert_accepted(request: &Request) {
    let (sent, budget) = (request.sent(), request.budget);
    assert_eq!(Rules::DEFAULT.validate(request.api, &sent), Ok(()), "{:?}", request.api);
    assert!(count_tokens(request.api, &sent) + budget.reserve() <= budget.window().unwrap());
}

/// `before`, then tool steps with results of `tokens` each, then `after`.
pub(crate) fn work(before: &str, steps: usize, tokens: usize, after: &str) -> Script {
    let letters: String = (0..steps).map(|n| format!(" A(w{n}) T(w{n})")).collect();
    let first = before.split_whitespace().count() + 1;
    let script = Script::parse(&format!("{before}{letters} {after}"));
    (0..steps).fold(script, |script, n| script.pad(first + 2 * n, tokens))
}

pub(crate) fn ledger() -> Compactor {
    Compactor::default()
}

pub(crate) fn ledger_keeping(keep: usize) -> Compactor {
    let mut strategy = LedgerCompaction::default();
    strategy.max_preserved_messages = Some(keep);
    ledger().strategy(strategy)
}

pub(crate) fn simple(keep: usize) -> Compactor {
    ledger().strategy(SimpleCompaction::new(keep)).summariser(Summariser::good())
}

pub(crate) fn summarising() -> ProviderBuilder {
    Provider::builder().respond(|_| Answer::text(SUMMARY))
}

pub(crate) fn client(api: Api, provider: &Provider) -> HttpModel {
    HttpModel::new(format(api), &provider.url(), Provider::MODEL).unwrap()
}

/// The view's roles as letters, after the fixed part.
pub(crate) fn roles(request: &Request) -> String {
    let letter = |role| match role {
        Role::System => 'S',
        Role::User => 'U',
        Role::Assistant => 'A',
        _ => 'T',
    };
    let history = request.history();
    history.view()[history.fixed().len()..].iter().map(|message| letter(message.role())).collect()
}

/// The request that an agent would make after saving the view and going on with `more`.
pub(crate) fn continued(request: &Request, more: &Script) -> Request {
    let (api, mut body) = (request.api, request.sent());
    let messages = [api.messages(&body), api.messages(&more.body(api))].concat();
    body[api.messages_key()] = messages.into();
    Request::of_body(api, body, request.budget)
}

/// Grows the conversation by `more`, with its fold still in force.
pub(crate) fn extend(request: &mut Request, more: &Script) {
    for message in request.api.messages(&more.body(request.api)) {
        let message = ctxfold::Message::parse(format(request.api), &message.to_string());
        request.history_mut().push(message.unwrap()).unwrap();
    }
}

#[track_caller]
pub(crate) fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("no {piece:?} in its place:\n{text}")
        };
        rest = after;
    }
}
