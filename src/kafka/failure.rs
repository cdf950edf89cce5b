//! The one place where the core's errors become Kafka's codes.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::StrBytes;

use crate::auth::CredentialError;
use crate::auth::acl::AclError;
use crate::capacity::{Limit, Refusal};
use crate::config::ConfigError;
use crate::group::GroupError;
use crate::namespace::{ReadError, SessionError, TopicError, WriteError};
use crate::producer::ProducerError;
use crate::record::{BadRecord, BatchError, RecordFault};
use crate::txn::TxnError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub error: ResponseError,
    pub message: Option<StrBytes>,
}

impl Failure {
    pub fn new(error: ResponseError, message: impl ToString) -> Self {
        /// Messages quote what the client sent, and must still fit in a string of the protocol.
        const MAX_BYTES: usize = 2048;
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_BYTES));
        Self { error, message: Some(message.into()) }
    }

    /// For clients too old to know the code `new`, if `applies`.
    pub fn downgrade(self, applies: bool, new: ResponseError, old: ResponseError) -> Self {
        if applies && self.error == new { Self { error: old, ..self } } else { self }
    }
}

/// A result as the error fields of a response.
pub trait ErrorFields {
    fn code(&self) -> i16;
    fn message(&self) -> Option<StrBytes>;
}

impl<T> ErrorFields for Result<T, Failure> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, |failure| failure.error.code())
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err()?.message.clone()
    }
}

/// Fails with `error` unless the condition holds.
pub fn require(holds: bool, error: ResponseError, message: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::new(error, message)) }
}

/// The result of each of a request's `count` items, which all share a failure of the whole.
pub fn for_each_item<T, E: Into<Failure>>(
    whole: Result<Vec<Result<T, E>>, Failure>,
    count: usize,
) -> impl Iterator<Item = Result<T, Failure>> {
    let shared = whole.as_ref().err().map(|failure| vec![failure.clone(); count]).into_iter().flatten().map(Err);
    whole.into_iter().flatten().map(|item| item.map_err(Into::into)).chain(shared)
}

impl From<ResponseError> for Failure {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None }
    }
}

impl From<&Failure> for Failure {
    fn from(shared: &Failure) -> Self {
        shared.clone()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Quota(Limit::TopicPartitions | Limit::Retention | Limit::Compaction, _) => InvalidConfig,
            Refusal::Quota(Limit::AddPartitions | Limit::KafkaTopics, _) => InvalidRequest,
            Refusal::Quota(Limit::AllRequests, _) => UnsupportedVersion,
            Refusal::Quota(Limit::Codecs, _) => UnsupportedForMessageFormat,
            Refusal::Quota(Limit::GroupIdLength, _) => InvalidGroupId,
            Refusal::Quota(Limit::Kafka, _) => TopicAuthorizationFailed,
            Refusal::Quota(Limit::Transactions, _) => TransactionalIdAuthorizationFailed,
            Refusal::Quota(..) | Refusal::Busy(_) => PolicyViolation,
        };
        Self::new(code, refusal)
    }
}

impl From<AclError> for Failure {
    fn from(error: AclError) -> Self {
        let code = match error {
            AclError::Disabled => SecurityDisabled,
            AclError::Invalid(_) => InvalidRequest,
            AclError::TooMany => PolicyViolation,
            AclError::NotStored(_) => KafkaStorageError,
        };
        Self::new(code, error)
    }
}

impl From<CredentialError> for Failure {
    fn from(error: CredentialError) -> Self {
        let code = match error {
            CredentialError::Name | CredentialError::Iterations => UnacceptableCredential,
            CredentialError::NotFound => ResourceNotFound,
            CredentialError::Configured | CredentialError::TooMany => PolicyViolation,
            CredentialError::NotStored(_) => KafkaStorageError,
        };
        Self::new(code, error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new(if matches!(error, ConfigError::ReadOnly(_)) { InvalidRequest } else { InvalidConfig }, error)
    }
}

impl From<TopicError> for Failure {
    fn from(error: TopicError) -> Self {
        let code = match error {
            TopicError::InvalidName(_) | TopicError::Collides(_) => InvalidTopicException,
            TopicError::Exists(_) => TopicAlreadyExists,
            TopicError::Unknown => UnknownTopicOrPartition,
            TopicError::Internal => InvalidRequest,
            TopicError::NoPartitions | TopicError::NotMorePartitions(_) => InvalidPartitions,
            TopicError::TooManyPartitions | TopicError::TooManyGroups | TopicError::NotDeletable => PolicyViolation,
            TopicError::DeletionDisabled => TopicDeletionDisabled,
            TopicError::OffsetOutOfRange => OffsetOutOfRange,
            TopicError::HubRule(_) => InvalidConfig,
            TopicError::Refused(refusal) => return refusal.into(),
            TopicError::Config(error) => return error.into(),
            TopicError::NotStored(_) => KafkaStorageError,
        };
        Self::new(code, error)
    }
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        let code = match &error {
            WriteError::UnknownPartition => UnknownTopicOrPartition,
            WriteError::Internal => InvalidTopicException,
            WriteError::NoTransaction => TransactionalIdAuthorizationFailed,
            WriteError::Batch(error) => batch_code(error),
            WriteError::Producer(ProducerError::StaleEpoch { .. }) | WriteError::Transaction(TxnError::Fenced) => {
                InvalidProducerEpoch
            }
            WriteError::Producer(ProducerError::OutOfOrder { .. }) => OutOfOrderSequenceNumber,
            WriteError::Producer(ProducerError::OutsideTransaction) => InvalidTxnState,
            // The one code for a busy coordinator that every producer retries.
            WriteError::Transaction(TxnError::Busy | TxnError::NotStored(_)) => NotEnoughReplicas,
            WriteError::Transaction(error) => return (*error).into(),
            WriteError::NotStored(_) => KafkaStorageError,
        };
        Self::new(code, error)
    }
}

fn batch_code(error: &BatchError) -> ResponseError {
    match error {
        BatchError::Length | BatchError::Checksum | BatchError::UnknownCodec(_) | BatchError::Magic(3..) => {
            CorruptMessage
        }
        BatchError::ExpandsTooFar | BatchError::TooLarge { .. } => MessageTooLarge,
        BatchError::LargerThanSegment { .. } => RecordListTooLarge,
        BatchError::Records(bad) if bad.iter().any(|BadRecord { fault, .. }| *fault != RecordFault::NoKey) => {
            InvalidTimestamp
        }
        BatchError::NotOneBatch
        | BatchError::Magic(_)
        | BatchError::Undecodable(_)
        | BatchError::BaseOffset
        | BatchError::Count
        | BatchError::Control
        | BatchError::Sequence
        | BatchError::Malformed
        | BatchError::Records(_) => InvalidRecord,
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::from(match error {
            ReadError::UnknownPartition => UnknownTopicOrPartition,
            ReadError::OutOfRange => OffsetOutOfRange,
            ReadError::Storage => KafkaStorageError,
            ReadError::Refused(refusal) => return refusal.into(),
        })
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        Self::from(match error {
            SessionError::Unknown => FetchSessionIdNotFound,
            SessionError::WrongEpoch => InvalidFetchSessionEpoch,
            SessionError::WrongNaming => FetchSessionTopicIdError,
        })
    }
}

impl From<GroupError> for Failure {
    fn from(error: GroupError) -> Self {
        let code = match error {
            GroupError::InvalidGroupId => InvalidGroupId,
            GroupError::UnknownGroup | GroupError::IsClassic | GroupError::NotUpgradable(_) => GroupIdNotFound,
            GroupError::TooLong(..) => InvalidRequest,
            GroupError::NotEmpty => NonEmptyGroup,
            GroupError::Full => GroupMaxSizeReached,
            GroupError::UnknownMember => UnknownMemberId,
            GroupError::MemberIdRequired => MemberIdRequired,
            GroupError::FencedInstance => FencedInstanceId,
            GroupError::WrongGeneration => IllegalGeneration,
            GroupError::Rebalancing => RebalanceInProgress,
            GroupError::InconsistentProtocol => InconsistentGroupProtocol,
            GroupError::InvalidSessionTimeout => InvalidSessionTimeout,
            GroupError::SubscribedToTopic => GroupSubscribedToTopic,
            GroupError::FencedEpoch => FencedMemberEpoch,
            GroupError::StaleEpoch => StaleMemberEpoch,
            GroupError::EpochRequired => UnsupportedVersion,
            GroupError::UnreleasedInstance => UnreleasedInstanceId,
            GroupError::Pattern(_) => InvalidRegularExpression,
            GroupError::NotStored(_) => CoordinatorNotAvailable,
        };
        Self::new(code, error)
    }
}

impl From<TxnError> for Failure {
    fn from(error: TxnError) -> Self {
        let code = match error {
            TxnError::InvalidId => InvalidRequest,
            TxnError::InvalidTimeout => InvalidTransactionTimeout,
            TxnError::WrongProducer => InvalidProducerIdMapping,
            TxnError::Fenced => ProducerFenced,
            TxnError::Busy => ConcurrentTransactions,
            TxnError::WrongState => InvalidTxnState,
            TxnError::NotAdded => TransactionAbortable,
            TxnError::NotStored(_) => CoordinatorNotAvailable,
        };
        Self::new(code, error)
    }
}
