//! `ctxfold plugin`, which the agents' plugins run.

use std::sync::Arc;

use ctxfold::Model;
use ctxfold::internal::{PluginRequest, decode_text};

use crate::failure::Failure;
use crate::input::read_bytes;
use crate::settings::{Settings, parse_switch};
use crate::store_flag::StoreFlag;
use crate::terminal::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Ask no model for summaries
    #[arg(long, env = "CTXFOLD_NO_SUMMARY", value_parser = parse_switch)]
    no_summary: bool,

    /// It is here so that a user who has set its variable gets no text stored.
    #[arg(long, env = "CTXFOLD_NO_MESSAGES", value_parser = parse_switch, hide = true)]
    no_messages: bool,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let mut config = args.settings.config()?;
    config.proxy.summaries &= !args.no_summary;
    if args.no_messages || !config.proxy.keep_messages {
        return Err(Failure::Usage(
            "a plugin must store what it folds, and ctxfold is set to store no messages".into(),
        ));
    }
    let stdin = "-".as_ref();
    let json = decode_text(read_bytes(stdin)?).map_err(|why| Failure::at(stdin, why))?;
    let request = PluginRequest::parse(&json)?;
    let model = args.settings.summary_model(&config)?.map(|own| Arc::new(own) as Arc<dyn Model>);
    let reply =
        request.answer(config, args.settings.window, args.store.open().await?, model).await?;
    print(&format!("{}\n", serde_json::json!(reply)))
}
