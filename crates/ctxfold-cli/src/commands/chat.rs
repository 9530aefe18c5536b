//! `ctxfold chat`.

use std::hash::{BuildHasher, RandomState};

use ctxfold::{Agent, Compactor, Context, Model, Store};

use crate::chat::Chat;
use crate::failure::Failure;
use crate::settings::{Settings, parse_tokens};
use crate::store_flag::StoreFlag;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The conversation to resume or start [default: a new one]
    #[arg(long, value_name = "NAME")]
    conversation: Option<String>,

    /// The most tokens that one reply may take
    #[arg(long, value_name = "N", value_parser = parse_tokens)]
    max_output_tokens: Option<usize>,

    /// The system prompt. It is saved with the conversation
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,

    /// Offer the model no recall tool, for servers that refuse tools
    #[arg(long)]
    no_recall: bool,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let config = args.settings.config()?;
    let model = args.settings.model(&config)?.ok_or_else(|| {
        Failure::Usage("chat needs a model: give --model and --base-url, or --config".into())
    })?;
    let window = args.settings.find_window(&config).await?;
    let compactor = Compactor::new(&config);
    compactor.control().validate(window).map_err(ctxfold::Error::from)?;

    let store = args.store.open().await?;
    let name = match args.conversation {
        Some(name) => name,
        None => unused_name(&*store).await?,
    };
    let mut context = Context::open(store, &name, model.format()).await?;
    if let Some(system) = &args.system {
        context.set_system(system).await?;
    }
    let mut agent = Agent::new(model, context).compactor(compactor);
    if let Some(window) = window {
        agent = agent.max_context_size(window);
    }
    if let Some(tokens) = args.max_output_tokens {
        agent = agent.max_output_tokens(tokens);
    }
    if args.no_recall {
        agent = agent.without_recall();
    }
    Chat::new(agent, window)?.run().await
}

async fn unused_name(store: &dyn Store) -> Result<String, Failure> {
    loop {
        let name = format!("chat-{:06x}", RandomState::new().hash_one(()) & 0xff_ffff);
        if store.conversation(&name).await?.is_none() {
            return Ok(name);
        }
    }
}
