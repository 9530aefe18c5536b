//! What recall finds, in what order, and how much it says.

use std::sync::Arc;

use ctxfold::{
    Compactor, Context, Error, Format, MemoryStore, Message, Recall, RecallRequest, ToolResult,
    estimate_tokens,
};
use serde_json::json;

use crate::scene::{calling, log, options, talk};

fn over(texts: &[&str]) -> Recall {
    Recall::of_messages(texts.iter().map(|text| Message::user(Format::Chat, text)))
}

fn paged(mut request: RecallRequest, page: usize) -> RecallRequest {
    request.page = Some(page);
    request
}

#[tokio::test]
async fn identifiers_paths_phrases_and_chinese_come_first() {
    let recall = over(&[
        "call order_12 once",
        "call order_123, and order_123 again",
        "see src/net/retry.rs:41",
        "src, net and retry.rs are all names; retry the net",
        "The Lock is held\ntoo long",
        "too long a lock is never held",
        "我们决定把数据库迁移到新的集群",
        "数据很多，仓库很大",
    ]);
    let queries = [
        ("order_12", 1),
        ("ORDER_123", 2),
        ("net/retry.rs", 3),
        ("lock is held too long", 5),
        ("\"never held\"", 6),
        ("数据库", 7),
        ("迁移数据库", 7),
        ("仓", 8),
    ];
    for (query, best) in queries {
        assert_eq!(recall.search(query).await.unwrap().first(), Some(&best), "{query}");
    }
    assert_eq!(recall.search("absent").await, Ok(vec![]));
}

#[tokio::test]
async fn no_character_of_a_query_is_syntax() {
    for query in [
        ".*",
        "a|b",
        "(",
        "[x",
        "\\",
        "\"",
        "\"\"",
        "%",
        "_",
        "'--",
        "x*",
        "^$",
        "NEAR(a b)",
        "col:x",
        "-x",
        "\0",
        "İ",
    ] {
        let recall = over(&["plain", &format!("it has {query} inside"), "other"]);
        assert_eq!(recall.search(query).await.unwrap()[0], 2, "{query}");
        assert!(recall.answer(&RecallRequest::search(query)).await.unwrap().contains(query));
    }
    assert_eq!(over(&["plain"]).search(".*").await, Ok(vec![]));
    let long = "数据".repeat(50_000);
    assert_eq!(over(&[&long]).search(&long).await, Ok(vec![1]));
}

#[tokio::test]
async fn calls_are_searched_but_recall_s_own_are_not() {
    let call = |name, arguments| calling(1, name, &arguments).messages;
    let own = over(&["C:\\tmp\\a.txt"]).answer(&RecallRequest::message(1)).await.unwrap();
    let messages = [
        call("product_recall", json!({"path": "C:\\tmp\\a.txt"})),
        call("recall", json!({"query": "C:\\tmp\\a.txt"})),
        Message::tool_results(Format::Chat, &[ToolResult::ok("call_1", own)]),
    ];
    assert_eq!(Recall::of_messages(messages.concat()).search("C:\\tmp\\a.txt").await, Ok(vec![1]));
}

#[tokio::test]
async fn a_message_s_pages_are_bounded_and_add_up_to_it() {
    let texts = [
        log(1, 200),
        "数据库😀".repeat(700),
        "`".repeat(3000),
        "9".repeat(5000),
        " \n".repeat(4000),
        String::new(),
    ];
    for (text, tokens) in
        texts.iter().flat_map(|text| [160, 700, usize::MAX].map(|tokens| (text, tokens)))
    {
        let (recall, mut whole) = (over(&[text]).max_tokens(tokens), String::new());
        for page in 1.. {
            let answer = recall.answer(&paged(RecallRequest::message(1), page)).await.unwrap();
            assert!(estimate_tokens(&answer) <= tokens, "{answer}");
            let [_, fence, rest] = answer.splitn(3, '\n').collect::<Vec<_>>()[..] else { break };
            whole += rest.strip_suffix(&format!("\n{fence}\n")).unwrap();
        }
        assert_eq!(whole, *text);
    }
}

#[tokio::test]
async fn a_search_s_pages_are_bounded_and_name_every_match_once() {
    for filler in ["word ", "`", "数据", "7f3a9"] {
        let text = format!("{0} needle {0}\n", filler.repeat(100)).repeat(5);
        for tokens in [160, 500, 4000] {
            let (recall, mut all) = (over(&[text.as_str(); 30]).max_tokens(tokens), String::new());
            for page in (1..=31).chain([usize::MAX]) {
                let answer =
                    recall.answer(&paged(RecallRequest::search("needle"), page)).await.unwrap();
                assert!(estimate_tokens(&answer) <= tokens, "{tokens}: {answer}");
                all += &answer;
            }
            assert!((1..=30).all(|n| all.matches(&format!("Message {n} (")).count() == 1));
            assert!(all.matches("needle").count() >= 30, "{tokens}: {all}");
        }
    }
}

#[tokio::test]
async fn a_request_for_nothing_says_what_to_ask() {
    for request in
        [json!({}), json!({"query": " "}), json!({"message": 0}), json!({"message": u64::MAX})]
    {
        let answer = over(&["a"]).answer(&serde_json::from_value(request).unwrap()).await;
        assert!(matches!(answer, Err(Error::NotFound(_))));
    }
}

#[tokio::test]
async fn a_handle_reaches_only_its_own_conversation() {
    let (store, mut handles) = (Arc::new(MemoryStore::new()), Vec::new());
    for (name, own) in [("a", 100), ("b", 200)] {
        let mut context = Context::open(store.clone(), name, Format::Chat).await.unwrap();
        talk(&mut context, 0..20).await;
        talk(&mut context, own..own + 1).await;
        context.compact(&Compactor::default(), &options(3000)).await.unwrap();
        handles.push(context.fold().unwrap().handle().unwrap().to_owned());
    }
    let recall = Recall::of_handle(store.clone(), &handles[0]).await.unwrap();
    assert_eq!(recall.search("unit_100").await, Ok(vec![42, 41]));
    assert_eq!(recall.search("unit_200").await, Ok(vec![]));
    assert!(recall.message(43).await.is_err());
    for guess in ["a", "", "%", &handles[0][..8]] {
        assert!(matches!(Recall::of_handle(store.clone(), guess).await, Err(Error::NotFound(_))));
    }
}
