//! `Context`: its counts after every change, and what reopening gives back.

use std::sync::Arc;

use ctxfold::{
    Compactor, Context, Error, Format, Measurement, MemoryStore, Message, ModelError, Recall,
    SqliteStore, Store, StoreError,
};
use ctxfold_testkit::{Api, Script};

use crate::scene::{RULE, SUMMARY, options, summarising, talk};
use crate::support::{Summariser, format};

const FORMATS: [Format; 4] = [Format::Chat, Format::Anthropic, Format::Responses, Format::Gemini];

async fn start(format: Format) -> (Arc<dyn Store>, Context) {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    (store.clone(), Context::open(store, "a", format).await.unwrap())
}

async fn reopen(store: &Arc<dyn Store>, context: &Context) -> Context {
    Context::open(store.clone(), context.name(), context.format()).await.unwrap()
}

/// The reported and the whole count, which a reopened context must share, like all else it shows.
async fn counts(store: &Arc<dyn Store>, context: &Context) -> (usize, usize) {
    let counts = |c: &Context| (c.token_count(), c.token_count_with_pending());
    let again = reopen(store, context).await;
    assert_eq!((again.view(), again.len()), (context.view(), context.len()));
    assert_eq!((again.fold(), again.pinned()), (context.fold(), context.pinned()));
    assert_eq!(counts(&again), counts(context));
    counts(context)
}

fn estimate(context: &Context) -> usize {
    context.view().iter().map(Message::tokens).sum()
}

#[tokio::test]
async fn pending_tokens_are_right_after_every_change() {
    for format in FORMATS {
        let (store, mut context) = start(format).await;
        assert_eq!(counts(&store, &context).await, (0, 0));
        context.append(Message::system(format, "Be brief.")).await.unwrap();
        let system = estimate(&context);
        talk(&mut context, 0..10).await;
        let first = estimate(&context);
        assert_eq!(counts(&store, &context).await, (0, first));

        // Reporting the estimate itself leaves the calibration at 1, so the sums below are exact.
        assert_eq!(context.update_token_count(first).await, Ok(Measurement::Accepted));
        assert_eq!(counts(&store, &context).await, (first, first));
        talk(&mut context, 10..20).await;
        let second = estimate(&context);
        assert_eq!(context.checkpoint().await, Ok(0));
        assert_eq!(counts(&store, &context).await, (first, second));

        context.compact(&Compactor::default(), &options(2000)).await.unwrap();
        let folded = estimate(&context);
        assert!(folded < second / 2);
        assert_eq!(counts(&store, &context).await, (folded, folded));
        assert_eq!(context.checkpoint().await, Ok(1));
        talk(&mut context, 20..21).await;
        assert_eq!(counts(&store, &context).await, (folded, estimate(&context)));

        assert_eq!(context.undo_compaction().await, Ok(true));
        assert_eq!(context.view().len(), 43);
        assert_eq!(counts(&store, &context).await, (estimate(&context), estimate(&context)));
        assert_eq!(context.undo_compaction().await, Ok(false));

        context.revert(1).await.unwrap();
        assert_eq!(counts(&store, &context).await, (folded, folded));
        context.revert(0).await.unwrap();
        assert_eq!(counts(&store, &context).await, (first, second));
        assert!(matches!(context.revert(0).await, Err(Error::NotFound(_))));
        context.clear().await.unwrap();
        assert_eq!(counts(&store, &context).await, (0, system));
    }
}

#[tokio::test]
async fn a_report_anchors_the_count_unless_it_cannot_be_true() {
    let (store, mut context) = start(Format::Chat).await;
    talk(&mut context, 0..20).await;
    let reported = estimate(&context) * 13 / 10;
    context.update_token_count(reported).await.unwrap();
    assert_eq!(context.update_token_count(0).await, Ok(Measurement::Missing));
    assert_eq!(context.update_token_count(reported / 4).await, Ok(Measurement::Truncated));
    assert_eq!(counts(&store, &context).await, (reported, reported));
    talk(&mut context, 20..25).await;
    let (_, count) = counts(&store, &context).await;
    assert!(count.abs_diff(estimate(&context) * 13 / 10) < count / 50, "{count}");

    context.set_system(&"Be brief. ".repeat(100)).await.unwrap();
    let (last, whole) = counts(&store, &context).await;
    assert!(last == whole && whole > count + 200);
}

#[tokio::test]
async fn what_a_revert_or_a_clear_drops_is_archived() {
    let (store, mut context) = start(Format::Chat).await;
    talk(&mut context, 0..1).await;
    context.pin(RULE).await.unwrap();
    context.checkpoint().await.unwrap();
    talk(&mut context, 1..3).await;
    context.revert(0).await.unwrap();
    assert_eq!((context.len(), context.pinned().len()), (2, 1));
    context.clear().await.unwrap();
    assert_eq!((context.len(), context.pinned().len()), (0, 0));
    for (name, len) in [("a~4", 6), ("a~5", 2)] {
        assert_eq!(Recall::of_conversation(store.clone(), name).await.unwrap().len(), len);
    }
}

#[tokio::test]
async fn the_second_writer_of_a_name_is_refused_and_loses_nothing() {
    let (store, mut first) = start(Format::Chat).await;
    let mut second = reopen(&store, &first).await;
    talk(&mut first, 0..1).await;
    let (late, conflict) = (Message::user(Format::Chat, "late"), Err(StoreError::Conflict.into()));
    assert_eq!(second.append(late.clone()).await, conflict);
    assert!(second.is_empty());
    let mut second = reopen(&store, &first).await;
    second.append(late.clone()).await.unwrap();
    assert_eq!(first.clear().await, conflict);
    assert_eq!(reopen(&store, &first).await.len(), 3);

    store.forget("a").await.unwrap();
    talk(&mut reopen(&store, &first).await, 5..6).await;
    assert_eq!(first.pin("its version is 1 again").await, conflict);
    assert_eq!(second.append(late).await, conflict);
}

#[tokio::test]
async fn bad_input_is_named_and_changes_nothing() {
    let (store, mut context) = start(Format::Chat).await;
    talk(&mut context, 0..1).await;
    let mixed = [Message::user(Format::Chat, "fine"), Message::user(Format::Anthropic, "foreign")];
    assert!(context.extend(mixed).await.unwrap_err().to_string().contains("anthropic"));
    assert_eq!((context.len(), reopen(&store, &context).await.len()), (2, 2));
    for (name, format) in [("a", Format::Responses), (" ", Format::Chat), ("b~1", Format::Chat)] {
        assert!(matches!(Context::open(store.clone(), name, format).await, Err(Error::Config(_))));
    }
}

#[tokio::test]
async fn a_fold_after_reopening_equals_one_made_without() {
    for (api, compactor) in
        Api::ALL.into_iter().flat_map(|api| [(api, Compactor::default()), (api, summarising())])
    {
        // Copies of one empty store share its secret, so their folds get the same handles.
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        drop(SqliteStore::open(first.path().join("db")).unwrap());
        std::fs::copy(first.path().join("db"), second.path().join("db")).unwrap();
        let [kept, store] = [&first, &second]
            .map(|folder| Arc::new(SqliteStore::open(folder.path().join("db")).unwrap()));
        let mut kept_up = Context::open(kept, "a", format(api)).await.unwrap();

        let letters: String = (0..24).map(|n| format!("U A(c{n}) T(c{n}) A ")).collect();
        let script = (0..24).fold(Script::parse(&letters), |script, n| {
            script.pad(4 * n + 2, 60 * (n % 9) * (n % 9))
        });
        let mut folds = 0;
        for message in api.messages(&script.body(api)) {
            let message = Message::parse(format(api), &message.to_string()).unwrap();
            let mut reopened = Context::open(store.clone(), "a", format(api)).await.unwrap();
            for context in [&mut kept_up, &mut reopened] {
                context.append(message.clone()).await.unwrap();
                folds += context
                    .compact_if_due(&compactor, &options(4000))
                    .await
                    .unwrap()
                    .iter()
                    .count();
            }
            assert_eq!((reopened.fold(), reopened.view()), (kept_up.fold(), kept_up.view()));
        }
        assert!(folds > 10, "{folds}");
    }
}

#[tokio::test]
async fn a_summary_that_comes_late_leaves_no_gap() {
    let (store, mut context) = start(Format::Chat).await;
    let down = Summariser::new(|_| Err(ModelError::Other("down".into())));
    talk(&mut context, 0..30).await;
    context.compact(&Compactor::default().summariser(down), &options(6000)).await.unwrap();
    assert_eq!(context.fold().unwrap().summary(), None);

    let (mut context, up) = (reopen(&store, &context).await, Summariser::good());
    talk(&mut context, 30..60).await;
    context.compact(&Compactor::default().summariser(up.clone()), &options(6000)).await.unwrap();
    let (fold, asked) = (context.fold().unwrap(), up.asked().concat());
    assert!(fold.text().contains(SUMMARY));
    assert!((0..fold.folded() / 2).all(|n| asked.contains(&format!("How is unit {n}?"))));

    context.undo_compaction().await.unwrap();
    assert_eq!(context.fold().unwrap().summary(), None);
    counts(&store, &context).await;
}
