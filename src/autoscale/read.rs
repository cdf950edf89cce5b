//! The schema of `Microsoft.Insights/autoscaleSettings`, with the bounds that Azure puts on it.

use std::ops::RangeInclusive;
use std::time::Duration;

use itertools::Itertools;
use jiff::civil::{Time, Weekday};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::metric::{Filter, Source};
use super::schedule::{self, Schedule, Weekly};
use super::setting::{Aggregate, Change, Direction, Operator, Profile, Recipient, Rule, Setting};
use super::template::{Invalid, Node, Value};
use crate::limits::NOTICE_RECIPIENTS;

const PROFILES: RangeInclusive<usize> = 1..=20;
const RULES: RangeInclusive<usize> = 0..=10;
const GRAIN_MINUTES: RangeInclusive<u64> = 1..=12 * 60;
const WINDOW_MINUTES: RangeInclusive<u64> = 5..=12 * 60;
const COOLDOWN_MINUTES: RangeInclusive<u64> = 1..=7 * 24 * 60;
const LONGEST_FIXED_DATE: SignedDuration = SignedDuration::from_hours(365 * 24 + 1);

const DAYS: [(&str, Weekday); 7] = [
    ("Monday", Weekday::Monday),
    ("Tuesday", Weekday::Tuesday),
    ("Wednesday", Weekday::Wednesday),
    ("Thursday", Weekday::Thursday),
    ("Friday", Weekday::Friday),
    ("Saturday", Weekday::Saturday),
    ("Sunday", Weekday::Sunday),
];
const STATISTICS: [(&str, Aggregate); 5] = [
    ("Average", Aggregate::Average),
    ("Min", Aggregate::Minimum),
    ("Max", Aggregate::Maximum),
    ("Sum", Aggregate::Total),
    ("Count", Aggregate::Count),
];
const AGGREGATIONS: [(&str, Aggregate); 6] = [
    ("Average", Aggregate::Average),
    ("Minimum", Aggregate::Minimum),
    ("Maximum", Aggregate::Maximum),
    ("Total", Aggregate::Total),
    ("Count", Aggregate::Count),
    ("Last", Aggregate::Last),
];
const OPERATORS: [(&str, Operator); 6] = [
    ("Equals", Operator::Equals),
    ("NotEquals", Operator::NotEquals),
    ("GreaterThan", Operator::GreaterThan),
    ("GreaterThanOrEqual", Operator::GreaterThanOrEqual),
    ("LessThan", Operator::LessThan),
    ("LessThanOrEqual", Operator::LessThanOrEqual),
];
const DIRECTIONS: [(&str, Option<Direction>); 3] =
    [("None", None), ("Increase", Some(Direction::Out)), ("Decrease", Some(Direction::In))];
/// What an action makes of its `value`, if it has a use for one.
type Counted = Option<fn(u32) -> Change>;
const CHANGES: [(&str, Counted); 4] = [
    ("ChangeCount", Some(Change::By)),
    ("PercentChangeCount", Some(Change::ByPercent)),
    ("ExactCount", Some(Change::To)),
    ("ServiceAllowedNextValue", None),
];

pub fn setting(resource: &Node<'_>) -> Result<Setting, Invalid> {
    let wrapped = resource.at("properties").present();
    // Azure's default is off, but whoever hands over bare profiles means them to run.
    let is_on_by_default = wrapped.is_none();
    let properties = wrapped.unwrap_or(resource.clone());
    let is_only_profiles = matches!(resource.value, Value::List(_)) || resource.value.get("capacity").is_some();
    let profiles = if is_only_profiles { resource.clone() } else { properties.at("profiles") };
    Ok(Setting {
        name: properties.at("name").label().or(resource.at("name").label()).unwrap_or("autoscale".to_owned()),
        enabled: properties.at("enabled").flag_or(is_on_by_default)?,
        target: properties.at("targetResourceUri").label(),
        region: properties.at("targetResourceLocation").label().or(resource.at("location").label()),
        profiles: profiles.list(PROFILES, profile)?,
        recipients: recipients(&properties.at("notifications"))?,
    })
}

fn profile(node: &Node<'_>) -> Result<Profile, Invalid> {
    let capacity = node.at("capacity");
    let minimum = capacity.at("minimum").whole(0..=u32::MAX)?;
    let maximum = capacity.at("maximum").whole(minimum..=u32::MAX)?;
    let name = node.at("name").label().ok_or_else(|| node.at("name").expected("the profile's name"))?;
    // The portal ends a weekly profile by starting a copy of the default one, whose name is JSON.
    let inner_name = serde_json::from_str(&name).ok().and_then(|json: serde_json::Value| {
        let name = json.get("name")?.as_str()?;
        Some(name.to_owned())
    });
    Ok(Profile {
        name: inner_name.unwrap_or(name),
        path: node.path.clone(),
        minimum,
        maximum,
        default: capacity.at("default").whole(minimum..=maximum)?,
        rules: node.at("rules").list(RULES, rule)?,
        schedule: match (node.at("fixedDate").present(), node.at("recurrence").present()) {
            (None, None) => Schedule::Default,
            (Some(dates), None) => fixed_date(&dates)?,
            (None, Some(recurrence)) => weekly(&recurrence)?,
            (Some(_), Some(_)) => return Err(node.invalid("has both a fixedDate and a recurrence; keep one")),
        },
    })
}

fn rule(node: &Node<'_>) -> Result<Rule, Invalid> {
    let (trigger, action) = (node.at("metricTrigger"), node.at("scaleAction"));
    let minutes = |span: Duration| span.as_secs().div_ceil(60);
    let grain_minutes = minutes(duration(&trigger.at("timeGrain"), GRAIN_MINUTES)?);
    let windows = grain_minutes.max(*WINDOW_MINUTES.start())..=*WINDOW_MINUTES.end();
    Ok(Rule {
        path: node.path.clone(),
        source: Source::new(trigger.at("metricName").text()?, trigger.at("dimensions").list(0..=10, dimension)?),
        grain_minutes: grain_minutes as usize,
        statistic: trigger.at("statistic").one_of(&STATISTICS)?,
        window_minutes: minutes(duration(&trigger.at("timeWindow"), windows)?) as usize,
        aggregation: trigger.at("timeAggregation").one_of(&AGGREGATIONS)?,
        per_unit: trigger.at("dividePerInstance").flag_or(false)?,
        operator: trigger.at("operator").one_of(&OPERATORS)?,
        threshold: trigger.at("threshold").number()?,
        direction: action.at("direction").one_of(&DIRECTIONS)?,
        change: match action.at("type").one_of(&CHANGES)? {
            Some(change) => change(action.at("value").present().map_or(Ok(1), |value| value.whole(1..=u32::MAX))?),
            None => Change::NextStep,
        },
        cooldown: duration(&action.at("cooldown"), COOLDOWN_MINUTES)?,
    })
}

fn dimension(node: &Node<'_>) -> Result<Filter, Invalid> {
    Ok(Filter {
        dimension: node.at("DimensionName").text()?.to_owned(),
        are_included: node.at("Operator").one_of(&[("Equals", true), ("NotEquals", false)])?,
        values: node.at("Values").items()?.iter().map(|name| name.text().map(str::to_owned)).try_collect()?,
    })
}

/// ISO 8601, or the `0:05:00` that the Azure CLI and PowerShell print.
fn duration(node: &Node<'_>, minutes: RangeInclusive<u64>) -> Result<Duration, Invalid> {
    let parse = |text: &str| {
        let span = text.parse::<Span>().or_else(|_| format!("0{text}").parse()).ok()?;
        Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
    };
    let (least, most) = minutes.into_inner();
    let allowed = Duration::from_mins(least)..=Duration::from_mins(most);
    node.text()
        .ok()
        .and_then(parse)
        .filter(|span| allowed.contains(span))
        .ok_or_else(|| node.expected(format!("a duration from PT{least}M to PT{}H, written like those two", most / 60)))
}

fn zone(node: &Node<'_>) -> Result<TimeZone, Invalid> {
    schedule::time_zone(node.text()?).map_err(|cause| node.invalid(cause))
}

fn fixed_date(node: &Node<'_>) -> Result<Schedule, Invalid> {
    let zone = node.at("timeZone").present().map_or(Ok(TimeZone::UTC), |name| zone(&name))?;
    let moment = |key| {
        let node = node.at(key);
        local_moment(node.text()?, &zone).ok_or_else(|| node.expected("a time such as 2030-12-24T18:00:00"))
    };
    let (start, end) = (moment("start")?, moment("end")?);
    if end <= start || end.duration_since(start) > LONGEST_FIXED_DATE {
        return Err(node.at("end").invalid("must be after the start, by 365 days at most"));
    }
    Ok(Schedule::Fixed(start..end))
}

/// Azure's tools put a `Z` on the local time, so only another offset overrides the zone.
fn local_moment(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match pieces.to_numeric_offset() {
        None | Some(Offset::UTC) => schedule::first_moment(time, zone),
        Some(offset) => offset.to_timestamp(time).ok(),
    }
}

fn weekly(recurrence: &Node<'_>) -> Result<Schedule, Invalid> {
    recurrence.at("frequency").one_of(&[("Week", ())])?;
    let schedule = recurrence.at("schedule");
    let hours = schedule.at("hours").list(1..=24, |hour| hour.whole(0..=23))?;
    let minutes = schedule.at("minutes").list(1..=60, |minute| minute.whole(0..=59))?;
    let time = |(hour, minute): (&u32, &u32)| Time::constant(*hour as i8, *minute as i8, 0, 0);
    Ok(Schedule::Weekly(Weekly {
        zone: zone(&schedule.at("timeZone"))?,
        days: schedule.at("days").list(1..=7, |day| day.one_of(&DAYS))?,
        times: hours.iter().cartesian_product(&minutes).map(time).sorted().collect(),
    }))
}

/// No decision depends on an address, so one that cannot be worked out does not spoil the setting.
fn recipients(notifications: &Node<'_>) -> Result<Vec<Recipient>, Invalid> {
    fn items<'a>(list: &Node<'a>) -> Vec<Node<'a>> {
        list.items().unwrap_or_else(|_| vec![list.clone()])
    }
    let mut recipients = Vec::new();
    let mut add = |address: Node<'_>, known: &dyn Fn(String) -> Recipient| {
        match (address.value, address.text()) {
            (_, Ok("")) => {}
            (_, Ok(text)) => recipients.push(known(text.to_owned())),
            (Value::Unknown { .. }, Err(doubt)) => recipients.push(Recipient::Unknown(doubt.to_string())),
            (_, Err(invalid)) => return Err(invalid),
        }
        Ok(())
    };
    for notification in items(notifications) {
        for webhook in items(&notification.at("webhooks")) {
            let properties = webhook.at("properties").present().map_or(serde_json::json!({}), |it| it.value.to_json());
            add(webhook.at("serviceUri"), &|url| Recipient::Webhook { url, properties: properties.clone() })?;
        }
        for address in items(&notification.at("email").at("customEmails")) {
            add(address, &Recipient::Mail)?;
        }
    }
    if recipients.len() > NOTICE_RECIPIENTS {
        return Err(notifications.invalid(format!("has more than {NOTICE_RECIPIENTS} webhooks and mail addresses")));
    }
    Ok(recipients)
}
