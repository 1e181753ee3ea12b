use std::collections::BTreeMap;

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
