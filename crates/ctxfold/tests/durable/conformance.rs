//! What every `Store` must do. To add one, give `conformance!` a line that opens an empty one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ctxfold::store::{FoldQuery, Mark, MessageId, StoredFold, StoredMessage, Tip, Update};
use ctxfold::{Format, Message, Store, StoreError, internal};

use crate::excerpts::excerpts_are_kept_until_their_conversation_is_forgotten;

/// `$open` gives the store, and a guard that lives as long as the test.
macro_rules! conformance {
    ($store:ident, $open:expr) => {
        conformance!(#[cfg(test)] $store, $open);
    };
    (#[$attribute:meta] $store:ident, $open:expr) => {
        conformance!($attribute; $store, $open;
            the_secret_is_fixed, an_update_comes_back_as_written, a_stale_update_changes_nothing,
            a_reused_name_is_not_the_old_conversation, checkpoints_are_kept_and_cut,
            any_stretch_of_any_fork_is_read, archives_go_with_their_conversation,
            forgetting_spares_a_shared_start, the_first_fold_of_a_handle_wins,
            folds_are_found_by_tip_then_generation, forgetting_a_fold_takes_its_forks,
            pruning_spares_what_recent_entries_need, facts_expire, one_of_many_racers_wins,
            waiting_summaries_go_with_their_folds, names_are_text,
            a_lookup_brings_its_facts_and_no_held_fold, any_text_comes_back,
            a_conversation_expires_with_its_newest_fold, racing_forks_are_all_kept,
            a_sweep_never_breaks_a_write, forgetting_takes_copies_and_names_what_is_only_alike,
            a_caller_is_listed_and_forgotten, use_puts_an_expiry_off_and_never_brings_one,
            excerpts_are_kept_until_their_conversation_is_forgotten);
    };
    ($attribute:meta; $store:ident, $open:expr; $($test:ident),*) => {
        mod $store {
            $(#[tokio::test]
            #[$attribute]
            async fn $test() {
                let (store, _guard) = $open;
                super::$test(std::sync::Arc::new(store)).await;
            })*
        }
    };
}

conformance!(memory, (ctxfold::MemoryStore::new(), ()));
conformance!(sqlite, {
    let folder = tempfile::tempdir().unwrap();
    (ctxfold::SqliteStore::open(folder.path().join("store.db")).unwrap(), folder)
});
#[cfg(feature = "postgres")]
conformance!(
    #[ignore = "needs a server, which e2e/run starts"]
    postgres,
    {
        (ctxfold::PostgresStore::connect(&crate::postgres::new_database().await).await.unwrap(), ())
    }
);

type Shared = Arc<dyn Store>;

/// A chain of user messages, one for each word.
fn chain(words: &str) -> Vec<StoredMessage> {
    let mut tip = Tip { id: MessageId::root("", Format::Chat), len: 0 };
    let link = |word| {
        let message = Message::user(Format::Chat, word);
        let link = StoredMessage::new(tip, tip.id.then_exactly(&message), message);
        tip = link.tip;
        link
    };
    words.split(' ').map(link).collect()
}

fn tip(words: &str) -> Tip {
    chain(words).pop().unwrap().tip
}

fn mark(words: &str) -> Mark {
    let mut mark = Mark::default();
    (mark.tip, mark.state) = (tip(words), format!("state of {words}"));
    mark
}

fn update(name: &str, version: u64, words: &str) -> Update {
    let mut update = Update::default();
    (update.name, update.version) = (name.into(), version);
    (update.head, update.messages) = (mark(words), chain(words));
    update
}

fn proxied(handle: &str, parent: Option<&str>, words: &str) -> StoredFold {
    let mut fold = StoredFold::new(handle, tip(words), Format::Chat, format!("data of {handle}"));
    (fold.parent, fold.scope) = (parent.map(Into::into), "scope".into());
    fold.lookup = Some("lookup".into());
    fold
}

async fn add(store: &Shared, handle: &str, parent: Option<&str>, words: &str) {
    store.add_fold(proxied(handle, parent, words), chain(words)).await.unwrap();
}

fn jsons(words: &str) -> Vec<String> {
    chain(words).iter().map(|link| link.message.json().into()).collect()
}

async fn has(store: &Shared, words: &str) -> bool {
    let found = store.messages(tip(words), 1, usize::MAX).await.unwrap();
    assert!(found.is_empty() || found == jsons(words), "{found:?} for {words}");
    !found.is_empty()
}

async fn found(store: &Shared, lookup: &str, tips: &[MessageId]) -> Option<String> {
    store.find_fold(&FoldQuery::new(lookup, tips)).await.unwrap().handle
}

async fn names(store: &Shared) -> Vec<String> {
    let mut names: Vec<_> = store.list().await.unwrap().into_iter().map(|l| l.name).collect();
    names.sort();
    names
}

/// A time that is after all earlier writes and before all later ones, to the millisecond.
async fn moment() -> SystemTime {
    tokio::time::sleep(Duration::from_millis(5)).await;
    let now = SystemTime::now();
    tokio::time::sleep(Duration::from_millis(5)).await;
    now
}

async fn the_secret_is_fixed(store: Shared) {
    let secret = store.secret().await.unwrap();
    assert_ne!(secret, ctxfold::MemoryStore::new().secret().await.unwrap());
    store.prune(SystemTime::now()).await.unwrap();
    assert_eq!(store.secret().await, Ok(secret));
}

async fn an_update_comes_back_as_written(store: Shared) {
    assert_eq!(store.conversation("a").await, Ok(None));
    let (mut first, fold) =
        (update("a", 0, "x y"), StoredFold::new("f", tip("x y"), Format::Responses, "数据\0"));
    (first.settings, first.fold) = (Some("settings".into()), Some(fold.clone()));
    store.update(first).await.unwrap();
    let mut second = update("a", 1, "x y z");
    second.head.fold = Some("f".into());
    store.update(second.clone()).await.unwrap();

    let found = store.conversation("a").await.unwrap().unwrap();
    assert_eq!((found.version, &*found.settings, found.checkpoints), (2, "settings", 0));
    assert_eq!(found.head, second.head);
    assert_eq!(store.fold("f").await, Ok(Some(fold)));
    assert_eq!(store.fold("g").await, Ok(None));
    let [listing] = &store.list().await.unwrap()[..] else { panic!("one entry") };
    assert_eq!((&*listing.name, listing.messages, listing.fold.as_deref()), ("a", 3, Some("f")));
}

async fn a_stale_update_changes_nothing(store: Shared) {
    store.update(update("a", 0, "x")).await.unwrap();
    let before = store.conversation("a").await;
    let mut gapped = update("a", 1, "x y z w");
    gapped.messages.remove(2);
    gapped.archive = Some("a~1".into());
    for stale in [update("a", 0, "x y"), update("a", 2, "x y"), update("b", 1, "x y"), gapped] {
        assert_eq!(store.update(stale).await, Err(StoreError::Conflict));
        assert_eq!(store.conversation("a").await, before);
        assert_eq!(names(&store).await, ["a"]);
        assert!(!has(&store, "x y").await);
    }
}

async fn a_reused_name_is_not_the_old_conversation(store: Shared) {
    store.update(update("a", 0, "old")).await.unwrap();
    store.forget("a").await.unwrap();
    store.update(update("a", 0, "new")).await.unwrap();
    let mut late = update("a", 1, "old more");
    late.base = Some((tip("old"), None));
    assert_eq!(store.update(late).await, Err(StoreError::Conflict));
}

async fn checkpoints_are_kept_and_cut(store: Shared) {
    let mut first = update("a", 0, "x y z");
    first.new_checkpoints = vec![mark("x"), mark("x y"), mark("x y z")];
    store.update(first).await.unwrap();
    assert_eq!(store.checkpoints("a", 1, 1).await, Ok(vec![mark("x y")]));
    let mut second = update("a", 1, "w");
    (second.kept_checkpoints, second.new_checkpoints) = (1, vec![mark("w")]);
    store.update(second).await.unwrap();

    assert_eq!(store.checkpoints("a", 0, usize::MAX).await, Ok(vec![mark("x"), mark("w")]));
    assert_eq!(store.conversation("a").await.unwrap().unwrap().checkpoints, 2);
    assert_eq!(store.checkpoints("a", usize::MAX, 1).await, Ok(vec![]));
    assert_eq!(store.checkpoints("b", 0, 1).await, Ok(vec![]));
    store.forget("b").await.unwrap();
    assert!(has(&store, "x").await && !has(&store, "x y").await);
}

async fn any_stretch_of_any_fork_is_read(store: Shared) {
    // Each chain forks from the one before, around the lengths where a store might skip ahead.
    let (mut words, mut chains) = (Vec::new(), Vec::new());
    for (fork, shared) in [0, 1, 63, 64, 65, 128, 149].into_iter().enumerate() {
        words.truncate(shared);
        words.extend((shared..150).map(|n| format!("{fork}-{n}")));
        chains.push(words.join(" "));
        store.update(update(&fork.to_string(), 0, &chains[fork])).await.unwrap();
    }
    for words in &chains {
        let (all, tip) = (jsons(words), tip(words));
        for from in 1..=150 {
            assert_eq!(store.messages(tip, from, usize::MAX).await.unwrap(), all[from - 1..]);
            assert_eq!(store.messages(tip, from, 1).await.unwrap(), all[from - 1..from]);
        }
        assert_eq!(store.messages(tip, 1, all[0].len() + 1).await.unwrap(), all[..2]);
        assert_eq!(store.messages(tip, 151, 1).await, Ok(vec![]));
        assert_eq!(
            store.messages(chain(words)[69].tip, 60, usize::MAX).await.unwrap(),
            all[59..70]
        );
    }
    assert!(!has(&store, "never stored").await);
}

async fn archives_go_with_their_conversation(store: Shared) {
    let mut first = update("a", 0, "x y");
    first.settings = Some("old".into());
    store.update(first).await.unwrap();
    let mut second = update("a", 1, "z");
    (second.archive, second.settings) = (Some("a~1".into()), Some("new".into()));
    store.update(second).await.unwrap();
    let archive = store.conversation("a~1").await.unwrap().unwrap();
    assert_eq!((&*archive.settings, archive.head), ("old", mark("x y")));

    assert_eq!(store.forget("a").await, Ok(true));
    assert!(names(&store).await.is_empty() && !has(&store, "x").await);
    assert_eq!(store.forget("a").await, Ok(false));
}

async fn forgetting_spares_a_shared_start(store: Shared) {
    let all = [("a", "x y z"), ("b", "x y v w"), ("c", "x y v u"), ("d", "x")];
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2], [2, 0, 3, 1]] {
        for (name, words) in all {
            let mut update = update(name, 0, words);
            update.fold = Some(StoredFold::new(name, tip(words), Format::Chat, ""));
            update.head.fold = Some(name.into());
            store.update(update).await.unwrap();
        }
        for (done, next) in order.into_iter().enumerate() {
            assert_eq!(store.forget(all[next].0).await, Ok(true));
            assert_eq!(store.fold(all[next].0).await, Ok(None));
            assert!(next == 3 || !has(&store, all[next].1).await);
            for (name, words) in order[done + 1..].iter().map(|left| all[*left]) {
                assert!(has(&store, words).await && store.fold(name).await.unwrap().is_some());
            }
        }
        assert!(!has(&store, "x").await);
    }
}

async fn the_first_fold_of_a_handle_wins(store: Shared) {
    let first = proxied("f", None, "x y");
    assert_eq!(store.add_fold(first.clone(), chain("x y")).await, Ok(first.clone()));
    assert_eq!(store.add_fold(proxied("f", None, "z"), chain("z")).await, Ok(first));
    assert!(has(&store, "x y").await && !has(&store, "z").await);

    let orphan = store.add_fold(proxied("g", None, "v w"), chain("v w").split_off(1)).await;
    assert_eq!((orphan, store.fold("g").await), (Err(StoreError::Conflict), Ok(None)));
    store.add_fold(proxied("textless", None, "v w"), Vec::new()).await.unwrap();
    assert_eq!(store.forget("f").await, Ok(true));
    assert_eq!(names(&store).await, ["textless"]);
}

async fn folds_are_found_by_tip_then_generation(store: Shared) {
    add(&store, "early", None, "x").await;
    for generation in [0, 2, 1] {
        let mut fold = proxied(&format!("late{generation}"), Some("early"), "x y");
        fold.generation = generation;
        store.add_fold(fold, chain("x y").split_off(1)).await.unwrap();
    }
    let tips = ["x y z", "x y", "x"].map(|words| tip(words).id);
    assert_eq!(found(&store, "lookup", &tips).await, Some("late2".into()));
    assert_eq!(found(&store, "lookup", &[tips[2], tips[1]]).await, Some("early".into()));
    assert_eq!(found(&store, "lookup", &tips[..1]).await, None);
    assert_eq!(found(&store, "another", &tips).await, None);
}

async fn forgetting_a_fold_takes_its_forks(store: Shared) {
    store.update(update("named", 0, "x")).await.unwrap();
    for name in ["leftmost", "left", "root"] {
        add(&store, "root", None, "x y").await;
        add(&store, "left", Some("root"), "x y l").await;
        add(&store, "leftmost", Some("left"), "x y l m").await;
        add(&store, "right", Some("root"), "x y r").await;
        assert_eq!(names(&store).await, ["leftmost", "named", "right"]);

        assert_eq!(store.forget(name).await, Ok(true));
        assert_eq!(names(&store).await, ["named"]);
        assert_eq!(found(&store, "lookup", &[tip("x y l").id]).await, None);
        assert!(has(&store, "x").await && !has(&store, "x y").await);
    }
}

/// A first fold whose messages share no id with another caller's.
async fn add_for(store: &Shared, caller: &str, handle: &str, format: Format, words: &str) {
    let mut tip = Tip { id: MessageId::root(caller, format), len: 0 };
    let link = |word| {
        let message = Message::user(format, word);
        let link = StoredMessage::new(tip, tip.id.then_exactly(&message), message);
        tip = link.tip;
        link
    };
    let messages = words.split(' ').map(link).collect();
    let mut fold = StoredFold::new(handle, tip, format, "");
    (fold.scope, fold.lookup) = (caller.into(), Some(caller.into()));
    store.add_fold(fold, messages).await.unwrap();
}

async fn forgetting_takes_copies_and_names_what_is_only_alike(store: Shared) {
    let secret = "the-password-is-hunter2-until-friday";
    for (handle, format, words) in [
        ("own", Format::Chat, "a b SECRET d e"),
        ("smaller window", Format::Chat, "a b SECRET"),
        ("another api", Format::Anthropic, "a b SECRET d e f g"),
        ("same examples", Format::Responses, "a b SECRET d z"),
        ("same greeting", Format::Chat, "a p q r s"),
        ("another first line", Format::Chat, "z b SECRET d e"),
        ("unrelated", Format::Chat, "z b c d e"),
    ] {
        add_for(&store, handle, handle, format, &words.replace("SECRET", secret)).await;
    }
    let mut forgotten = internal::forget(&*store, "own").await.unwrap();
    forgotten.related.sort();
    assert_eq!((forgotten.entries, forgotten.copies.len()), (3, 2));
    assert_eq!(forgotten.related, ["another first line", "same examples", "same greeting"]);
    assert_eq!(names(&store).await.len(), 4);
}

async fn a_caller_is_listed_and_forgotten(store: Shared) {
    store.update(update("named", 0, "x")).await.unwrap();
    for (caller, handle, words) in [("one", "a", "x y"), ("one", "b", "z"), ("two", "c", "x y")] {
        add_for(&store, caller, handle, Format::Chat, words).await;
    }
    let mut callers = Vec::from_iter(store.list().await.unwrap().into_iter().map(|l| l.caller));
    callers.sort();
    assert_eq!(callers, [None, Some("one".into()), Some("one".into()), Some("two".into())]);
    assert_eq!(internal::forget_caller(&*store, "").await, Ok(0));
    assert_eq!(internal::forget_caller(&*store, "one").await, Ok(2));
    assert_eq!(names(&store).await, ["c", "named"]);
}

async fn use_puts_an_expiry_off_and_never_brings_one(store: Shared) {
    let [past, soon, late] =
        [1, 1 << 33, 1 << 34].map(|at| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(at)));
    let cases = [(past, soon, soon), (late, soon, late), (None, past, None), (past, None, None)];
    for (n, (stored, renewed, expected)) in cases.into_iter().enumerate() {
        let name = n.to_string();
        let mut fold = proxied(&name, None, &name);
        fold.expires = stored;
        store.add_fold(fold, chain(&name)).await.unwrap();
        let before = moment().await;
        store.renew_fold(&name, renewed).await.unwrap();
        let newest = store.list().await.unwrap().remove(0);
        assert!(
            newest.name == name && newest.updated > before && newest.expires == expected,
            "{n}"
        );
    }
    assert_eq!(store.prune_expired().await, Ok(0));
}

async fn pruning_spares_what_recent_entries_need(store: Shared) {
    store.update(update("old", 0, "x y")).await.unwrap();
    store.update(update("revived", 0, "x z")).await.unwrap();
    add(&store, "root", None, "p").await;
    add(&store, "stale", Some("root"), "p q").await;
    let cutoff = moment().await;
    add(&store, "fresh", Some("root"), "p r").await;
    moment().await;
    store.update(update("revived", 1, "x z w")).await.unwrap();

    assert_eq!(store.prune(SystemTime::UNIX_EPOCH).await, Ok(0));
    assert_eq!(store.prune(cutoff).await, Ok(2));
    let listed = store.list().await.unwrap();
    assert_eq!(listed.iter().map(|l| &*l.name).collect::<Vec<_>>(), ["revived", "fresh"]);
    assert!(listed[1].updated > cutoff && store.fold("root").await.unwrap().is_some());
    assert!(has(&store, "x z w").await && has(&store, "p r").await);
    assert!(!has(&store, "x y").await && !has(&store, "p q").await);
}

async fn waiting_summaries_go_with_their_folds(store: Shared) {
    let (own, others) = ("summary lookup 1", ["summary lookup2 1", "window lookup 1"]);
    for prunes in [false, true] {
        add(&store, "f", None, "x y").await;
        store.update(update("named", 0, "x")).await.unwrap();
        for key in others.into_iter().chain([own]) {
            store.set_fact(key, "text", Duration::MAX).await.unwrap();
        }
        store.forget("named").await.unwrap();
        assert!(store.fact(own).await.unwrap().is_some());

        match prunes {
            true => assert_eq!(store.prune(moment().await).await, Ok(1)),
            false => assert_eq!(store.forget("f").await, Ok(true)),
        }
        assert_eq!(store.fact(own).await, Ok(None));
        for key in others {
            assert!(store.fact(key).await.unwrap().is_some(), "{key}");
        }
    }
}

async fn facts_expire(store: Shared) {
    assert_eq!(store.fact("k").await, Ok(None));
    store.set_fact("k", "1", Duration::MAX).await.unwrap();
    assert_eq!(store.claim("k", "2", Duration::MAX).await, Ok(false));
    assert_eq!(store.fact("k").await, Ok(Some("1".into())));
    store.set_fact("k", "3", Duration::from_millis(1)).await.unwrap();
    moment().await;
    assert_eq!(store.fact("k").await, Ok(None));
    assert_eq!(store.claim("k", "4", Duration::MAX).await, Ok(true));
    assert_eq!(store.fact("k").await, Ok(Some("4".into())));
}

async fn one_of_many_racers_wins(store: Shared) {
    let race = async |word: String| {
        let fold = proxied("f", None, &word);
        [
            store.claim("k", &word, Duration::MAX).await.unwrap(),
            store.update(update("a", 0, &word)).await.is_ok(),
            store.add_fold(fold.clone(), chain(&word)).await.unwrap() == fold,
        ]
    };
    let wins = futures_util::future::join_all((0..8).map(|n| race(n.to_string()))).await;
    assert_eq!([0, 1, 2].map(|kind| wins.iter().filter(|won| won[kind]).count()), [1; 3]);
}

async fn names_are_text(store: Shared) {
    let all = ["%", "_", "a", "A", "'; DELETE FROM marks; --", "$1", "1", "1.0", "会话", "a\0b"];
    for name in all {
        store.update(update(name, 0, "x")).await.unwrap();
    }
    for (done, name) in all.into_iter().enumerate() {
        assert_eq!(names(&store).await.len(), all.len() - done);
        assert_eq!(store.forget(name).await, Ok(true));
    }
}

async fn a_lookup_brings_its_facts_and_no_held_fold(store: Shared) {
    add(&store, "f", None, "x").await;
    for (key, lifetime) in [("a", Duration::MAX), ("b", Duration::MAX), ("old", Duration::ZERO)] {
        store.set_fact(key, key, lifetime).await.unwrap();
    }
    let mut query = FoldQuery::new("lookup", [tip("x").id]);
    query.facts = ["b", "none", "old", "a"].map(Into::into).into();
    for (held, is_sent) in [(None, true), (Some("g"), true), (Some("f"), false)] {
        query.held = held.map(Into::into);
        let found = store.find_fold(&query).await.unwrap();
        assert_eq!(found.handle.as_deref(), Some("f"));
        assert_eq!(found.fold, is_sent.then(|| proxied("f", None, "x")));
        assert_eq!(found.facts, [Some("b".into()), None, None, Some("a".into())]);
    }
}

async fn any_text_comes_back(store: Shared) {
    let odd = "\0\\x00'\"\u{feff}\u{10ffff}\r\n";
    let words = format!("{odd} {} {odd}", "long".repeat(1_200_000));
    let mut update = update("a", 0, &words);
    update.settings = Some(odd.into());
    store.update(update).await.unwrap();
    store.set_fact(odd, odd, Duration::MAX).await.unwrap();

    let found = store.conversation("a").await.unwrap().unwrap();
    assert!(found.settings == odd && found.head == mark(&words) && has(&store, &words).await);
    assert_eq!(store.fact(odd).await, Ok(Some(odd.into())));
    assert_eq!(store.fold(odd).await, Ok(None));
}

async fn a_conversation_expires_with_its_newest_fold(store: Shared) {
    store.update(update("named", 0, "x")).await.unwrap();
    store.set_fact("summary lookup 1", "text", Duration::MAX).await.unwrap();
    assert_eq!(store.prune_expired().await, Ok(0));
    let [past, future] =
        [1, 1 << 33].map(|at| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(at)));
    for (handle, parent, words, expires) in [
        ("before stale", None, "x y", None),
        ("stale", Some("before stale"), "x y z", past),
        ("before fresh", None, "f", past),
        ("fresh", Some("before fresh"), "f g", future),
        ("lasting", None, "l", None),
    ] {
        let mut fold = proxied(handle, parent, words);
        fold.expires = expires;
        store.add_fold(fold.clone(), chain(words)).await.unwrap();
        assert_eq!(store.fold(handle).await, Ok(Some(fold)));
    }

    assert_eq!(store.prune_expired().await, Ok(1));
    assert_eq!(names(&store).await, ["fresh", "lasting", "named"]);
    assert!(has(&store, "x").await && !has(&store, "x y").await);
    assert!(store.fold("before fresh").await.unwrap().is_some());
    assert!(store.fact("summary lookup 1").await.unwrap().is_some());
}

async fn racing_forks_are_all_kept(store: Shared) {
    let all: Vec<_> = (0..32).map(|n| format!("x y {} {} {n} end", n % 2, n % 8)).collect();
    futures_util::future::join_all(all.iter().map(|words| add(&store, words, None, words))).await;
    for words in &all {
        assert!(has(&store, words).await, "{words}");
    }
}

async fn a_sweep_never_breaks_a_write(store: Shared) {
    for round in 0..20 {
        let (old, new) = (format!("{round} x y"), format!("{round} x y z"));
        store.update(update("old", 0, &old)).await.unwrap();
        let (forgot, ()) = tokio::join!(store.forget("old"), add(&store, &new, None, &new));
        assert!(forgot == Ok(true) && has(&store, &new).await);
    }
}
