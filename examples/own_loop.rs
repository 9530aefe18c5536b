//! A loop of your own that stays inside its window: `cargo run --example own_loop`.

mod demo;

use ctxfold::{CompactOptions, Compactor, Context, Format, Message, Prompt};

#[tokio::main]
async fn main() -> Result<(), ctxfold::Error> {
    let model = demo::model()?;
    let compactor = Compactor::default().summariser(model.clone());
    let options = CompactOptions::new(compactor.budget(2_000, Some(300))?);
    let mut context = Context::in_memory(Format::Chat);

    for day in 1..=12 {
        let readings: String =
            (0..24).map(|hour| format!("{hour}h {}°C, ", (day * hour) % 17)).collect();
        let question = format!("When was day {day} warmest?\n{readings}");
        context.append(Message::user(Format::Chat, &question)).await?;
        if let Some(result) = context.compact_if_due(&compactor, &options).await? {
            println!("{}", result.receipt);
        }

        // Any client will do here: messages serialise as the provider's own JSON.
        let mut prompt = Prompt::new(context.view());
        prompt.max_output_tokens = Some(300);
        let reply = model.complete(&prompt, &mut |_| {}).await?;
        if let Some(usage) = reply.usage {
            context.update_token_count(usage.input).await?;
        }
        println!("[{} tokens] {}", context.token_count_with_pending(), reply.text());
        context.extend(reply.messages).await?;
    }
    Ok(())
}
