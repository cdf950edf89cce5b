//! ListGroups v0-5: a filter by state from v4, and by group protocol from v5.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::auth::{Operation, Resource};
use crate::group::Group;
use crate::kafka::context::{Context, text};
use crate::namespace::Coordinated;

pub fn handle(cx: &Context<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let passes = |filter: &[StrBytes], name: &str| {
        filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(name))
    };
    if let Err(failure) = cx.spared(Resource::Cluster) {
        return ListGroupsResponse::default().with_error_code(failure.error.code());
    }
    let sees_all = cx.may(Operation::Describe, Resource::Cluster);
    let visible =
        cx.namespace.group_ids().into_iter().filter(|id| sees_all || cx.may(Operation::Describe, Resource::Group(id)));
    let groups = visible.filter(|id| cx.coordinates(Coordinated::Group(id))).filter_map(|id| {
        let group = cx
            .namespace
            .inspect_group(&id, Group::summary)
            .filter(|group| group.members > 0 || !cx.answers_as_event_hubs())?;
        (passes(&request.states_filter, group.state) && passes(&request.types_filter, group.kind)).then(|| {
            let listed = ListedGroup::default().with_group_id(text(&id)).with_protocol_type(group.protocol_type.into());
            listed.with_group_state(group.state.into()).with_group_type(group.kind.into())
        })
    });
    ListGroupsResponse::default().with_groups(groups.collect())
}
