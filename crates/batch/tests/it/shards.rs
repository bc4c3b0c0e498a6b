use agent_batch::Shard;

fn holders(id: &str, count: u32) -> Vec<u32> {
    (1..=count).filter(|index| Shard::new(*index, count).unwrap().holds(id)).collect()
}

#[test]
fn every_id_is_in_one_shard_and_the_shards_are_about_even() {
    for count in [1, 2, 4, 7] {
        let mut sizes = vec![0; count as usize];
        for number in 0..700 * count {
            let [holder] = holders(&format!("task-{number}"), count)[..] else { panic!("not one holder") };
            sizes[holder as usize - 1] += 1;
        }
        assert!(sizes.iter().all(|size| (600..800).contains(size)), "{sizes:?}");
    }
}

/// Shards of one batch may run different versions, so these numbers must never change.
#[test]
fn the_split_is_fixed() {
    assert_eq!(["a", "b", "task-017", "Org_Repo.2"].map(|id| holders(id, 1000)[0]), [51, 515, 574, 56]);
}

#[test]
fn a_shard_is_written_i_of_n_from_one() {
    assert_eq!("2/4".parse::<Shard>().unwrap(), Shard::new(2, 4).unwrap());
    for text in ["0/4", "5/4", "1/0", "1", "/", "-1/4", "1/4/8", "1/100001"] {
        assert!(text.parse::<Shard>().is_err(), "{text}");
    }
}
