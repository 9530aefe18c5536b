//! The strictest chat templates and gateways must accept both the view and the summary request.

use ctxfold_testkit::Rules;

use crate::scene::*;

#[test]
fn the_view_has_one_system_message_and_then_one_user_message() {
    for ending in ["", "A U", "A U A(c1) T(c1)"] {
        for compactor in [ledger(), simple(0), simple(1), simple(2), simple(3)] {
            for request in folded(&work("S U", 8, 500, ending), 8_000, &compactor) {
                assert_eq!(Rules::MISTRAL.validate(request.api, &request.sent()), Ok(()));
                assert!(roles(&request).starts_with('U') && !roles(&request).contains("UU"));
            }
        }
    }
}

#[tokio::test]
async fn the_summary_request_is_one_message_with_no_tool_blocks_or_blank_parts() {
    for mut request in requests(&work("S U", 8, 500, "").text(3, "").text(5, " "), 8_000) {
        let provider = summarising().rules(Rules::MISTRAL).start();
        request.compact(&simple(0).summariser(client(request.api, &provider))).await.unwrap();
        provider.assert_all_accepted();
        let body = &provider.requests()[0].body;
        let turns = request.api.messages(body).iter().filter(|message| message["role"] != "system");
        assert_eq!(turns.map(|message| &message["role"]).collect::<Vec<_>>(), ["user"]);
        assert!(body["tools"].is_null() && !body.to_string().contains("\"w0\""));
        assert_accepted(&request);
    }
}
