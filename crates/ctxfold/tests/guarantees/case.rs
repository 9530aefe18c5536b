//! What the properties range over.

use ctxfold::{
    Budget, CompactionResult, Compactor, EngineError, Error, Format, LedgerCompaction, Rejection,
    Reply, SimpleCompaction, estimate_tokens,
};
use ctxfold_testkit::{Api, Script, Shape};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{self, Request, SUMMARY, Summariser};

pub(crate) const PINNED: &str = "Never touch `prod/`; 不要 push.";

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    Ledger { keep: Option<usize>, summarises: bool },
    Simple { keep: usize },
}

/// A conversation by its seed, so that a failure prints in one line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) seed: u64,
    pub(crate) shape: Shape,
    pub(crate) api: Api,
    pub(crate) window: usize,
    pub(crate) reserve: usize,
    pub(crate) way: Way,
    pub(crate) pins: bool,
}

pub(crate) fn cases() -> impl Strategy<Value = Case> {
    let shape = (0..30usize, select(&[40, 400, 1200][..]), select(&[0, 12_000][..])).prop_map(
        |(steps, result_tokens, huge_tokens)| Shape { steps, result_tokens, huge_tokens },
    );
    let window = prop_oneof![1 => 50..1_200usize, 3 => 1_200..8_000usize, 1 => 8_000..60_000usize];
    let way = prop_oneof![
        2 => (proptest::option::weighted(0.3, 0..6usize), any::<bool>())
            .prop_map(|(keep, summarises)| Way::Ledger { keep, summarises }),
        1 => (0..5usize).prop_map(|keep| Way::Simple { keep }),
    ];
    let seed = any::<u64>().no_shrink();
    (seed, shape, select(&Api::ALL[..]), window, 0..30usize, way, any::<bool>()).prop_map(
        |(seed, shape, api, window, percent, way, pins)| Case {
            seed,
            shape,
            api,
            window,
            reserve: window * percent / 100,
            way,
            pins,
        },
    )
}

impl Case {
    pub(crate) fn script(&self) -> Script {
        Script::generate(self.seed, self.shape)
    }

    pub(crate) fn budget(&self) -> Budget {
        support::budget(self.window, self.reserve)
    }

    pub(crate) fn request(&self, script: &Script) -> Request {
        let mut request = Request::new(self.api, script, self.budget());
        if self.pins {
            request.history_mut().pin(PINNED);
        }
        request
    }

    /// Its summariser uses most of the words that it is allowed, as real ones do.
    pub(crate) fn compactor(&self) -> Compactor {
        self.compactor_with(Summariser::new(|asked| {
            let (_, limit) = asked.rsplit_once("at most ").unwrap();
            let words: usize = limit.split(' ').next().unwrap().parse().unwrap();
            let text = format!("{SUMMARY}{}", " onward".repeat(words.saturating_sub(8)));
            Ok(Reply::from_text(Format::Chat, &text))
        }))
    }

    pub(crate) fn compactor_with(&self, summariser: Summariser) -> Compactor {
        match self.way {
            Way::Ledger { keep, summarises } => {
                let mut strategy = LedgerCompaction::default();
                strategy.max_preserved_messages = keep;
                let compactor = Compactor::default().strategy(strategy);
                if summarises { compactor.summariser(summariser) } else { compactor }
            }
            Way::Simple { keep } => {
                Compactor::default().strategy(SimpleCompaction::new(keep)).summariser(summariser)
            }
        }
    }

    /// The request after a compaction, unless that failed in a way that is allowed.
    pub(crate) fn compacted(&self) -> Option<(Request, CompactionResult)> {
        let mut request = self.request(&self.script());
        let outcome = request.compact_now(&self.compactor());
        let result = self.allowed(&request, outcome)?;
        Some((request, result))
    }

    /// Panics on an error that the strategy may not give.
    pub(crate) fn allowed<T>(&self, request: &Request, outcome: Result<T, Error>) -> Option<T> {
        match (outcome, self.way) {
            (Ok(result), _) => return Some(result),
            (Err(Error::Engine(EngineError::NoRoom { window, reserve, .. })), _) => {
                assert_eq!((window, reserve), (self.window, self.reserve));
                assert!(self.room(request) < 80, "refused with room for {}", self.room(request));
            }
            (Err(Error::Engine(EngineError::TailTooLarge { .. })), Way::Simple { .. }) => {}
            (Err(Error::Summary(Rejection::WindowTooSmall)), Way::Simple { .. }) => {
                assert!(self.window < 1_500);
            }
            (Err(error), _) => panic!("{error}"),
        }
        None
    }

    /// What the fixed part, the pinned text and the reserve leave of the window.
    pub(crate) fn room(&self, request: &Request) -> usize {
        let pinned = if self.pins { estimate_tokens(PINNED) } else { 0 };
        (self.window - self.reserve).saturating_sub(request.history().fixed_tokens() + pinned)
    }
}
