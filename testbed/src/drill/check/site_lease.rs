//! What the candidates for the site Lease saw.

use std::time::Duration;

use holdfast_sim::leases::{Exchange, check_linearizable, check_one_holder};

use super::Finding;
use crate::drill::file::{Pace, Tenure};
use crate::drill::history::{Entry, Event, TERM};

/// client-go's elector gives up after two thirds of its term, with its default settings.
const RENEW_DEADLINE: Duration = Duration::from_millis(TERM.as_secs() * 2000 / 3);

pub(super) fn judge(tenure: Tenure, history: &[Entry], pace: Pace) -> Finding {
    let exchanges = Vec::from_iter(history.iter().filter_map(|entry| match &entry.event {
        Event::Asked(exchange) => Some(exchange.clone()),
        _ => None,
    }));
    let won = Vec::from_iter(exchanges.iter().filter(|it| it.is_won()));
    let (Some(first), Some(end)) = (won.first(), history.last()) else {
        return Err("nobody ever held the site lease".to_owned()).into();
    };
    match tenure {
        Tenure::OneHolder => check_one_holder(&exchanges, TERM).into(),
        Tenure::Linearizable => check_linearizable(&exchanges).into(),
        Tenure::NoGapOver(limit) => no_gap(&won, end.at, limit.at(pace)),
        Tenure::Unbroken => match won.iter().find(|it| it.client != first.client) {
            Some(rival) => Err(format!("{} took it at {:.1?}", rival.client, rival.ended)).into(),
            None => no_gap(&won, end.at, RENEW_DEADLINE),
        },
    }
}

fn no_gap(won: &[&Exchange], end: Duration, limit: Duration) -> Finding {
    let times = won.iter().map(|it| it.ended).chain([end]);
    let gaps = times.clone().zip(times.skip(1));
    let (gap, from) =
        (gaps.map(|(from, to)| (to.saturating_sub(from), from)).max()).unwrap_or_default();
    Finding {
        breach: (gap > limit).then(|| format!("nobody renewed it for {gap:.1?}, from {from:.1?}")),
        figure: Some(gap),
    }
}
