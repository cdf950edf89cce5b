//! Why a group refuses a request.

use crate::pattern::InvalidPattern;
use crate::record::NotStored;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    #[error("The group id must not be empty, nor longer than 32,767 bytes.")]
    InvalidGroupId,
    #[error("{0} has more than {1} bytes.")]
    TooLong(&'static str, usize),
    #[error("The group does not exist.")]
    UnknownGroup,
    #[error("The group has members.")]
    NotEmpty,
    #[error("The group has as many members as it may have.")]
    Full,
    #[error("The group has no such member.")]
    UnknownMember,
    #[error("The member must join again with the id that it has just been given.")]
    MemberIdRequired,
    #[error("Another member has taken over this instance id.")]
    FencedInstance,
    #[error("The group is in another generation.")]
    WrongGeneration,
    #[error("The group is rebalancing.")]
    Rebalancing,
    #[error("The member shares no protocol with the group.")]
    InconsistentProtocol,
    #[error("The session time-out is outside group.min.session.timeout.ms and group.max.session.timeout.ms.")]
    InvalidSessionTimeout,
    #[error("A member of the group is subscribed to the topic.")]
    SubscribedToTopic,
    #[error("The member's epoch is not its current one. It must give up its partitions and join again.")]
    FencedEpoch,
    #[error("The member's epoch is not its current one. It may try again after its next heartbeat.")]
    StaleEpoch,
    #[error("A member on the consumer protocol must commit with OffsetCommit v9 or later.")]
    EpochRequired,
    #[error("The member that has this instance id has not left.")]
    UnreleasedInstance,
    #[error("The group is on the classic protocol.")]
    IsClassic,
    #[error("The group cannot move to the consumer protocol, since {0}.")]
    NotUpgradable(&'static str),
    #[error(transparent)]
    Pattern(#[from] InvalidPattern),
    #[error(transparent)]
    NotStored(#[from] NotStored),
}
