//! Compacts a saved conversation once: `cargo run --example manual`.

mod demo;

use ctxfold::{CompactOptions, Compactor, Transcript};

#[tokio::main]
async fn main() -> Result<(), ctxfold::Error> {
    let mut transcript = Transcript::parse(include_str!("session.json"))?;
    let compactor = Compactor::default().summariser(demo::model()?);
    let options =
        CompactOptions::new(compactor.budget(8_000, Some(1_000))?).focus("what is left to do");

    let result = compactor.compact(transcript.history_mut(), &options).await?;

    // `result.messages` is what to send from now on.
    if let Some(fold) = &result.fold {
        println!("{}\n", fold.text());
    }
    println!("{}", result.receipt);
    Ok(())
}
