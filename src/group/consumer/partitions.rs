//! Sets of partitions, named by topic id.

use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// A topic's id, as a number, which is quicker to compare.
    topic: u128,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: Uuid, index: i32) -> Self {
        Self { topic: topic.as_u128(), index }
    }

    pub fn topic(self) -> Uuid {
        Uuid::from_u128(self.topic)
    }
}

/// In ascending order, each once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Vec<Partition>);

impl Partitions {
    pub fn of_topics<I: IntoIterator<Item = i32>>(topics: impl IntoIterator<Item = (Uuid, I)>) -> Self {
        let of_topic = |(id, indexes): (Uuid, I)| indexes.into_iter().map(move |index| Partition::new(id, index));
        topics.into_iter().flat_map(of_topic).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, partition: Partition) -> bool {
        self.0.binary_search(&partition).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = Partition> {
        self.0.iter().copied()
    }

    pub fn by_topic(&self) -> impl Iterator<Item = (Uuid, impl ExactSizeIterator<Item = i32>)> {
        let topics = self.0.chunk_by(|a, b| a.topic == b.topic);
        topics.map(|partitions| (partitions[0].topic(), partitions.iter().map(|partition| partition.index)))
    }

    pub fn without(&self, others: &Self) -> Self {
        Self(self.iter().filter(|&partition| !others.contains(partition)).collect())
    }

    pub fn overlaps(&self, others: &Self) -> bool {
        self.iter().any(|partition| others.contains(partition))
    }
}

impl From<Vec<Partition>> for Partitions {
    fn from(mut partitions: Vec<Partition>) -> Self {
        partitions.sort();
        partitions.dedup();
        Self(partitions)
    }
}

impl FromIterator<Partition> for Partitions {
    fn from_iter<I: IntoIterator<Item = Partition>>(partitions: I) -> Self {
        Vec::from_iter(partitions).into()
    }
}
