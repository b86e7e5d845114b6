use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::ready;
use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};

use super::{Direction, Pages, Place, Rows, row_kinds};
use crate::error::ErrorCode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);
row_kinds! { Note: Session }

#[derive(Clone, Default)]
struct Disk(Rc<RefCell<BTreeMap<String, String>>>);

impl Disk {
    /// Opens the rows with an empty cache, so that every page comes from the disk.
    fn open(&self, root: Option<String>) -> Rows {
        let disk = self.clone();
        let fetch = move |hash: &str| Box::pin(ready(Ok(disk.0.borrow().get(hash).cloned()))) as _;
        Rows::new(Rc::new(Pages::new(Rc::default(), Box::new(fetch))), root)
    }

    fn checkpoint(&self, rows: &Rows) -> Rows {
        let tree = rows.next_tree().unwrap();
        let mut pages = self.0.borrow_mut();
        tree.removed
            .iter()
            .for_each(|hash| assert!(pages.remove(hash).is_some()));
        pages.extend(tree.added.into_iter().map(|page| (page.hash, page.text)));
        self.open(tree.root)
    }
}

#[derive(Clone, Debug)]
enum RowAction {
    Put(Place, usize),
    Remove(Place),
    PutAndUndo(Place),
    Checkpoint,
}

fn places() -> impl Strategy<Value = Place> {
    (0..3_u128, 0..120_u64).prop_map(|(group, item)| Place { group, item })
}

fn steps() -> impl Strategy<Value = RowAction> {
    prop_oneof![
        20 => (places(), prop_oneof![0..50_usize, 1_000..7_000_usize]).prop_map(|(at, size)| RowAction::Put(at, size)),
        10 => places().prop_map(RowAction::Remove),
        2 => places().prop_map(RowAction::PutAndUndo),
        1 => Just(RowAction::Checkpoint),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn behaves_as_an_ordered_map_and_leaves_no_page_behind(steps in prop::collection::vec((steps(), places()), 0..500)) {
        let disk = Disk::default();
let mut model = BTreeMap::new();
        let mut rows = disk.open(None);
        for (step, probe) in steps {
            match step {
                RowAction::Put(place, size) => {
                    model.insert(place, Note("n".repeat(size)));
                    rows.put(place, model[&place].clone());
                }
                RowAction::Remove(place) => {
                    model.remove(&place);
                    rows.remove::<Note>(place);
                }
                RowAction::PutAndUndo(place) => {
                    rows.put(place, Note("undone".into()));
                    rows.remove::<Note>(probe);
                    rows.undo_writes();
                }
                RowAction::Checkpoint => rows = disk.checkpoint(&rows),
            }
            rows.keep_writes();
            prop_assert_eq!(rows.get::<Note>(probe).unwrap().map(Rc::unwrap_or_clone), model.get(&probe).cloned());
            let found = |direction| rows.seek::<Note>(probe, direction).unwrap().map(|(item, _)| item);
            let item = |(place, _): (&Place, &Note)| place.item;
            prop_assert_eq!(found(Direction::Up), model.range(probe..=probe.with_item(u64::MAX)).next().map(item));
            prop_assert_eq!(found(Direction::Down), model.range(probe.with_item(0)..=probe).next_back().map(item));
        }
        model.keys().for_each(|place| rows.remove::<Note>(*place));
        disk.checkpoint(&rows);
        prop_assert!(disk.0.borrow().is_empty());
    }
}

#[test]
fn a_changed_or_deleted_page_is_never_read_as_a_missing_row() {
    let disk = Disk::default();
    let rows = disk.open(None);
    (0..300).for_each(|item| rows.put(Place::at(item), Note("n".repeat(100))));
    let root = disk.checkpoint(&rows).root;
    let whole = disk.0.borrow().clone();
    for (hash, text) in &whole {
        for damaged in [String::new(), text.replace('\n', " \n")] {
            disk.0.replace(whole.clone());
            disk.0.borrow_mut().insert(hash.clone(), damaged);
            let rows = disk.open(root.clone());
            let failure = (0..300)
                .find_map(|item| rows.get::<Note>(Place::at(item)).map(Option::unwrap).err());
            assert_eq!(failure.unwrap().code(), Some(ErrorCode::StoreCorrupt));
        }
    }
}
