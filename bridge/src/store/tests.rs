use std::collections::BTreeMap;

use itertools::Itertools;
use mship_protocol::{Seq, WorkspaceId};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{unreliable::Unreliable, *};

const NOTES: Table<Seq, String> = Table::new("note");

#[derive(Clone, Debug)]
enum Step {
    /// A run of keys, long enough at times to cause a fold.
    Put(u64, u64),
    Remove(u64, u64),
    Scan(u64, u64),
    Commit,
    /// Writes and removes a run of keys, and rolls that back.
    Undone(u64, u64),
    /// The disk fills, or the power fails, so many operations into a commit.
    FailedCommit {
        operations: usize,
        power: Option<u64>,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let length = || prop_oneof![4 => 1..8u64, 1 => 500..1100u64];
    prop_oneof![
        4 => (0..200u64, length()).prop_map(|(from, length)| Step::Put(from, length)),
        2 => (0..200u64, length()).prop_map(|(from, length)| Step::Remove(from, length)),
        2 => (0..200u64, 0..200u64).prop_map(|(from, to)| Step::Scan(from, to)),
        2 => (0..200u64, length()).prop_map(|(from, length)| Step::Undone(from, length)),
        3 => Just(Step::Commit),
        2 => (0..12usize, any::<Option<u64>>())
            .prop_map(|(operations, power)| Step::FailedCommit { operations, power }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_commit_survives_power_loss_and_a_failed_one_is_all_or_nothing(
        steps in prop::collection::vec(step(), 1..40),
    ) {
        let disk = Unreliable::default();
        let mut store = disk.open();
        let (mut written, mut committed) = (BTreeMap::new(), BTreeMap::new());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Put(from, length) => for key in from..from + length {
                    store.put(NOTES, &Seq(key), &format!("{key} at {number}"));
                    written.insert(key, format!("{key} at {number}"));
                },
                Step::Remove(from, length) => for key in from..from + length {
                    store.remove(NOTES, &Seq(key));
                    written.remove(&key);
                },
                Step::Scan(from, to) => {
                    let scan = |order| -> Vec<String> {
                        store.scan(NOTES, Seq(from)..Seq(to), order).unwrap().flatten().collect()
                    };
                    let expected = written.range(from..to.max(from)).map(|(_, it)| it.clone());
                    prop_assert_eq!(scan(Order::Ascending), expected.clone().collect_vec());
                    prop_assert_eq!(scan(Order::Descending), expected.rev().collect_vec());
                    let one = store.get(NOTES, &Seq(from)).unwrap();
                    prop_assert_eq!(one.as_ref(), written.get(&from));
                }
                Step::Undone(from, length) => {
                    let savepoint = store.savepoint();
                    for key in from..from + length {
                        store.put(NOTES, &Seq(key), &"undone".into());
                        store.remove(NOTES, &Seq(key / 2));
                    }
                    store.roll_back(savepoint);
                    prop_assert!(store.all(NOTES).unwrap().iter().eq(written.values()));
                }
                Step::Commit => {
                    store.commit().unwrap();
                    committed = written.clone();
                }
                Step::FailedCommit { operations, power } => {
                    disk.allow(Some(operations));
                    match store.commit() {
                        Ok(()) => committed = written.clone(),
                        Err(_) => prop_assert!(store.all(NOTES).is_err()),
                    }
                    if let Some(luck) = power {
                        disk.cut_power(store, luck);
                        store = disk.open();
                    } else {
                        disk.allow(None);
                        store.reopen().unwrap();
                    }
                    let found = store.all(NOTES).unwrap();
                    if !found.iter().eq(written.values()) {
                        prop_assert!(found.iter().eq(committed.values()));
                        written = committed.clone();
                    }
                    committed = written.clone();
                }
            }
        }
    }
}

#[test]
fn a_commit_is_one_sync_and_an_empty_one_is_none() {
    let disk = Unreliable::default();
    let mut store = disk.open();
    // Growing the file can cost a sync of its own, so let it grow first.
    for round in 0..3000 {
        store.put(NOTES, &Seq(round % 50), &"x".repeat(100));
        let before = disk.syncs();
        store.commit().unwrap();
        store.commit().unwrap();
        assert!(disk.syncs() - before == 1 || round < 1500, "round {round}");
    }
}

#[test]
fn tables_of_similar_names_and_workspaces_do_not_overlap() {
    let mut store = Unreliable::default().open();
    let [a, ab]: [WorkspaceId; 2] = ["a", "ab"].map(|id| id.parse().unwrap());
    let tables = [NOTES, NOTES.of(&a), NOTES.of(&ab), Table::new("notes"), Table::new("notea")];
    for (index, table) in tables.into_iter().enumerate() {
        store.put(table, &Seq::MAX, &index.to_string());
    }
    for (index, table) in tables.into_iter().enumerate() {
        assert_eq!(store.all(table).unwrap(), [index.to_string()]);
    }
}

#[test]
fn a_snapshot_is_unchanged_by_later_commits_folds_and_rewrites() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(&folder.path().join("store.redb"), &[]).unwrap();
    let fill = |store: &mut Store, rows, text: &str| {
        (0..rows).for_each(|key| store.put(NOTES, &Seq(key), &text.into()));
        store.commit().unwrap();
    };
    fill(&mut store, 2000, "folded");
    fill(&mut store, 10, "in the journal");
    let (snapshot, before) = (Rows::clone(&store), store.all(NOTES).unwrap());
    fill(&mut store, 5, "later");
    fill(&mut store, 3000, "later");
    store.begin_rewrite(|| ()).unwrap();
    store.finish_rewrite(true).unwrap();
    assert_eq!(snapshot.all(NOTES).unwrap(), before);
    assert_eq!(store.all(NOTES).unwrap(), ["later"; 3000]);
}

#[test]
fn a_rewrite_keeps_what_is_written_meanwhile_and_drops_what_was_removed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.redb");
    let mut store = Store::open(&path, &[]).unwrap();
    let mut expected: BTreeMap<_, _> =
        (0..6000).map(|key| (key, format!("<{key}>").repeat(300))).collect();
    expected.iter().for_each(|(key, text)| store.put(NOTES, &Seq(*key), text));
    store.commit().unwrap();
    store.remove(NOTES, &Seq(77));
    expected.remove(&77);

    store.begin_rewrite(|| ()).unwrap();
    for round in 0.. {
        let (changed, removed) = (round * 37 % 7000, 100 + round * 91 % 5000);
        store.put(NOTES, &Seq(changed), &round.to_string());
        expected.insert(changed, round.to_string());
        store.remove(NOTES, &Seq(removed));
        expected.remove(&removed);
        store.commit().unwrap();
        if store.finish_rewrite(false).unwrap() {
            break;
        }
    }
    drop(store);
    assert!(memchr::memmem::find(&fs::read(&path).unwrap(), b"<77>").is_none());
    let mut store = Store::open(&path, &[]).unwrap();
    assert!(store.all(NOTES).unwrap().iter().eq(expected.values()));
    assert_eq!(store.take_incident(), None);
}

/// Nothing verifies the whole file here, as with a large store that was closed in good order.
#[test]
fn a_flipped_bit_never_changes_or_hides_a_row() {
    let disk = Unreliable::default();
    let mut store = disk.open();
    let notes = (0..1200).map(|key| format!("note {key}")).collect_vec();
    for (key, note) in notes.iter().enumerate() {
        store.put(NOTES, &Seq(key as u64), note);
        // The last hundred stay in the journal.
        if key == 1100 || key == notes.len() - 1 {
            store.commit().unwrap();
        }
    }
    drop(store);

    let bytes = disk.bytes();
    let used =
        (4096..bytes.len()).filter(|at| bytes[at / 16 * 16..][..16] != [0; 16]).collect_vec();
    let (mut random, mut noticed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let bit = random.choice(&used).unwrap() * 8 + random.usize(..8);
        let Ok(store) = disk.with_flipped_bit(bit).open_with(crate::schema::MIGRATIONS) else {
            continue;
        };
        noticed += usize::from(store.verify().is_err());
        let all = store.all(NOTES);
        assert!(all.is_err() || all.is_ok_and(|all| all == notes), "bit {bit}");
        for (key, note) in notes.iter().enumerate() {
            let found = store.get(NOTES, &Seq(key as u64));
            assert!(
                found.is_err() || found.is_ok_and(|it| it.as_ref() == Some(note)),
                "bit {bit}, key {key}"
            );
        }
    }
    assert!(noticed > 100, "{noticed}");
}

fn append_mark<const MARK: char>(store: &mut Store) -> Result<(), StoreError> {
    let note = store.need(NOTES, &Seq(0))?;
    store.put(NOTES, &Seq(0), &format!("{note}{MARK}"));
    Ok(())
}

#[test]
fn migrations_run_once_in_order_and_all_or_not_at_all() {
    let disk = Unreliable::default();
    let mut store = disk.open_with(&[]).unwrap();
    store.put(NOTES, &Seq(0), &"1".into());
    store.commit().unwrap();
    drop(store);
    let note = |migrations: &[Migration]| disk.open_with(migrations)?.need(NOTES, &Seq(0));
    let fails: Migration = |store| store.need(NOTES, &Seq(1)).map(drop);

    assert!(note(&[append_mark::<'2'>, fails]).is_err());
    assert_eq!(note(&[]).unwrap(), "1");
    assert_eq!(note(&[append_mark::<'2'>]).unwrap(), "12");
    assert_eq!(note(&[fails, append_mark::<'3'>, append_mark::<'4'>]).unwrap(), "1234");
    assert_eq!(note(&[fails; 3]).unwrap(), "1234");
    assert!(matches!(note(&[]).unwrap_err().kind, StoreErrorKind::Newer { found: 4, latest: 1 }));
}
