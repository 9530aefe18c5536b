//! What a reply teaches about its conversation and its route while it is passed on.

use std::sync::Arc;

use ctxfold::{Measurement, Meter};
use ctxfold_core::{Outbound, window_after_overflow, window_after_truncation};

use crate::reply::{Lesson, Tap};
use crate::step::{LEAST_WINDOW, Step};
use crate::trails::{Trail, Trails};
use crate::windows::window_for_others;

/// A count is stored only from this share of the trigger on, since each costs a write.
const NEAR_TRIGGER: f64 = 0.8;

/// Leaves this step's trail for the next one, and again once the reply gives its usage.
pub(crate) fn tap(step: &Step, sent: &Outbound) -> Tap {
    let (proxy, route) = (Arc::clone(&step.proxy), Arc::clone(&step.route));
    let (tip, window) = (step.chain.tip(step.request.history.len()), step.window);
    let (size, tokens, cap) = (sent.size, sent.tokens, sent.cap.unwrap_or(0));
    let fold = step.fold.as_ref().map(|known| known.handle.clone());
    let mut trail = Trail { lookup: step.chain.lookup.clone(), tip, fold, meter: step.meter };
    proxy.trails.leave(trail.clone());
    let mut key = (!step.is_repeat && is_near_trigger(step, tokens))
        .then(|| Trails::key(&step.request, &step.chain));

    Tap::new(step.request.history.format(), move |lesson| match lesson {
        Lesson::Overflow(named) => {
            proxy.metrics.overflow(false);
            let guess = window_after_overflow(window, named, tokens, cap).max(LEAST_WINDOW);
            route.learn(named.map_or(guess, |named| window_for_others(guess, named)));
        }
        Lesson::PromptTokens(read) => match trail.meter.measure_size(size, read) {
            Measurement::Accepted => {
                route.accepted(read);
                route.facts().meter = trail.meter;
                proxy.trails.leave(trail.clone());
                if let Some(key) = key.take() {
                    proxy.trails.save_in_background(key, &trail);
                }
            }
            Measurement::Truncated => {
                proxy.metrics.truncations.inc();
                tracing::warn!(
                    sent = tokens,
                    read,
                    "the upstream silently truncated the prompt: raise its window, or give --window"
                );
                // A server cuts to half its window at the least. One that has read far more than
                // that is only leaving its cached tokens out of the count.
                let is_credible = route.facts().largest <= read.saturating_mul(2) + 32;
                if let Some(window) = window_after_truncation(read).filter(|_| is_credible) {
                    route.learn(window);
                }
            }
            _ => {}
        },
    })
}

/// By our count, or by that of a process which knows nothing of the provider's.
fn is_near_trigger(step: &Step, tokens: usize) -> bool {
    step.budget().trigger().is_some_and(|trigger| {
        let uncalibrated = Meter::default().count(&step.request.history);
        tokens.max(uncalibrated) as f64 >= trigger as f64 * NEAR_TRIGGER
    })
}
