//! Text is never cut inside a character.

use ctxfold::Transcript;
use ctxfold_testkit::Script;

use crate::scene::*;

#[test]
fn no_clip_splits_an_emoji() {
    for letters in 0..8 {
        let text = "a".repeat(letters) + &"😀".repeat(3_000);
        let script = Script::parse("U A(c1) T(c1)").text(0, &text).text(2, &text);
        for request in folded(&script, 2_000 + letters, &ledger()) {
            assert!(request.text().contains("😀\n[…") && !request.text().contains('\u{fffd}'));
        }
    }
}

#[test]
fn a_lone_surrogate_does_not_spread_to_the_fold() {
    let [mut request, ..] = requests(&work("U", 8, 500, "").text(0, "Torn LONE here"), 4_000);
    let body = request.original.to_string().replace("LONE", r"\ud83d");
    request.transcript = Transcript::parse(body).unwrap();
    request.compact_now(&ledger()).unwrap();
    assert!(request.text().contains("Torn \u{fffd} here"));
}
