//! When a profile applies.

use std::cmp::Reverse;
use std::iter;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use strum::IntoEnumIterator;
use windows_timezones::WindowsTimezone;

use super::setting::Profile;

/// More than any clock has been put back for daylight saving.
const LONGEST_FOLD: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Debug)]
pub enum Schedule {
    Default,
    Fixed(Range<Timestamp>),
    Weekly(Weekly),
}

/// It has starts but no end: it lasts until another weekly profile starts.
#[derive(Clone, Debug)]
pub struct Weekly {
    pub zone: TimeZone,
    pub days: Vec<Weekday>,
    /// In rising order.
    pub times: Vec<Time>,
}

impl Weekly {
    fn starts_on(&self, date: Date) -> impl DoubleEndedIterator<Item = DateTime> {
        let times = if self.days.contains(&date.weekday()) { self.times.as_slice() } else { &[] };
        times.iter().map(move |time| date.to_datetime(*time))
    }

    fn latest_start(&self, now: Timestamp) -> Option<Timestamp> {
        let horizon = self.zone.to_datetime(now).checked_add(LONGEST_FOLD).ok()?;
        iter::successors(Some(horizon.date()), |date| date.yesterday().ok())
            .take(9)
            .flat_map(|date| self.starts_on(date).rev())
            .filter(|start| *start <= horizon)
            .filter_map(|start| first_moment(start, &self.zone))
            .find(|start| *start <= now)
    }
}

/// The index of the profile in force. Fixed dates come first, then the weekly profile that started last, then
/// the default. Of equals, the first wins.
pub fn profile_at(profiles: &[Profile], now: Timestamp) -> Option<usize> {
    let rank = |profile: &Profile| match &profile.schedule {
        Schedule::Fixed(dates) => dates.contains(&now).then_some((0, None)),
        Schedule::Weekly(weekly) => weekly.latest_start(now).map(|start| (1, Some(Reverse(start)))),
        Schedule::Default => Some((2, None)),
    };
    profiles.iter().enumerate().filter_map(|(at, profile)| Some((rank(profile)?, at))).min().map(|(_, at)| at)
}

/// Whether a profile will be in force at some time from `now` on.
pub fn can_apply(profiles: &[Profile], at: usize, now: Timestamp) -> bool {
    let ends = profiles.iter().filter_map(|profile| match &profile.schedule {
        Schedule::Fixed(dates) => Some(dates.end),
        _ => None,
    });
    let wins = |time: Timestamp| time >= now && profile_at(profiles, time) == Some(at);
    match &profiles[at].schedule {
        Schedule::Fixed(dates) => ends.chain([dates.start, now]).any(wins),
        Schedule::Default => ends.chain([now]).any(wins),
        // Two zones may agree in one season and differ in another.
        Schedule::Weekly(weekly) => {
            let free = ends.fold(now, Timestamp::max);
            let days = (0..4).flat_map(|season| (1..=7).map(move |day| season * 91 + day));
            days.filter_map(|days| free.checked_add(SignedDuration::from_hours(24 * days)).ok())
                .flat_map(|day| weekly.starts_on(weekly.zone.to_datetime(day).date()))
                .filter_map(|start| first_moment(start, &weekly.zone))
                .any(wins)
        }
    }
}

/// When the clocks of `zone` first show `time`, or jump over it.
pub fn first_moment(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let candidates = zone.to_ambiguous_timestamp(time);
    let earlier = candidates.earlier().ok()?;
    match candidates.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|jump| jump.timestamp()),
        _ => Some(earlier),
    }
}

/// By its Windows name, as Azure has it, or its IANA name.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    let windows = WindowsTimezone::iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    TimeZone::get(windows.map_or(name, |zone| zone.tzdb_id())).map_err(|_| {
        format!("{name:?} is no time zone; use a Windows name (Eastern Standard Time) or an IANA one (Europe/Paris)")
    })
}
