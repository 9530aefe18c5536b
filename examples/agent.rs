//! An agent with a tool, saved as it goes: `cargo run --example agent`. Run it again, and it goes on.

mod demo;

use std::sync::Arc;

use ctxfold::{Agent, Context, Event, Format, SqliteStore, ToolSpec, tool_fn};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), ctxfold::Error> {
    let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}});
    let track = tool_fn(ToolSpec::new("track", "Tracks a parcel.", schema), async |arguments| {
        let id = arguments["id"].as_str().ok_or("give the parcel's id")?;
        let scans: String = (1..40).map(|depot| format!("\n{id} passed depot {depot}")).collect();
        Ok(format!("Parcel {id} was delivered.{scans}"))
    });

    let store = Arc::new(SqliteStore::open("target/example-agent.db")?);
    let context = Context::open(store, "parcels", Format::Chat).await?;
    let mut agent = Agent::new(demo::model()?, context)
        .system("You track parcels. Answer in one line.")
        .tool(track)
        .max_context_size(4_000)
        .on_event(|event| match event {
            Event::Text(text) => print!("{text}"),
            Event::CompactionEnded(receipt) => println!("{receipt}"),
            _ => {}
        });

    for parcel in 1..=10 {
        agent.run(&format!("Where is parcel P{parcel}?")).await?;
        println!();
    }
    println!("{} messages are stored.", agent.context().len());
    Ok(())
}
