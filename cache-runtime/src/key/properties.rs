//! Seeded property tests of identities and paths.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde::Serialize;

use super::{Key, KeyPart, KeyWriter, Names, PartWriter, Path, Target, Targets};
use crate::seeded;

/// Untagged, so that nothing but the encoding tells the kinds apart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Argument {
    Unit,
    Flag(bool),
    Small(u8),
    Unsigned(u64),
    Signed(i64),
    Text(String),
    Maybe(Option<Box<Self>>),
    List(Vec<Self>),
    Pair(Box<(Self, Self)>),
    Map(BTreeMap<String, Self>),
    Record(Record),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<u8>,
}

/// Few distinct leaves, so that near misses are common.
fn argument() -> impl Strategy<Value = Argument> {
    let bit = || proptest::option::of(0..2_u8);
    let leaf = prop_oneof![
        Just(Argument::Unit),
        Just(Argument::Maybe(None)),
        any::<bool>().prop_map(Argument::Flag),
        (0..2_u8).prop_map(Argument::Small),
        prop_oneof![0..2_u64, Just(1 << 56), Just(u64::MAX)].prop_map(Argument::Unsigned),
        prop_oneof![-1..2_i64, Just(i64::MIN)].prop_map(Argument::Signed),
        "(a{7}|a{300})?[a:\0]{0,2}".prop_map(Argument::Text),
        (bit(), bit()).prop_map(|(from, to)| Argument::Record(Record { from, to })),
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner
                .clone()
                .prop_map(|value| Argument::Maybe(Some(value.into()))),
            vec(inner.clone(), 0..3).prop_map(Argument::List),
            (inner.clone(), inner.clone()).prop_map(|pair| Argument::Pair(pair.into())),
            btree_map("[ab]", inner, 0..3).prop_map(Argument::Map),
        ]
    })
}

fn identity(arguments: &[impl Serialize]) -> Key {
    let mut writer = KeyWriter::new();
    for argument in arguments {
        writer.push(argument);
    }
    writer.finish().unwrap().to_key()
}

fn path((namespace, parts): &(String, Vec<String>)) -> Path {
    let parts: Vec<_> = parts.iter().map(|part| part as &dyn KeyPart).collect();
    Path::of_namespace(namespace).join(&PartWriter::of(&parts))
}

fn segments() -> impl Strategy<Value = (String, Vec<String>)> {
    ("a(:a|_)?", vec("(a{70})?(a|a:a|%3A|@| )?", 0..5))
}

fn drops(target: &Target, entry: &Path) -> bool {
    let (names, mut deleted, mut dropped) = (Names::new("cache"), BTreeSet::new(), false);
    names.stamps_hit_by(target, |stamp| deleted.extend([stamp.to_owned()]));
    names.stamps_of(entry, |stamp| dropped |= deleted.contains(stamp));
    dropped
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn identities_are_equal_only_for_equal_arguments(calls in vec(vec(argument(), 0..3), 100)) {
        let mut seen = BTreeMap::new();
        for call in &calls {
            prop_assert_eq!(*seen.entry(identity(call)).or_insert(call), call);
            prop_assert_eq!(identity(call), identity(&call.clone()));
        }
    }

    #[test]
    fn maps_agree_whatever_their_order(entries in btree_map(any::<u8>(), "a{0,400}", 0..8)) {
        let unordered: std::collections::HashMap<_, _> = entries.clone().into_iter().collect();
        prop_assert_eq!(identity(&[entries]), identity(&[unordered]));
    }

    #[test]
    fn a_write_drops_just_the_paths_that_overlap_it(write in segments(), reads in vec(segments(), 40)) {
        for read in &reads {
            let overlap = write.0 == read.0 && write.1.iter().zip(&read.1).take(3).all(|(a, b)| a == b);
            prop_assert_eq!(drops(&Target::Overlapping(path(&write)), &path(read)), overlap);
            let same_length = write.1.len().min(3) == read.1.len().min(3);
            prop_assert_eq!(drops(&Target::Exactly(path(&write)), &path(read)), overlap && same_length);
        }
    }

    #[test]
    fn any_path_survives_a_message(namespace in ".{1,20}", parts in vec(".{0,80}", 0..4)) {
        let path = path(&(namespace.clone(), parts));
        prop_assert_eq!(path.namespace_as_typed(), namespace);
        for target in [Target::Exactly(path.clone()), Target::Overlapping(path)] {
            let word = target.to_string();
            prop_assert_eq!(word.find([' ', '\n', '{', '@']), None);
            prop_assert_eq!(Target::parse(&word), Some(target));
        }
    }
}

#[test]
fn one_row_has_one_part_whatever_its_type() {
    #[derive(Serialize)]
    struct UserId(u16);
    let spellings: [&dyn KeyPart; 6] = [&42_i32, &&42_u64, &UserId(42), &Some(42), &"42", &42.0];
    for spelling in spellings {
        assert_eq!(PartWriter::of(&[spelling]).as_str(), ":42");
    }
    let enders: [&dyn KeyPart; 4] = [
        &None::<u8>,
        &vec![1],
        &(1, 2),
        &Record {
            from: None,
            to: None,
        },
    ];
    for ender in enders {
        assert_eq!(PartWriter::of(&[&7, ender, &2]).as_str(), ":7");
    }
}

#[test]
fn a_full_set_of_targets_collapses_only_the_namespace_that_filled_it() {
    let target = |namespace, id: u32| {
        Target::Overlapping(Path::of_namespace(namespace).join(&PartWriter::of(&[&id])))
    };
    let mut targets = Targets::default();
    targets.insert(target("quiet", 1));
    targets.extend((0..10_000).map(|id| target("busy", id)));
    assert_eq!(targets.iter().count(), 10_001);

    targets.extend((10_000..10_010).map(|id| target("busy", id)));
    let left: BTreeSet<_> = targets.iter().map(ToString::to_string).collect();
    assert_eq!(left, ["busy".to_owned(), "quiet:1".to_owned()].into());
}
