//! A context's excerpts, whose messages are only in the store.

use std::sync::{Arc, Mutex};

use ctxfold::{Agent, Compactor, Context, Format, MemoryStore, Message, Prompt, Reply, Store};

use crate::scene::{Scripted, check, options, talk};

const QUOTED: &str = "checked src/unit_7.rs and found part 5 in order";

async fn folded(store: Arc<dyn Store>) -> Context {
    let mut context = Context::open(store.clone(), "a", Format::Chat).await.unwrap();
    talk(&mut context, 0..300).await;
    context.compact(&Compactor::default(), &options(3000)).await.unwrap();
    assert!(!context.fold().unwrap().text().contains(QUOTED));
    Context::open(store, "a", Format::Chat).await.unwrap()
}

/// For every kind of store.
pub(crate) async fn excerpts_are_kept_until_their_conversation_is_forgotten(store: Arc<dyn Store>) {
    let mut context = folded(store.clone()).await;
    let start = context.checkpoint().await.unwrap();
    let before = context.view();
    context.append(Message::user(Format::Chat, "What was in unit_7.rs?")).await.unwrap();
    assert!(
        context.compact_if_due(&Compactor::default(), &options(16_000)).await.unwrap().is_none()
    );
    assert!(context.view().pop().unwrap().text().contains(QUOTED));

    store.sweep().await.unwrap();
    assert_eq!(
        Context::open(store.clone(), "a", Format::Chat).await.unwrap().view(),
        context.view()
    );
    context.revert(start).await.unwrap();
    assert_eq!(context.view(), before);
    store.forget("a").await.unwrap();
    assert_eq!(store.facts("fold ").await.unwrap(), []);
}

#[tokio::test]
async fn an_agent_shows_them_to_its_model_and_keeps_the_users_message_as_it_was() {
    let seen = Arc::new(Mutex::new(String::new()));
    let last = Arc::clone(&seen);
    let model = Scripted(Format::Chat, move |prompt: &Prompt| {
        *last.lock().unwrap() = prompt.messages.last().unwrap().text();
        Ok(Reply::from_text(Format::Chat, "Twelve parts."))
    });
    let mut agent = Agent::new(model, folded(Arc::new(MemoryStore::new())).await)
        .tool(check())
        .max_context_size(16_000);
    agent.run("What was in unit_7.rs?").await.unwrap();
    assert!(seen.lock().unwrap().contains(QUOTED));
    assert_eq!(
        agent.context().recall().message(601).await.unwrap().text(),
        "What was in unit_7.rs?"
    );
}
