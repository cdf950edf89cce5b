//! Files that change behind the log's back.

use super::*;

const BATCHES: i64 = 12;

impl Fixture {
    /// Three segments of four batches, each of which spans several sectors.
    fn filled() -> Self {
        let mut it = Self::with(&[("segment.bytes", "5000")]);
        for _ in 0..BATCHES {
            it.now_ms += 1;
            it.put(&[("k", Some(&"v".repeat(1100)))]);
        }
        it
    }

    fn batch_bytes(&self) -> usize {
        self.log.size() as usize / BATCHES as usize
    }

    fn flip(&self, base_offset: i64, extension: &str, position: usize) {
        let mut bytes = fs::read(self.file(base_offset, extension)).unwrap();
        bytes[position] ^= 0x10;
        fs::write(self.file(base_offset, extension), bytes).unwrap();
    }

    /// The offset that a fetch gets up to.
    fn fetch(&self, offset: i64) -> io::Result<i64> {
        loop {
            let slice = self.log.read(offset, EVERYTHING)?.unwrap();
            let Some(check) = slice.check else { return Ok(slice.next_offset) };
            check.run();
        }
    }

    fn assert_only_batch_5_is_refused(&self) {
        let error = self.fetch(5).unwrap_err().to_string();
        let place = format!("00000000000000000004.log: the batch at offset 5, byte {}, is damaged", self.batch_bytes());
        assert!(error.contains(&place) && error.ends_with("the next one is at offset 6"), "{error}");
        assert_eq!([0, 4, 6, 8].map(|offset| self.fetch(offset).unwrap()), [4, 5, 8, 12]);
    }
}

/// Those of a batch's header and a few of its records. The leader epoch is under no checksum, and says nothing of them.
fn telling_positions() -> impl Iterator<Item = usize> {
    (0..Header::LENGTH_END).chain(16..70).chain([600, 1100])
}

#[test]
fn a_damaged_batch_below_the_recovery_point_is_not_served_and_hides_no_other() {
    let mut it = Fixture::filled();
    it.flush();
    for position in telling_positions().map(|position| it.batch_bytes() + position).collect::<Vec<_>>() {
        it.flip(4, "log", position);
        it.reopen().unwrap();
        it.assert_only_batch_5_is_refused();
        it.flip(4, "log", position);
    }
}

#[test]
fn what_this_process_has_written_is_checked_only_once_it_is_old() {
    let mut it = Fixture::filled();
    assert!(it.log.read(4, EVERYTHING).unwrap().unwrap().check.is_none());
    it.flip(4, "log", it.batch_bytes() + 600);
    it.log.distrust();
    it.assert_only_batch_5_is_refused();
}

#[test]
fn damage_after_the_recovery_point_is_not_taken_for_an_unfinished_write() {
    let mut it = Fixture::filled();
    let size = it.batch_bytes();
    // In the middle of the last segment, and at the end of an earlier one.
    for (segment, batch) in [(8, 1), (4, 3)] {
        for position in telling_positions().filter(|position| batch == 1 || *position >= Header::LENGTH_END) {
            it.flip(segment, "log", batch * size + position);
            let error = it.reopen().unwrap_err().to_string();
            let place =
                format!("{segment}.log: the batch at offset {}, byte {}, is", segment + batch as i64, batch * size);
            assert!(error.contains(&place), "{error}");
            it.flip(segment, "log", batch * size + position);
        }
    }
    it.reopen().unwrap();
    assert_eq!(it.contents().len(), BATCHES as usize);
}

#[test]
fn a_missing_segment_is_reported() {
    let mut it = Fixture::filled();
    it.flush();
    fs::remove_file(it.file(4, "log")).unwrap();
    let error = it.reopen().unwrap_err().to_string();
    assert!(error.ends_with("the records from offset 4 up to 8 are missing") && it.file(8, "log").exists(), "{error}");
}

#[test]
fn an_index_that_is_damaged_anywhere_is_rebuilt() {
    let mut it = Fixture::filled();
    it.flush();
    let before = it.contents();
    for position in (0..fs::read(it.file(4, "index")).unwrap().len()).step_by(7) {
        it.flip(4, "index", position);
        it.reopen().unwrap();
        if it.fetch(5).is_err() {
            it.log.mend().unwrap();
        }
        assert_eq!((it.fetch(5).unwrap(), it.contents()), (8, before.clone()), "byte {position}");
    }
}

#[test]
fn an_index_that_is_deleted_under_a_running_log_is_rebuilt() {
    let mut it = Fixture::filled();
    it.flush();
    it.reopen().unwrap();
    fs::remove_file(it.file(0, "index")).unwrap();
    assert!(it.fetch(1).unwrap_err().to_string().contains("0.index: the index is damaged or gone"));
    it.log.mend().unwrap();
    assert_eq!(it.fetch(1).unwrap(), 4);
}

#[test]
fn an_index_can_be_checked_before_anything_is_read() {
    let mut it = Fixture::filled();
    it.flush();
    it.flip(4, "index", 60);
    it.reopen().unwrap();
    it.log.check_indexes(5).unwrap();
    assert_eq!(
        it.log.batches(5..10).map(|batch| batch.unwrap().header.base_offset).collect::<Vec<_>>(),
        [5, 6, 7, 8, 9]
    );
}

#[test]
fn a_damaged_checkpoint_is_not_believed() {
    let mut it = Fixture::filled();
    it.flush();
    let path = it.log.dir.join("checkpoint.json");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("\"start_offset\":0", "\"start_offset\":8")).unwrap();
    assert_ne!(fs::read_to_string(&path).unwrap(), text);
    it.reopen().unwrap();
    assert_eq!(it.contents().len(), BATCHES as usize);
}

#[test]
fn compaction_leaves_a_damaged_segment_as_it_is() {
    let mut it = Fixture::with(&COMPACT);
    it.fill(3);
    it.flush();
    it.flip(1, "log", 65);
    let mut round = it.log.plan_compaction(&it.config, it.now_ms).unwrap();
    let error = round.run(|rewritten| it.log.install(rewritten)).unwrap_err().to_string();
    assert!(
        error.contains("1.log: the batch at offset 1, byte 0, is damaged") && it.log.retired().is_none(),
        "{error}"
    );
}

#[test]
fn a_batch_with_a_sound_checksum_and_impossible_numbers_is_not_taken_for_one() {
    let sound = Header { base_offset: 1, ..Header::plain(0) };
    for header in [
        Header { count: -1, ..sound },
        Header { last_offset_delta: -5, ..sound },
        Header { base_offset: i64::MAX, ..sound },
    ] {
        let mut it = Fixture::with(&[]);
        it.fill(1);
        let mut bytes = vec![0; Header::SIZE];
        header.seal(&mut bytes);
        fs::write(it.file(0, "log"), [fs::read(it.file(0, "log")).unwrap(), bytes].concat()).unwrap();
        it.reopen().unwrap();
        assert_eq!((it.log.end_offset(), it.arrivals().len()), (1, 1), "{header:?}");
    }
}
